// Each wait is random up to a ceiling that doubles, so that the clients of a server that has gone do not all come back at once.
const FIRST_CEILING = 250;
const LAST_CEILING = 5000;

/** Chooses the next server to try, and how long to wait first. Times are in milliseconds. */
export class Retry {
  #servers;
  #random;
  #at = 0;
  #ceiling = FIRST_CEILING;
  #failures = 0;

  /** @param {readonly string[]} servers */
  constructor(servers, random = Math.random) {
    this.#servers = servers;
    this.#random = random;
  }

  get server() {
    return this.#servers[this.#at];
  }

  /** Whether each server has failed since the last connection. */
  get triedAll() {
    return this.#failures >= this.#servers.length;
  }

  /** Returns the wait after an attempt that failed. The rest of the list is tried before backing off further. */
  afterFailure() {
    this.#turn();
    return ++this.#failures % this.#servers.length === 0 ? this.#backOff() : this.#random() * FIRST_CEILING;
  }

  /**
   * Returns the wait after a connection that had been made.
   * @param {import('./errors.js').ErrorCode} why
   * @param {number} lasted
   */
  afterBreak(why, lasted) {
    this.#failures = 0;
    const steady = lasted > LAST_CEILING;
    if (steady) this.#ceiling = FIRST_CEILING;
    // Only the same server can resume exactly, so it is kept unless it is itself the trouble.
    if (why !== 'disconnected' || (!steady && this.#ceiling > 2 * FIRST_CEILING)) this.#turn();
    const spreadByServer = why === 'move' && this.#servers.length > 1 && this.#ceiling === FIRST_CEILING;
    const wait = this.#backOff();
    return spreadByServer ? 0 : wait;
  }

  #turn() {
    this.#at = (this.#at + 1) % this.#servers.length;
  }

  #backOff() {
    const wait = this.#random() * this.#ceiling;
    this.#ceiling = Math.min(2 * this.#ceiling, LAST_CEILING);
    return wait;
  }
}
