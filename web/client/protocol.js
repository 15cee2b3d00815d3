// The constants and the framing of the stream protocol.
import { malformed } from './errors.js';
import { Reader, Writer } from './wire.js';

export const VERSION = 1;
export const MAX_CHANNEL = 2 ** 24;
/** The limit on a client's control frames, and on the server's until its welcome states one. */
export const MAX_CONTROL = 1 << 20;

export const Type = /** @type {const} */ ({
  HELLO: 0x01, WELCOME: 0x02, GOODBYE: 0x03, PING: 0x04, PONG: 0x05, CREDIT: 0x06, SUBSCRIBE: 0x07, UNSUBSCRIBE: 0x08,
  ENDED: 0x09, MODIFY: 0x0a, BANDWIDTH: 0x0b, PROBE: 0x0c, RENEW: 0x0d, RENEWED: 0x0e, HANDLED: 0x0f, REJECTED: 0x10,
  OPEN: 0x20, CLOSE: 0x21, SNAPSHOT_END: 0x22, LOST: 0x23, GAP: 0x24, COMPLETE: 0x25, CHECKPOINT: 0x26, SAME: 0x27,
  DENIED: 0x28, PUBLISH: 0x30,
});

/** @param {number} type */
export const isData = (type) => (type & 0x7f) >= 0x20;

/** @param {number} type */
export const isMessage = (type) => (type & 0xc0) === 0x40;

/**
 * Throws unless the type is of those that a reader may skip.
 * @param {number} type
 */
export function skipUnknown(type) {
  if (type < 0x80) throw malformed(`unknown type of frame ${type}`);
}

/**
 * @param {number} type
 * @param {Writer} payload
 */
export function frame(type, payload, channel = 0) {
  return new Writer().number(channel).number(payload.size + 1).byte(type).raw(payload.view()).view();
}

/**
 * @param {number} type
 * @param {number} number
 */
export const numberFrame = (type, number) => frame(type, new Writer().number(number));

/** @param {number} milliseconds */
export const microseconds = (milliseconds) => Math.round(milliseconds * 1000);

/** Two numbers of ten bytes. */
const MAX_HEADER = 20;

/** Cuts a stream into runs of whole frames, and picks out the control frames at once. */
export class Splitter {
  /** On the length of one frame. */
  limit = MAX_CONTROL;
  /** The place in the stream of the frame being looked at. */
  offset = 0;
  /** @type {Writer | null} the start of a frame whose end has not come */
  #partial = null;
  #reader = new Reader();
  #onControl;

  /** @param {(type: number, payload: Reader) => void} onControl */
  constructor(onControl) {
    this.#onControl = onControl;
  }

  /**
   * Returns the frames that these bytes complete.
   * @param {Uint8Array} bytes
   */
  push(bytes) {
    if (this.#partial) bytes = this.#partial.raw(bytes).view();
    const reader = this.#reader;
    const base = this.offset;
    let start = 0;
    reader.bytes = bytes;
    try {
      while (bytes.length - start >= MAX_HEADER || hasHeader(bytes, start)) {
        reader.at = start;
        reader.end = bytes.length;
        if (reader.number() > MAX_CHANNEL) throw malformed('the channel is out of range');
        const length = reader.number();
        if (length === 0 || length > this.limit) throw malformed(`a length of ${length} is not from 1 to ${this.limit}`);
        const end = reader.at + length;
        if (end > bytes.length) break;
        const type = bytes[reader.at++];
        if (!isData(type)) {
          reader.end = end;
          this.#onControl(type, reader);
        }
        start = end;
      }
    } finally {
      this.offset = base + start;
    }
    if (start === bytes.length) this.#partial = null;
    else if (start > 0 || !this.#partial) this.#partial = new Writer().raw(bytes.subarray(start));
    return bytes.subarray(0, start);
  }
}

/**
 * @param {Uint8Array} bytes
 * @param {number} start
 */
function hasHeader(bytes, start) {
  let numbers = 0;
  for (let at = start; at < bytes.length && numbers < 2; at++) if (bytes[at] < 0x80) numbers++;
  return numbers === 2;
}
