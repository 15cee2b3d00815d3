import { Connection } from './connection.js';
import { SpillwayError } from './errors.js';
import { Retry } from './retry.js';

/**
 * @typedef {object} LinkOwner
 * @property {(connection: Connection, session: import('./connection.js').Session) => void} up
 * @property {(error: SpillwayError) => void} broke at once, when a connection has ended or an attempt has failed
 * @property {() => void} down once the handlers have had all that a connection brought
 * @property {(id: number, reason: SpillwayError) => void} ended of one subscription
 * @property {() => void} lagChanged
 * @property {() => void} absent once in an absence, when it is long or the server has gone for good
 * @property {(error: SpillwayError) => void} gaveUp
 */

/** After this many milliseconds away, subscriptions hear of a gap without waiting to learn whether there is one. */
const LONG_ABSENCE = 30_000;

/** Keeps a connection to one of a list of servers. */
export class Link {
  /** The server in use, or last tried. */
  server = '';
  /** @type {Connection | null} */
  #connection = null;
  #stopped = false;
  #everConnected = false;
  #warnAt = Infinity;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #retry;
  #settings;
  #dispatcher;
  #owner;

  /**
   * @param {readonly string[]} servers
   * @param {import('./options.js').Settings} settings
   * @param {import('./dispatcher.js').Dispatcher} dispatcher
   * @param {LinkOwner} owner
   */
  constructor(servers, settings, dispatcher, owner) {
    this.#retry = new Retry(servers);
    this.#settings = settings;
    this.#dispatcher = dispatcher;
    this.#owner = owner;
    void this.#dial();
  }

  /** @param {SpillwayError} why */
  stop(why) {
    this.#stopped = true;
    clearTimeout(this.#timer);
    this.#connection?.close(why);
  }

  async #dial() {
    const owner = this.#owner;
    this.server = this.#retry.server;
    let connectedAt = 0;
    try {
      const token = await this.#token();
      if (this.#stopped) return;
      const connection = new Connection(this.server, token, this.#settings, this.#dispatcher, {
        welcomed: (session) => {
          this.#everConnected = true;
          connectedAt = performance.now();
          owner.up(connection, session);
        },
        ended: owner.ended,
        lagChanged: owner.lagChanged,
        broke: owner.broke,
        finished: (error) => {
          if (!connection.session) return this.#failed(error);
          owner.down();
          this.#warnAt = error.code === 'stopping' || error.code === 'move' ? 0 : performance.now() + LONG_ABSENCE;
          this.#again(error, this.#retry.afterBreak(error.code, performance.now() - connectedAt));
        },
      });
      this.#connection = connection;
    } catch (cause) {
      const error = cause instanceof SpillwayError ? cause : new SpillwayError('disconnected', `cannot connect to ${this.server}: ${cause}`, { cause });
      owner.broke(error);
      this.#failed(error);
    }
  }

  /** @param {SpillwayError} error */
  #failed(error) {
    const wait = this.#retry.afterFailure();
    if (this.#retry.triedAll && performance.now() >= this.#warnAt) {
      this.#warnAt = Infinity;
      this.#owner.absent();
    }
    this.#again(error, wait);
  }

  /** @returns {Promise<string>} */
  async #token() {
    const { token, timeout } = this.#settings;
    if (typeof token !== 'function') return token;
    try {
      return await Promise.race([token(), new Promise((_, reject) => {
        this.#timer = setTimeout(reject, timeout, new Error(`no answer within ${timeout} ms`));
      })]);
    } catch (cause) {
      throw new SpillwayError('log-in', `the token callback failed: ${cause}`, { cause });
    } finally {
      clearTimeout(this.#timer);
    }
  }

  /**
   * @param {SpillwayError} error
   * @param {number} wait
   */
  #again(error, wait) {
    if (this.#stopped) return;
    // A log-in that once worked may work again, when the token is fresh or access is restored.
    const firstFailed = !this.#everConnected && (error.code === 'log-in' || this.#retry.triedAll);
    if (error.final || firstFailed) this.#owner.gaveUp(error);
    else this.#timer = setTimeout(() => void this.#dial(), this.#everConnected ? wait : 0);
  }
}
