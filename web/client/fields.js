import { Decimal } from './values.js';

/**
 * An integer is a number, or a bigint where a number would not be exact.
 * @typedef {null | boolean | number | bigint | string | Uint8Array | Fields[]
 *   | Decimal | import('./values.js').Float | import('./values.js').Timestamp} Value
 */

export const WHOLE_VALUE = -1;

/** Up to this many names, a search is quicker than keeping an index. */
const FEW_FIELDS = 12;

/**
 * What the decoder writes and Fields shows. The arrays are reused, so they may be longer than `size`.
 * @typedef {object} Columns
 * @property {string[]} names
 * @property {Value[]} values
 * @property {number[]} scales where not WHOLE_VALUE, the value is a mantissa with this many decimal places.
 *   A long-lived record that pointed to a new object for each price would keep the collector busy.
 * @property {number} size
 * @property {number[] | null} picked the places that count, where those are not the first `size`
 * @property {Map<string, number> | null} index made on demand, and dropped by whoever changes the names
 */

/**
 * The placeholders give all columns one kind of array in V8, which keeps the decoder's code simple.
 * @param {string[]} names
 * @param {Value[]} values
 * @returns {Columns}
 */
export const columnsOf = (names = [''], values = [null], size = 0) =>
  ({ names, values, scales: values.map(() => WHOLE_VALUE), size, picked: null, index: null });

/** A record: named values, in order. It reads like a Map. */
export class Fields {
  #columns;

  constructor(columns = columnsOf()) {
    this.#columns = columns;
  }

  get size() {
    return this.#columns.size;
  }

  /** @param {number} at from 0 to below `size` */
  nameAt(at) {
    const { names, picked } = this.#columns;
    return names[picked === null ? at : picked[at]];
  }

  /**
   * @param {number} at from 0 to below `size`
   * @returns {Value}
   */
  valueAt(at) {
    const { values, scales, picked } = this.#columns;
    const place = picked === null ? at : picked[at];
    const scale = scales[place];
    return scale >= 0 ? new Decimal(/** @type {number | bigint} */ (values[place]), 0 - scale) : values[place];
  }

  /**
   * @param {string} name
   * @returns {Value | undefined}
   */
  get(name) {
    if (this.size <= FEW_FIELDS) {
      for (let at = 0; at < this.size; at++) if (this.nameAt(at) === name) return this.valueAt(at);
      return undefined;
    }
    const at = (this.#columns.index ??= new Map(this.keys().map((each, place) => [each, place]))).get(name);
    return at === undefined ? undefined : this.valueAt(at);
  }

  /** @param {string} name */
  has(name) {
    return this.get(name) !== undefined;
  }

  keys() {
    const names = [];
    for (let at = 0; at < this.size; at++) names.push(this.nameAt(at));
    return names;
  }

  values() {
    const values = [];
    for (let at = 0; at < this.size; at++) values.push(this.valueAt(at));
    return values;
  }

  /** @param {(value: Value, name: string) => void} visit */
  forEach(visit) {
    for (let at = 0; at < this.size; at++) visit(this.valueAt(at), this.nameAt(at));
  }

  /** @returns {IterableIterator<[string, Value]>} */
  *[Symbol.iterator]() {
    for (let at = 0; at < this.size; at++) yield [this.nameAt(at), this.valueAt(at)];
  }

  /**
   * A copy that later messages do not change.
   * @returns {Fields}
   */
  clone() {
    return new Fields(columnsOf(this.keys(), this.values(), this.size));
  }

  /** @returns {Record<string, Value>} */
  toObject() {
    return Object.fromEntries(this);
  }

  /** Decimals, times and the integers that a number cannot hold become strings. */
  toJSON() {
    return Object.fromEntries([...this].map(([name, value]) => [name, typeof value === 'bigint' ? String(value) : value]));
  }

  /** What Node's console shows. */
  [Symbol.for('nodejs.util.inspect.custom')]() {
    return this.toObject();
  }
}
