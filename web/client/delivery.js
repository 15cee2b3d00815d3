import { Fields } from './fields.js';
import { Timestamp } from './values.js';

/** @typedef {import('./envelope.js').Cause} Cause */
/** @typedef {'snapshot-end' | 'complete' | 'stale' | 'live' | 'gap' | 'denied'} Notice */

/**
 * If it returns a promise, nothing more is delivered until that settles.
 * @typedef {(delivery: Delivery) => unknown} Handler
 */

export const NO_FIELDS = new Fields();
/** @type {Readonly<import('./envelope.js').Extensions>} */
export const NO_EXTENSIONS = Object.freeze({});

/** A message or a notice. It is reused when its handler has finished; clone makes one to keep. */
export class Delivery {
  /** @type {Notice | null} null for a message */
  notice = null;
  /** Empty in a snapshot-end, and in a gap that cannot be placed. */
  topic = '';
  /** @type {import('./envelope.js').Kind | null} null for a notice */
  kind = null;
  /** The whole current record, also for an update. */
  fields = NO_FIELDS;
  /** The fields that this message touched. Null means removed. */
  changed = NO_FIELDS;
  /** @type {Uint8Array | null} an opaque body */
  data = null;
  /** @type {Cause | null} why the state may be out of date */
  stale = null;
  /** @type {Cause | null} of a stale or gap notice */
  cause = null;
  /** Of a gap: the number of messages, or 0 if it is not known. */
  lost = 0;
  /** Of a snapshot-end: a source has not answered, so topics may be missing. */
  incomplete = false;
  /** The publisher, as 16 hexadecimal digits. */
  origin = '';
  seq = 0;
  extensions = NO_EXTENSIONS;
  /** The halves of `time`, which is put together only for those who ask. */
  timeHigh = 0;
  timeLow = 0;

  /** When it was published. Null for a notice, and for a delete that no publisher wrote. */
  get time() {
    return this.seq === 0 ? null : Timestamp.fromNanoseconds((BigInt(this.timeHigh) << 32n) | BigInt(this.timeLow >>> 0));
  }

  /** @returns {Delivery} */
  clone() {
    return Object.assign(new Delivery(), this, { fields: this.fields.clone(), changed: this.changed.clone() });
  }
}

/** @param {Partial<Delivery>} parts */
export const deliveryOf = (parts) => Object.assign(new Delivery(), parts);
