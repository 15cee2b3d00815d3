import { encodeEnvelope } from './envelope.js';
import { SpillwayError } from './errors.js';
import { frame, Type } from './protocol.js';

/** Bytes that may wait for the server's credit. Any one message may, whatever its size. */
export const MAX_WAITING = 1 << 20;

/** @typedef {{resolve: () => void, reject: (error: Error) => void}} Outcome */

/** One connection's publishes: it sends them as credit allows, and settles each on the server's answer. */
export class Publisher {
  author = Symbol();
  #limit;
  #maxMessage;
  #send;
  #sentBytes = 0;
  /** Publishes are numbered from 1. These are the last that was made, sent and answered. */
  #made = 0;
  #sent = 0;
  #handled = 0;
  /** @type {Map<number, Outcome>} */
  #outcomes = new Map();
  /** @type {Map<number, Uint8Array>} */
  #waiting = new Map();
  #waitingBytes = 0;

  /**
   * @param {{credit: number, maxMessage: number}} welcome
   * @param {(frame: Uint8Array) => void} send
   */
  constructor({ credit, maxMessage }, send) {
    this.#limit = credit;
    this.#maxMessage = maxMessage;
    this.#send = send;
  }

  /**
   * @param {string} topic
   * @param {import('./envelope.js').Message} message
   * @returns {Promise<void>}
   */
  publish(topic, message) {
    const envelope = encodeEnvelope(topic, message, this.#made + 1);
    if (envelope.size > this.#maxMessage) {
      throw new SpillwayError('limit', `the message has ${envelope.size} bytes; the server's limit is ${this.#maxMessage}`);
    }
    const bytes = frame(Type.PUBLISH, envelope);
    if (this.#waitingBytes > 0 && this.#waitingBytes + bytes.length > MAX_WAITING) {
      throw new SpillwayError('busy', `not sent: ${this.#waitingBytes} bytes are waiting for the server; await earlier publishes`);
    }
    const number = ++this.#made;
    this.#waiting.set(number, bytes);
    this.#waitingBytes += bytes.length;
    this.credit(this.#limit);
    return new Promise((resolve, reject) => this.#outcomes.set(number, { resolve, reject }));
  }

  /** @param {number} limit */
  credit(limit) {
    this.#limit = limit;
    for (let bytes; this.#sentBytes < limit && (bytes = this.#waiting.get(this.#sent + 1)); ) {
      this.#waiting.delete(++this.#sent);
      this.#waitingBytes -= bytes.length;
      this.#sentBytes += bytes.length;
      this.#send(bytes);
    }
  }

  /**
   * @param {number} number
   * @param {Error} reason
   */
  rejected(number, reason) {
    this.#outcomes.get(number)?.reject(reason);
  }

  /** @param {number} last */
  handled(last) {
    while (this.#handled < Math.min(last, this.#sent)) {
      this.#outcomes.get(++this.#handled)?.resolve();
      this.#outcomes.delete(this.#handled);
    }
  }

  /** @param {Error} cause */
  disconnect(cause) {
    const unknown = new SpillwayError('unknown', 'the connection ended before the server answered: it may or may not have been published', { cause });
    const unsent = new SpillwayError('disconnected', 'not sent: the connection ended', { cause });
    for (const [number, { reject }] of this.#outcomes) reject(number <= this.#sent ? unknown : unsent);
    this.#outcomes.clear();
    this.#waiting.clear();
  }
}
