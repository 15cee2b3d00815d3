import { Dispatcher } from './dispatcher.js';
import { SpillwayError, throwLater } from './errors.js';
import { Link } from './link.js';
import { checkBandwidth, checkServers, checkTimeout, intervalOf, settingsOf } from './options.js';
import { numberFrame, Type } from './protocol.js';
import { Requests } from './requests.js';
import { Interest } from './subscription.js';

/** @typedef {import('./delivery.js').Delivery} Delivery */
/** @typedef {import('./delivery.js').Handler} Handler */
/** @typedef {import('./envelope.js').Message} Message */
/** @typedef {import('./connection.js').Connection} Connection */

/**
 * Connects to the first of the servers that answers. A failure of all, or a refused log-in, rejects.
 * After that the client connects again by itself.
 * @param {string | readonly string[]} servers such as ws://127.0.0.1:7708
 * @param {import('./options.js').Options} [options]
 * @returns {Promise<Client>}
 */
export function connect(servers, options = {}) {
  return new Promise((resolve, reject) => {
    const settings = settingsOf(options);
    const client = new Client(checkServers(servers, settings), settings, (error) => (error ? reject(error) : resolve(client)));
  });
}

/** A connection to a server that lasts across breaks. `connect` makes one. */
export class Client {
  #settings;
  #link;
  #dispatcher = new Dispatcher();
  /** @type {Set<Interest>} in the order made */
  #interests = new Set();
  /** @type {{connection: Connection, session: import('./connection.js').Session, byId: Map<number, Interest>, lastId: number} | null} */
  #current = null;
  /** @type {{requests: Requests, interest: Interest} | null} made by the first request on a connection */
  #inbox = null;
  /** @type {SpillwayError | null} */
  #error = null;
  #closed = false;
  /** @type {Map<string, symbol>} by topic, the connection over which its state was last written */
  #authors = new Map();
  /** @type {((error?: SpillwayError) => void) | null} until the first connection is made */
  #onFirst;
  #onVisibility = () => this.#interests.forEach((interest) => this.#pace(interest));

  /**
   * @param {readonly string[]} servers
   * @param {import('./options.js').Settings} settings
   * @param {(error?: SpillwayError) => void} onFirst
   */
  constructor(servers, settings, onFirst) {
    this.#settings = settings;
    this.#onFirst = onFirst;
    globalThis.document?.addEventListener('visibilitychange', this.#onVisibility);
    this.#link = new Link(servers, settings, this.#dispatcher, {
      up: (connection, session) => this.#up(connection, session),
      broke: (error) => {
        if (this.#closed) return;
        this.#error = error;
        this.#report();
      },
      down: () => this.#down(),
      ended: (id, reason) => this.#remove(this.#current?.byId.get(id), reason),
      lagChanged: () => this.#report(),
      absent: () => this.#interests.forEach(({ follower }) => follower.place && follower.tell({ notice: 'gap', cause: 'disconnected' })),
      gaveUp: (error) => this.#end(error),
    });
  }

