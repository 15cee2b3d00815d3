import { deliveryOf } from './delivery.js';
import { Slots } from './slots.js';

/** @typedef {import('./envelope.js').Cause} Cause */

/** Bounds the memory of a topic whose publishers come and go. */
const MAX_ORIGINS = 16;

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
  /** @type {Cause | null} the status that the handler was last told */
  shown = null;

  #eventOrigin = '';
  #eventSeq = 0;
  /** @type {Map<string, number> | null} the last events of other origins, oldest first */
  #earlier = null;

  /**
   * @param {string} name
   * @param {Follower} follower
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
      if (this.#earlier && this.#earlier.size > MAX_ORIGINS) this.#earlier.delete([...this.#earlier.keys()][0]);
    }
    if (seq <= this.#eventSeq) return false;
    this.#eventSeq = seq;
    return true;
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

/**
 * Where a subscription resumes.
 * @typedef {{epoch: string, state: number, events: number}} Place
 */

/** A subscription's copy of its topics, and its place in the stream. */
export class Follower {
  /** @type {Map<string, Topic>} */
  topics = new Map();
  /** @type {Place | null} null until its first snapshot has ended */
  place = null;
  /** Its snapshot on this connection has ended. */
  marked = false;
  /** Its last connection ended in a move, after its snapshot. */
  moved = false;
  /** Its last connection had a checkpoint after its snapshot. */
  confirmed = false;
  stopped = false;
  #incomplete = false;
  #checkpoints = 0;
  #dispatcher;

  /**
   * @param {{patterns: readonly string[], everyTick: boolean}} request
   * @param {import('./delivery.js').Handler} handler
   * @param {import('./dispatcher.js').Dispatcher} dispatcher
   */
  constructor({ patterns, everyTick }, handler, dispatcher) {
    this.patterns = patterns;
    this.everyTick = everyTick;
    this.handler = handler;
    this.#dispatcher = dispatcher;
  }

  /** @param {import('./delivery.js').Delivery} delivery */
  deliver(delivery) {
    this.#dispatcher.deliver(this, delivery);
  }

  /** @param {Partial<import('./delivery.js').Delivery>} parts */
  tell(parts) {
    this.deliver(deliveryOf(parts));
  }

  /** @param {string} name */
  topic(name) {
    const topic = this.topics.get(name) ?? new Topic(name, this);
    this.topics.set(name, topic);
    return topic;
  }

  /** @param {Place} place */
  checkpoint({ epoch, state, events }) {
    if (!this.marked) return;
    this.#checkpoints++;
    this.place = { epoch, state, events: epoch === this.place?.epoch ? Math.max(events, this.place.events) : events };
  }

  /** Makes the next connection bring images, since the values held may not be those that the server would assume. */
  distrustState() {
    if (this.place) this.place.state = 0;
  }

  /**
   * @param {Place} place
   * @param {boolean} incomplete
   */
  endSnapshot(place, incomplete) {
    this.place = place;
    this.marked = true;
    this.#incomplete = incomplete;
    if (!incomplete) this.#dropAdrift();
    this.tell({ notice: 'snapshot-end', incomplete });
  }

  complete() {
    if (!this.marked || !this.#incomplete) return;
    this.#incomplete = false;
    this.#dropAdrift();
    this.tell({ notice: 'complete' });
  }

  /** Follows word that no topic is missing: what has not come again was deleted meanwhile. */
  #dropAdrift() {
    for (const topic of this.topics.values()) {
      if (topic.adrift && topic.clear()) this.tell({ topic: topic.name, kind: 'delete' });
    }
  }

  /** @param {boolean} moved */
  disconnect(moved) {
    // Two checkpoints on, no look-back reaches the events of an earlier connection.
    const settled = this.#checkpoints >= 2;
    // A snapshot that was cut short may have brought another server's slots.
    if (!this.marked) this.distrustState();
    this.confirmed = this.#checkpoints > 0;
    this.moved = moved && this.marked;
    this.marked = false;
    this.#checkpoints = 0;
    for (const topic of this.topics.values()) {
      if (settled && topic.channel === 0 && !topic.value) this.topics.delete(topic.name);
      topic.channel = 0;
      topic.adrift = topic.value !== null;
      if (topic.adrift) topic.show('disconnected');
    }
  }
}
