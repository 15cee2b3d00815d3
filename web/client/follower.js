import { deliveryOf } from './delivery.js';
import { Topic } from './held.js';
import { NO_ID } from './wire.js';

/** Topics without a channel whose last events are remembered: far more than a server replays. */
const MAX_PAST = 1 << 16;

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
  /** It asks for some fields only. */
  selective = false;
  /** @type {Set<Topic>} those that have withheld a value since the last checkpoint */
  awaiting = new Set();
  #incomplete = false;
  #checkpointed = false;
  /** @type {Map<string, Topic>[]} topics kept only for their last events, in a younger and an older half */
  #past = [new Map(), new Map()];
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
    const topic = this.topics.get(name) ?? this.#past[0].get(name) ?? this.#past[1].get(name) ?? new Topic(name, this);
    this.topics.set(name, topic);
    return topic;
  }

  /**
   * Takes a topic's channel away. A value from an earlier connection stays, until the snapshot has ended.
   * @param {Topic} topic
   */
  release(topic) {
    topic.channel = 0;
    if (topic.adrift) return;
    topic.clear();
    this.topics.delete(topic.name);
    if (!topic.hasHadEvents || topic.name.startsWith('_inbox.')) return;
    if (this.#past[0].size >= MAX_PAST + this.topics.size) this.#past = [new Map(), this.#past[0]];
    this.#past[0].set(topic.name, topic);
  }

  /**
   * With a selection of fields, the change that a topic awaits may be one that is never sent.
   * @param {'lagging' | null} lagging
   */
  #stopAwaiting(lagging) {
    for (const topic of this.awaiting) {
      if (topic.awaited === 0 || topic.adrift || topic.opaque || !topic.value) continue;
      const { name, value: { fields }, origin, seq, timeHigh, timeLow } = topic;
      const stale = topic.stale ?? lagging;
      topic.awaited = 0;
      this.tell({ topic: name, kind: 'image', fields, changed: fields, origin, seq, stale, timeHigh, timeLow });
      topic.show(stale);
    }
  }

  /**
   * @param {Place} place
   * @param {'lagging' | null} lagging
   */
  checkpoint({ epoch, state, events }, lagging) {
    if (this.selective) this.#stopAwaiting(lagging);
    this.awaiting.clear();
    if (!this.marked || epoch === NO_ID) return;
    this.#checkpointed = true;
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
      if (!topic.adrift) continue;
      topic.clear();
      if (topic.channel === 0) this.release(topic);
      this.tell({ topic: topic.name, kind: 'delete' });
    }
  }

  /** @param {boolean} moved */
  disconnect(moved) {
    // A snapshot that was cut short may have brought another server's slots.
    if (!this.marked) this.distrustState();
    this.confirmed = this.#checkpointed;
    this.moved = moved && this.marked;
    this.marked = false;
    this.#checkpointed = false;
    for (const topic of this.topics.values()) {
      topic.adrift = topic.value !== null;
      this.release(topic);
      if (topic.adrift) topic.show('disconnected');
    }
  }
}
