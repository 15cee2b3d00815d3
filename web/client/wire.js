// The numbers and texts that the binary formats are made of.
import { malformed } from './errors.js';

const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });
const encoder = new TextEncoder();
/** Up to this length a loop is quicker than a call to the decoder. */
const SHORT_TEXT = 12;
const MAX_NUMBER_BYTES = 10;
/** Any whole number below this can be zigzagged without rounding. */
const ZIGZAG_SAFE = 2 ** 52;

/**
 * Returns a number where that is exact, and otherwise the bigint.
 * @param {bigint} big
 */
export function narrow(big) {
  return Number.isSafeInteger(Number(big)) ? Number(big) : big;
}

/** @param {string} text */
export function utf8(text) {
  if (typeof text !== 'string') throw new TypeError(`${String(text)} must be a string`);
  if (/\p{Surrogate}/u.test(text)) throw new TypeError('text has half of a surrogate pair, which UTF-8 cannot hold');
  return encoder.encode(text);
}

/** Consumes the bytes from `at` to `end`, and throws if they do not hold what is asked for. */
export class Reader {
  /** @param {Uint8Array} bytes */
  constructor(bytes = new Uint8Array()) {
    this.bytes = bytes;
    this.at = 0;
    this.end = bytes.length;
  }

  get more() {
    return this.at < this.end;
  }

  byte() {
    if (this.at >= this.end) throw malformed('cut short');
    return this.bytes[this.at++];
  }

  /** An unsigned varint. It is exact up to 2^53, which no count or length reaches. */
  number() {
    let value = 0;
    for (let shift = 0; shift < 28; shift += 7) {
      const byte = this.byte();
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    return this.#longNumber(value);
  }

  /** @param {number} value of the first four bytes */
  #longNumber(value) {
    for (let count = 5, scale = 2 ** 28; count <= MAX_NUMBER_BYTES; count++, scale *= 0x80) {
      const byte = this.byte();
      value += (byte & 0x7f) * scale;
      if (byte < (count === MAX_NUMBER_BYTES ? 2 : 0x80)) return value;
    }
    throw malformed('a number has more than 64 bits');
  }

  /** A signed varint, exactly. */
  integer() {
    const start = this.at;
    const zigzag = this.number();
    return zigzag <= 0x7fffffff ? (zigzag >> 1) ^ -(zigzag & 1) : this.#largeInteger(zigzag, start);
  }

  /**
   * @param {number} zigzag perhaps rounded
   * @param {number} start
   */
  #largeInteger(zigzag, start) {
    if (zigzag < ZIGZAG_SAFE) return zigzag % 2 === 0 ? zigzag / 2 : -(zigzag + 1) / 2;
    let exact = 0n;
    for (let at = this.at - 1; at >= start; at--) exact = (exact << 7n) | BigInt(this.bytes[at] & 0x7f);
    return narrow((exact >> 1n) ^ -(exact & 1n));
  }

  /**
   * Passes over bytes, and returns where they start.
   * @param {number} size
   */
  skip(size) {
    const start = this.at;
    if (size > this.end - start) throw malformed('cut short');
    this.at = start + size;
    return start;
  }

  int32() {
    const { bytes } = this;
    const at = this.skip(4);
    return (bytes[at] << 24) | (bytes[at + 1] << 16) | (bytes[at + 2] << 8) | bytes[at + 3];
  }

  /** A u64 that only names something, as 16 hexadecimal digits. */
  id() {
    return idOf(this.int32(), this.int32());
  }

  /**
   * The result points into the input.
   * @param {number} size
   */
  view(size = this.number()) {
    return this.bytes.subarray(this.skip(size), this.at);
  }

  /**
   * @param {unknown} [likely] returned if it is that text, which saves making a string
   * @param {number} size
   */
  text(likely, size = this.number()) {
    const { bytes } = this;
    const start = this.skip(size);
    if (typeof likely === 'string' && likely.length === size) {
      let same = 0;
      while (same < size && bytes[start + same] < 0x80 && bytes[start + same] === likely.charCodeAt(same)) same++;
      if (same === size) return likely;
    }
    if (size <= SHORT_TEXT) {
      let text = '';
      for (let at = start; at < this.at && bytes[at] < 0x80; at++) text += String.fromCharCode(bytes[at]);
      if (text.length === size) return text;
    }
    try {
      return decoder.decode(bytes.subarray(start, this.at));
    } catch {
      throw malformed('text is not UTF-8');
    }
  }

  list() {
    const texts = [];
    for (let count = this.number(); count > 0; count--) texts.push(this.text());
    return texts;
  }
}

/**
 * @param {number} high
 * @param {number} low
 */
export function idOf(high, low) {
  return (high >>> 0).toString(16).padStart(8, '0') + (low >>> 0).toString(16).padStart(8, '0');
}

export const NO_ID = idOf(0, 0);

/** Builds what a Reader reads. */
export class Writer {
  #buffer = new Uint8Array(64);
  size = 0;

  /** @param {number} byte */
  byte(byte) {
    this.#reserve(1);
    this.#buffer[this.size++] = byte;
    return this;
  }

  /** @param {number} number */
  number(number) {
    for (; number >= 0x80; number = Math.floor(number / 0x80)) this.byte((number % 0x80) | 0x80);
    return this.byte(number);
  }

  /** @param {number | bigint} integer */
  integer(integer) {
    if (typeof integer === 'number' && Math.abs(integer) < ZIGZAG_SAFE) return this.number(integer < 0 ? -2 * integer - 1 : 2 * integer);
    const big = BigInt(integer);
    if (BigInt.asIntN(64, big) !== big) throw new RangeError(`${big} does not fit 64 bits`);
    let zigzag = (big << 1n) ^ (big >> 63n);
    for (; zigzag >= 0x80n; zigzag >>= 7n) this.byte(Number(zigzag & 0x7fn) | 0x80);
    return this.byte(Number(zigzag));
  }

  /** @param {bigint} number */
  u64(number) {
    for (let shift = 56n; shift >= 0n; shift -= 8n) this.byte(Number((number >> shift) & 0xffn));
    return this;
  }

  /** @param {Uint8Array} bytes */
  raw(bytes) {
    this.#reserve(bytes.length);
    this.#buffer.set(bytes, this.size);
    this.size += bytes.length;
    return this;
  }

  /** @param {Uint8Array} bytes */
  bytes(bytes) {
    return this.number(bytes.length).raw(bytes);
  }

  /** @param {string} text */
  text(text) {
    return this.bytes(utf8(text));
  }

  /** @param {readonly string[]} texts */
  list(texts) {
    this.number(texts.length);
    for (const text of texts) this.text(text);
    return this;
  }

  /** All that has been written. */
  view() {
    return this.#buffer.subarray(0, this.size);
  }

  /** @param {number} more */
  #reserve(more) {
    if (this.size + more <= this.#buffer.length) return;
    const larger = new Uint8Array(Math.max(2 * this.#buffer.length, this.size + more));
    larger.set(this.view());
    this.#buffer = larger;
  }
}
