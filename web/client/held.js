import { Slots } from './slots.js';

/** @typedef {import('./envelope.js').Cause} Cause */

/** Bounds the memory of a topic whose publishers come and go. Every desk of a floor may be one. */
const MAX_ORIGINS = 65_536;

/** One topic of one subscription. It outlives connections, since the next server may be behind the last. */
export class Topic {
  /** Its number on this connection, or 0. */
  channel = 0;

  /** @type {Slots | null} what the server last sent, which the next three describe */
  value = null;
  origin = '';
  seq = 0;
  /** @type {Cause | null} */
  stale = null;
  opaque = false;
  /** The value came over an earlier connection, and has not been confirmed on this one. */
  adrift = false;
  /** If not 0, the handler has had this sequence from the origin, and sees nothing older. */
  awaited = 0;
  /** Of the value, while it is withheld. */
  timeHigh = 0;
  timeLow = 0;
  /** @type {Cause | null} the status that the handler was last told */
  shown = null;

  #eventOrigin = '';
  #eventSeq = 0;
  /** @type {Map<string, number> | null} the last events of other origins, oldest first */
  #earlier = null;

  /**
   * @param {string} name
   * @param {import('./follower.js').Follower} follower
   */
  constructor(name, follower) {
    this.name = name;
    this.follower = follower;
  }

  /**
   * Returns whether an event is new, and remembers it.
   * @param {string} origin
   * @param {number} seq
   */
  advance(origin, seq) {
    if (origin !== this.#eventOrigin) {
      if (this.#eventSeq !== 0) (this.#earlier ??= new Map()).set(this.#eventOrigin, this.#eventSeq);
      this.#eventOrigin = origin;
      this.#eventSeq = this.#earlier?.get(origin) ?? 0;
      this.#earlier?.delete(origin);
      if (this.#earlier && this.#earlier.size > MAX_ORIGINS) this.#earlier = new Map([...this.#earlier].slice(MAX_ORIGINS / 4));
    }
    if (seq <= this.#eventSeq) return false;
    this.#eventSeq = seq;
    return true;
  }

  get hasHadEvents() {
    return this.#eventSeq !== 0;
  }

  /**
   * Notes a value that is older than the handler has had.
   * @param {import('./delivery.js').Delivery} withheld
   */
  withhold({ timeHigh, timeLow }) {
    this.timeHigh = timeHigh;
    this.timeLow = timeLow;
    this.follower.awaiting.add(this);
  }

  /** The record to read an image into. */
  slots() {
    return (this.value ??= new Slots());
  }

  /** Drops the value, and returns whether there was one. */
  clear() {
    const had = this.value !== null;
    this.value = this.stale = this.shown = null;
    this.adrift = false;
    this.awaited = 0;
    return had;
  }

  /**
   * Tells the handler of a status, unless it knows.
   * @param {Cause | null} cause
   */
  show(cause) {
    if (cause === this.shown) return;
    this.shown = cause;
    this.follower.tell({ notice: cause ? 'stale' : 'live', topic: this.name, cause });
  }
}
