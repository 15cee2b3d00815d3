import { Delivery, NO_EXTENSIONS, NO_FIELDS } from './delivery.js';
import { DELETE, EVENT, IMAGE, KIND_MASK, OPAQUE, readCause, readExtensions, STALE, UPDATE } from './envelope.js';
import { malformed } from './errors.js';
import { columnsOf, Fields } from './fields.js';
import { isMessage, skipUnknown, Type } from './protocol.js';
import { readRecord } from './record.js';
import { Changes } from './slots.js';
import { overlap } from './topics.js';
import { idOf, NO_ID } from './wire.js';

/** @typedef {import('./wire.js').Reader} Reader */
/** @typedef {import('./follower.js').Follower} Follower */
/** @typedef {import('./held.js').Topic} Topic */

const HAS_EXTENSIONS = 0x20;
const INCOMPLETE = 1;

/** Applies one connection's data frames to the copy of each topic, and tells the handlers. */
export class Mirror {
  /** @type {Map<number, Follower>} in order of id */
  #followers = new Map();
  /** @type {(Topic | null | undefined)[]} by channel; null where the subscription has ended here */
  #channels = [];
  /** @type {'lagging' | null} */
  #lagging = null;
  #onCheckpoint;

  #delivery = new Delivery();
  #changes = new Changes();
  #eventColumns = columnsOf();
  #event = new Fields(this.#eventColumns);
  #origin = { high: 0, low: 0, id: NO_ID };

  /** @param {(token: number) => void} onCheckpoint */
  constructor(onCheckpoint) {
    this.#onCheckpoint = onCheckpoint;
  }

  /**
   * @param {number} id
   * @param {Follower} follower
   */
  follow(id, follower) {
    this.#followers.set(id, follower);
  }

  /**
   * Frees all that is held for a subscription. Its frames still on the way are skipped.
   * @param {number} id
   */
  forget(id) {
    const topics = this.#followers.get(id)?.topics;
    for (const { channel } of topics?.values() ?? []) if (channel !== 0) this.#channels[channel] = null;
    topics?.clear();
    this.#followers.delete(id);
  }

  /** @param {boolean} lagging */
  setLagging(lagging) {
    this.#lagging = lagging ? 'lagging' : null;
    for (const follower of this.#followers.values()) {
      for (const topic of follower.topics.values()) if (topic.value) this.#showStatus(topic);
    }
  }

  /** @param {import('./errors.js').ErrorCode} why */
  disconnect(why) {
    for (const follower of this.#followers.values()) {
      if (why === 'malformed') follower.distrustState();
      follower.disconnect(why === 'move');
    }
    this.#followers.clear();
  }

  /**
   * Takes one data frame. After an exception the connection is of no more use.
   * @param {number} channel
   * @param {number} type
   * @param {Reader} reader
   */
  apply(channel, type, reader) {
    if (!isMessage(type)) return this.#applyOther(channel, type, reader);
    const topic = this.#topicOn(channel);
    if (!topic) return;
    const delivery = this.#delivery;
    const kind = type & KIND_MASK;
    delivery.topic = topic.name;
    delivery.origin = kind === UPDATE ? topic.origin : this.#readOrigin(reader);
    delivery.timeHigh = reader.int32();
    delivery.timeLow = reader.int32();
    delivery.seq = reader.number();
    delivery.stale = type & STALE ? readCause(reader) : null;
    delivery.extensions = type & HAS_EXTENSIONS ? readExtensions(reader.view()) : NO_EXTENSIONS;
    delivery.data = type & OPAQUE ? reader.view(reader.end - reader.at).slice() : null;
    if (kind === UPDATE) this.#update(topic, reader);
    else if (kind === EVENT) this.#applyEvent(topic, reader);
    else if (kind === IMAGE) this.#image(topic, reader);
    else if (kind !== DELETE) throw malformed('unknown kind of message');
    else if (topic.clear()) this.#deliver(topic, 'delete', NO_FIELDS, NO_FIELDS);
  }