  /** @returns {import('./options.js').Status} */
  get status() {
    const error = this.#error;
    const state = this.#closed ? 'closed' : error ? 'reconnecting' : 'connected';
    return { state, server: this.#link.server, lagging: !error && (this.#current?.session.pulse.lagging ?? false), error };
  }

  /** How many milliseconds the handlers are behind the server, apart from any top rate. It is 0 while disconnected. */
  get lag() {
    return this.#error ? 0 : (this.#current?.session.pulse.lag ?? 0);
  }

  /** Who the server takes this client for. It is empty while disconnected. */
  get user() {
    return this.#current?.session.user ?? '';
  }

  /**
   * Starts a subscription, without waiting for the server. The handler gets the current images, a snapshot-end, then changes and events.
   * @param {string | readonly string[]} patterns a topic that matches several comes once
   * @param {Handler} handler
   * @param {import('./subscription.js').SubscribeOptions} [options]
   * @returns {import('./subscription.js').Subscription}
   */
  subscribe(patterns, handler, options = {}) {
    if (this.#closed) throw this.#error;
    const interest = this.#add(new Interest(patterns, options, handler, this.#dispatcher));
    return { modify: (terms) => interest.modify(terms), close: () => this.#remove(interest, null), done: interest.done };
  }

  /**
   * Limits the data that the server sends, which merges state to fit.
   * @param {number} bytesPerSecond 0 for no limit
   */
  setBandwidth(bytesPerSecond) {
    checkBandwidth(bytesPerSecond);
    this.#settings.bandwidth = bytesPerSecond;
    this.#current?.connection.send(numberFrame(Type.BANDWIDTH, bytesPerSecond));
  }

  /**
   * Settles when the server has sent the message on or refused it. Nothing is kept for a later connection.
   * @param {string} topic
   * @param {Message} message
   * @returns {Promise<void>}
   */
  async publish(topic, message) {
    const { publisher } = this.#session();
    const { kind = 'event' } = message;
    // Each connection is a new origin, whose first update would pass for the whole record.
    if (kind === 'update' && (this.#authors.get(topic) ?? publisher.author) !== publisher.author) {
      throw new SpillwayError('invalid', `not sent: ${topic} was last written over an earlier connection; send an image first`);
    }
    const earlier = this.#authors.get(topic);
    const outcome = publisher.publish(topic, message);
    if (earlier && earlier !== publisher.author && kind !== 'event') outcome.catch(() => this.#authors.set(topic, earlier));
    if (kind === 'delete') this.#authors.delete(topic);
    else if (kind !== 'event') this.#authors.set(topic, publisher.author);
    return outcome;
  }

  /**
   * Publishes an event, and resolves with the first reply.
   * @param {string} topic
   * @param {Omit<Message, 'kind' | 'replyTo'>} message
   * @param {{timeout?: number}} [options] in milliseconds; by default 5000
   * @returns {Promise<Delivery>}
   */
  async request(topic, message, { timeout = 5000 } = {}) {
    checkTimeout(timeout);
    const { inbox, publisher } = this.#session();
    if (!this.#inbox) {
      const requests = new Requests(inbox);
      this.#inbox = { requests, interest: this.#add(new Interest(`${inbox}.>`, {}, (reply) => requests.take(reply), this.#dispatcher)) };
    }
    return this.#inbox.requests.ask((replyTo) => publisher.publish(topic, { ...message, kind: 'event', replyTo }), timeout);
  }

  /**
   * Answers a request that a handler was given.
   * @param {Delivery} request
   * @param {Omit<Message, 'kind'>} message
   */
  async reply(request, message) {
    const { replyTo } = request.extensions;
    if (!replyTo) throw new TypeError(`the message on ${request.topic} does not ask for a reply`);
    return this.publish(replyTo, { ...message, kind: 'event' });
  }

  /** Ends the client and its subscriptions. */
  close() {
    this.#end(new SpillwayError('closed', 'the client is closed'));
  }

  #session() {
    if (this.#closed) throw this.#error;
    if (this.#error || !this.#current) throw new SpillwayError('disconnected', 'not sent: there is no connection', { cause: this.#error });
    return this.#current.session;
  }

  /** @param {Interest} interest */
  #add(interest) {
    this.#interests.add(interest);
    this.#pace(interest);
    this.#start(interest);
    return interest;
  }

  /** @param {Interest} interest */
  #pace(interest) {
    interest.slowTo(globalThis.document?.hidden ? intervalOf(this.#settings.hiddenRate) : 0);
  }

  /** @param {Interest} interest */
  #start(interest) {
    const current = this.#current;
    if (!current) return;
    current.byId.set(++current.lastId, interest);
    interest.start(current.connection, current.lastId);
  }

  /**
   * @param {Interest | undefined} interest
   * @param {SpillwayError | null} reason
   */
  #remove(interest, reason) {
    if (!interest || !this.#interests.delete(interest)) return;
    this.#current?.byId.delete(interest.id);
    interest.end(reason);
    if (reason && interest === this.#inbox?.interest) {
      this.#inbox.requests.fail(reason);
      this.#inbox = null;
    }
  }

  /**
   * @param {Connection} connection
   * @param {import('./connection.js').Session} session
   */
  #up(connection, session) {
    this.#current = { connection, session, byId: new Map(), lastId: 0 };
    this.#error = null;
    if (this.#settings.bandwidth > 0) this.setBandwidth(this.#settings.bandwidth);
    for (const interest of this.#interests) this.#start(interest);
    this.#onFirst?.();
    this.#onFirst = null;
    this.#report();
  }

  #down() {
    this.#remove(this.#inbox?.interest, this.#error);
    this.#current = null;
    for (const interest of this.#interests) interest.suspend();
  }

  /** @param {SpillwayError} why */
  #end(why) {
    if (this.#closed) return;
    this.#closed = true;
    this.#error = why;
    globalThis.document?.removeEventListener('visibilitychange', this.#onVisibility);
    this.#link.stop(why);
    for (const interest of this.#interests) this.#remove(interest, why);
    this.#onFirst?.(why);
    this.#report();
  }

  #report() {
    if (this.#onFirst) return;
    try {
      this.#settings.onStatus(this.status);
    } catch (error) {
      throwLater(error);
    }
  }
}
