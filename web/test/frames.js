// A server's frames, built from the protocol's description.
import { frame, Type } from '../client/protocol.js';
import { writeRecord, writeValue } from '../client/record.js';
import { Writer } from '../client/wire.js';

/** @typedef {import('../client/record.js').ValueInput} ValueInput */

/** @param {...number} values */
export const numbers = (...values) => values.reduce((writer, value) => writer.number(value), new Writer());

/** @param {Uint8Array[]} frames */
export const join = (frames) => frames.reduce((writer, bytes) => writer.raw(bytes), new Writer()).view().slice();

export const welcome = ({ credit = 1 << 16, heartbeat = 1e6, life = 0 } = {}) =>
  frame(Type.WELCOME, numbers(1, credit, heartbeat, 1 << 22, 1 << 20).text('ann').text('_inbox.7').number(life));

/** @type {(code: number, text: string) => Uint8Array} */
export const goodbye = (code, text) => frame(Type.GOODBYE, numbers(code).text(text));

/** @type {(id: number, how?: {incomplete?: boolean, epoch?: bigint, events?: number}) => Uint8Array} */
export const snapshotEnd = (id, { incomplete = false, epoch = 9n, events = 0 } = {}) =>
  frame(Type.SNAPSHOT_END, numbers(id, Number(incomplete)).u64(epoch).number(events));

/** @type {(token: number, epoch?: bigint, state?: number, events?: number) => Uint8Array} */
export const checkpoint = (token, epoch = 9n, state = 0, events = 0) => frame(Type.CHECKPOINT, numbers(token).u64(epoch).number(state).number(events));

/** @typedef {{origin?: bigint, time?: bigint, cause?: number}} Header */

/** The frames of one channel. */
export class Channel {
  /** @type {Map<string, number>} */
  #slots = new Map();
  #nextSlot = 0;

  /** @param {number} number */
  constructor(number) {
    this.number = number;
  }

  /** @type {(id: number, topic: string) => Uint8Array} */
  open = (id, topic) => frame(Type.OPEN, numbers(id).text(topic), this.number);

  /** @type {(seq: number, origin?: bigint) => Uint8Array} */
  same = (seq, origin = 7n) => frame(Type.SAME, new Writer().u64(origin).number(seq), this.number);

  /** @type {(seq: number, fields: Record<string, ValueInput>, header?: Header) => Uint8Array} */
  event = (seq, fields, header) => this.#message(1, seq, writeRecord(new Writer(), fields), header);

  /** @type {(seq: number, fields: Record<string, ValueInput>, header?: Header) => Uint8Array} */
  image = (seq, fields, header) => {
    this.#slots.clear();
    this.#nextSlot = 0;
    return this.#message(2, seq, this.#run(fields), header);
  };

  /** @type {(seq: number, fields: Record<string, ValueInput>, header?: Header) => Uint8Array} */
  update = (seq, fields, header) => this.#message(3, seq, this.#run(fields), header);

  /** @type {(seq: number) => Uint8Array} */
  delete = (seq) => this.#message(4, seq, new Writer());

  /** @param {Record<string, ValueInput>} fields */
  #run(fields) {
    const body = new Writer();
    for (const [name, value] of Object.entries(fields)) {
      const slot = this.#slots.get(name);
      if (slot === undefined) body.number(2 * this.#nextSlot + 1).text(name);
      else body.number(2 * slot);
      if (value === null) this.#slots.delete(name);
      else this.#slots.set(name, slot ?? this.#nextSlot);
      if (slot === undefined) this.#nextSlot++;
      writeValue(body, value);
    }
    return body;
  }

  /**
   * @param {number} kind
   * @param {number} seq
   * @param {Writer} body
   * @param {Header} header
   */
  #message(kind, seq, body, { origin = 7n, time = 1n, cause = 0 } = {}) {
    const payload = kind === 3 ? new Writer() : new Writer().u64(origin);
    payload.u64(time).number(seq);
    if (cause) payload.byte(cause);
    return frame(0x40 | kind | (cause ? 0x10 : 0), payload.raw(body.view()), this.number);
  }
}
