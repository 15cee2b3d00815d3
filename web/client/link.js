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
 * @property {(error: SpillwayError) => void} gaveUp
 */

/** Keeps a connection to one of a list of servers. */
export class Link {
  /** The server in use, or last tried. */
  server = '';
  /** @type {Connection | null} */
  #connection = null;
  #stopped = false;
  #everConnected = false;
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
          if (connection.session) owner.down();
          this.#again(error, connection.session ? this.#retry.afterBreak(error.code, performance.now() - connectedAt) : this.#retry.afterFailure());
        },
      });
      this.#connection = connection;
    } catch (cause) {
      const error = cause instanceof SpillwayError ? cause : new SpillwayError('disconnected', `cannot connect to ${this.server}: ${cause}`, { cause });
      owner.broke(error);
      this.#again(error, this.#retry.afterFailure());
    }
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