  /** @param {number} channel */
  #topicOn(channel) {
    const topic = this.#channels[channel];
    if (topic === undefined) throw malformed(`channel ${channel} is not open`);
    return topic;
  }

  /** @param {Reader} reader */
  #readOrigin(reader) {
    const high = reader.int32();
    const low = reader.int32();
    if (high !== this.#origin.high || low !== this.#origin.low) this.#origin = { high, low, id: idOf(high, low) };
    return this.#origin.id;
  }

  /**
   * @param {Topic} topic
   * @param {import('./envelope.js').Kind} kind
   * @param {Fields} fields
   * @param {Fields} changed
   */
  #deliver(topic, kind, fields, changed) {
    const delivery = this.#delivery;
    delivery.kind = kind;
    delivery.fields = fields;
    delivery.changed = changed;
    topic.follower.deliver(delivery);
  }

  /**
   * @param {Topic} topic
   * @param {Reader} reader
   */
  #applyEvent(topic, reader) {
    readRecord(reader, this.#eventColumns);
    if (topic.advance(this.#delivery.origin, this.#delivery.seq)) this.#deliver(topic, 'event', this.#event, this.#event);
  }

  /**
   * @param {Topic} topic
   * @param {Reader} reader
   */
  #update(topic, reader) {
    const delivery = this.#delivery;
    const { value } = topic;
    const { seq, stale } = delivery;
    const statusOnly = seq === topic.seq || (!reader.more && stale !== topic.stale);
    if (!value || topic.adrift || seq < topic.seq || (statusOnly ? reader.more : topic.opaque)) {
      throw malformed('an update does not follow from the value held');
    }
    const changed = value.update(reader, this.#changes);
    topic.seq = seq;
    topic.stale = stale;
    if (seq < topic.awaited) return topic.withhold(delivery);
    delivery.stale ??= this.#lagging;
    if (topic.awaited !== 0) {
      topic.awaited = 0;
      this.#deliver(topic, 'image', value.fields, value.fields);
    } else if (!statusOnly) this.#deliver(topic, 'update', value.fields, changed);
    topic.show(delivery.stale);
  }

  /**
   * @param {Topic} topic
   * @param {Reader} reader
   */
  #image(topic, reader) {
    const delivery = this.#delivery;
    const { origin, seq } = delivery;
    const { adrift, awaited, follower } = topic;
    const known = topic.value !== null;
    const handedOver = known && origin === topic.origin ? Math.max(topic.seq, awaited) : 0;
    const value = topic.slots();
    let sameNames;
    try {
      sameNames = value.replace(reader);
    } catch (error) {
      if (!known) topic.clear();
      throw error;
    }
    topic.origin = origin;
    topic.seq = seq;
    topic.stale = delivery.stale;
    topic.opaque = delivery.data !== null;
    topic.adrift = false;
    topic.awaited = (adrift || awaited !== 0) && seq < handedOver ? handedOver : 0;
    if (topic.awaited !== 0) return topic.withhold(delivery);

    delivery.stale ??= this.#lagging;
    if (!known) topic.shown = delivery.stale;
    if (adrift && follower.everyTick && seq !== handedOver && (handedOver === 0 || seq !== handedOver + 1)) {
      follower.tell({ notice: 'gap', topic: topic.name, cause: 'disconnected' });
    }
    if (seq !== handedOver || !sameNames) this.#deliver(topic, 'image', value.fields, value.fields);
    topic.show(delivery.stale);
  }

  /** @param {Topic} topic */
  #showStatus(topic) {
    if (!topic.adrift && topic.awaited === 0) topic.show(topic.stale ?? this.#lagging);
  }

  /**
   * @param {number} channel
   * @param {number} type
   * @param {Reader} reader
   */
  #applyOther(channel, type, reader) {
    switch (type) {
      case Type.OPEN:
        return this.#open(channel, this.#followers.get(reader.number()), reader.text());
      case Type.CLOSE:
        this.#topicOn(channel);
        return this.#close(channel);
      case Type.SAME:
        return this.#same(this.#topicOn(channel), reader.id(), reader.number());
      case Type.LOST: {
        const topic = this.#topicOn(channel);
        return topic?.follower.tell({ notice: 'gap', topic: topic.name, lost: reader.number(), cause: readCause(reader) });
      }
      case Type.GAP:
        return this.#gap(reader);
      case Type.SNAPSHOT_END:
        return this.#endSnapshot(reader);
      case Type.COMPLETE:
        return this.#followers.forEach((follower) => follower.complete());
      case Type.CHECKPOINT: {
        const token = reader.number();
        const place = { epoch: reader.id(), state: reader.number(), events: reader.number() };
        this.#followers.forEach((follower) => follower.checkpoint(place, this.#lagging));
        return this.#onCheckpoint(token);
      }
      case Type.DENIED:
        return this.#deny(this.#followers.get(reader.number()), reader.number(), reader.text());
      default:
        return skipUnknown(type);
    }
  }

  /**
   * @param {number} channel
   * @param {Follower | undefined} follower
   * @param {string} name
   */
  #open(channel, follower, name) {
    if (channel === 0) throw malformed('channel 0 cannot be opened');
    this.#close(channel);
    const topic = follower?.topic(name) ?? null;
    if (topic?.channel) this.#channels[topic.channel] = null;
    if (topic) topic.channel = channel;
    this.#channels[channel] = topic;
  }

  /** @param {number} channel */
  #close(channel) {
    const topic = this.#channels[channel];
    this.#channels[channel] = undefined;
    topic?.follower.release(topic);
  }

  /**
   * @param {Topic | null} topic
   * @param {string} origin
   * @param {number} seq
   */
  #same(topic, origin, seq) {
    if (!topic) return;
    if (!topic.adrift || origin !== topic.origin || seq < topic.seq) throw malformed('a same frame is not of the value held');
    topic.adrift = false;
    topic.seq = seq;
    this.#showStatus(topic);
  }

  /** @param {Reader} reader */
  #gap(reader) {
    const [id, lost, cause, patterns] = [reader.number(), reader.number(), readCause(reader), reader.list()];
    /** @param {Follower} follower */
    const touched = (follower) => follower.patterns.some((own) => patterns.some((other) => overlap(own, other)));
    const followers = id === 0 ? [...this.#followers.values()].filter(touched) : [this.#followers.get(id)];
    for (const follower of followers) follower?.tell({ notice: 'gap', lost, cause });
  }

  /** @param {Reader} reader */
  #endSnapshot(reader) {
    const follower = this.#followers.get(reader.number());
    const incomplete = (reader.number() & INCOMPLETE) !== 0;
    const place = { epoch: reader.id(), state: 0, events: reader.number() };
    follower?.endSnapshot(place, incomplete);
  }

  /**
   * @param {Follower | undefined} follower
   * @param {number} channel
   * @param {string} name
   */
  #deny(follower, channel, name) {
    if (!follower) return;
    follower.topics.get(name)?.clear();
    follower.distrustState();
    if (channel !== 0) this.#close(channel);
    follower.tell({ notice: 'denied', topic: name });
  }
}
