import { checkKeys } from './envelope.js';
import { Follower } from './follower.js';
import { intervalOf } from './options.js';
import { frame, MAX_CONTROL, microseconds, numberFrame, Type } from './protocol.js';
import { encodeName } from './record.js';
import { checkName } from './topics.js';
import { Writer } from './wire.js';

/** @typedef {import('./errors.js').SpillwayError} SpillwayError */

/**
 * What can be changed while a subscription runs.
 * @typedef {object} Terms
 * @property {number} [maxRate] the most changes a second for each topic's state; 0 means no limit
 * @property {readonly string[]} [fields] only these; none means all
 */

/**
 * @typedef {object} Mode
 * @property {boolean} [everyTick] has state queued as events are, in place of being merged
 * @property {boolean} [namesOnly] asks only which topics there are
 */

/** @typedef {Terms & Mode} SubscribeOptions */

/**
 * A standing request. It lasts across reconnections.
 * @typedef {object} Subscription
 * @property {(terms: Terms) => void} modify changes the terms that it is given
 * @property {() => void} close no delivery starts after this
 * @property {Promise<SpillwayError | null>} done settles when it has ended: with the reason, or null after close
 */

const EVERY_TICK = 1, RESUME = 2, MOVED = 4, NAMES_ONLY = 8;
/** The most that the numbers of a subscribe frame take. */
const FIXED_PARTS = 64;

/** The client's side of one subscription: what it asks for, and how it asks on each connection. */
export class Interest {
  /** Its number on the current connection. */
  id = 0;
  /** @type {import('./connection.js').Connection | null} */
  #connection = null;
  #lookBackTo = performance.now();
  #interval = 0;
  /** The interval that a hidden page imposes. */
  #leastInterval = 0;
  /** @type {readonly string[]} */
  #fields = [];
  #fieldsChanged = false;
  #namesOnly;
  /** @type {(reason: SpillwayError | null) => void} */
  #settle = () => {};
  /** @type {Subscription['done']} */
  done = new Promise((resolve) => (this.#settle = resolve));

  /**
   * @param {string | readonly string[]} patterns
   * @param {SubscribeOptions} options
   * @param {import('./delivery.js').Handler} handler
   * @param {import('./dispatcher.js').Dispatcher} dispatcher
   */
  constructor(patterns, options, handler, dispatcher) {
    checkKeys('a subscription', options, ['maxRate', 'fields', 'everyTick', 'namesOnly']);
    const { everyTick = false, namesOnly = false, ...terms } = options;
    this.#namesOnly = namesOnly;
    if (typeof handler !== 'function') throw new TypeError('a subscription needs a handler');
    this.follower = new Follower({ patterns: [patterns].flat(), everyTick }, handler, dispatcher);
    if (this.follower.patterns.length === 0) throw new TypeError('a subscription needs a pattern');
    for (const pattern of this.follower.patterns) checkName('pattern', pattern);
    this.modify(terms);
  }

  /** @param {Terms} terms */
  modify(terms) {
    checkKeys('a change of terms', terms, ['maxRate', 'fields']);
    const { maxRate, fields = this.#fields } = terms;
    const interval = maxRate === undefined ? this.#interval : intervalOf(maxRate);
    if (interval > 0 && this.follower.everyTick) throw new TypeError('a subscription has a top rate or every tick, not both');
    if (!Array.isArray(fields)) throw new TypeError('fields must be a list of names');
    if (this.#namesOnly && (this.follower.everyTick || fields.length > 0)) throw new TypeError('a subscription to names only has neither every tick nor fields');
    fields.forEach(encodeName);
    if (new Writer().list(this.follower.patterns).list(fields).size > MAX_CONTROL - FIXED_PARTS) {
      throw new RangeError(`the patterns and fields are over the limit of ${MAX_CONTROL} bytes in one subscription; make several`);
    }
    this.#fieldsChanged ||= JSON.stringify(fields) !== JSON.stringify(this.#fields);
    this.#interval = interval;
    this.#fields = [...fields];
    this.follower.selective = fields.length > 0;
    this.#sendTerms();
  }

  /** @param {number} interval */
  slowTo(interval) {
    const before = this.#wireInterval();
    this.#leastInterval = this.follower.everyTick ? 0 : interval;
    if (this.#wireInterval() !== before) this.#sendTerms();
  }

  #wireInterval() {
    return microseconds(Math.max(this.#interval, this.#leastInterval));
  }

  #sendTerms() {
    this.#connection?.send(frame(Type.MODIFY, new Writer().number(this.id).number(this.#wireInterval()).list(this.#fields)));
  }

  /**
   * @param {import('./connection.js').Connection} connection
   * @param {number} id
   */
  start(connection, id) {
    const { follower } = this;
    if (this.#fieldsChanged) follower.distrustState();
    const { place } = follower;
    const flags = (follower.everyTick ? EVERY_TICK : 0) | (this.#namesOnly ? NAMES_ONLY : 0) | (place ? RESUME : 0) | (follower.moved ? MOVED : 0);
    const payload = new Writer().number(id).number(flags).number(this.#wireInterval()).list(follower.patterns).list(this.#fields);
    if (place) payload.u64(BigInt(`0x${place.epoch}`)).number(place.state).number(place.events).number(microseconds(performance.now() - this.#lookBackTo));
    this.id = id;
    this.#connection = connection;
    this.#fieldsChanged = false;
    connection.mirror.follow(id, follower);
    connection.send(frame(Type.SUBSCRIBE, payload));
  }

  /** Notes how far back the next connection must look. Only an answered probe shows that this one has caught up. */
  suspend() {
    const pulse = this.#connection?.session?.pulse;
    if (pulse && this.follower.confirmed) this.#lookBackTo = Math.max(pulse.lookBackTo, this.#lookBackTo);
    this.#connection = null;
  }

  /** @param {SpillwayError | null} reason */
  end(reason) {
    this.follower.stopped = true;
    this.#connection?.send(numberFrame(Type.UNSUBSCRIBE, this.id));
    this.#connection?.mirror.forget(this.id);
    this.#connection = null;
    this.#settle(reason);
  }
}
