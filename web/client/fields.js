/**
 * An integer is a number, or a bigint where a number would not be exact.
 * @typedef {null | boolean | number | bigint | string | Uint8Array | Fields[]
 *   | import('./values.js').Decimal | import('./values.js').Float | import('./values.js').Timestamp} Value
 */

/** Up to this many names, a search is quicker than keeping an index. */
const FEW_FIELDS = 12;

/** A record: named values, in order. It reads like a Map. */
export class Fields {
  /** @type {Map<string, number> | null} */
  #index = null;

  /**
   * The arrays are reused, so only their first `size` places count.
   * @param {string[]} names
   * @param {Value[]} values
   */
  constructor(names = [], values = []) {
    this.names = names;
    this.values = values;
    this.size = names.length;
  }

  /**
   * @param {string} name
   * @returns {Value | undefined}
   */
  get(name) {
    if (this.size <= FEW_FIELDS) {
      for (let at = 0; at < this.size; at++) if (this.names[at] === name) return this.values[at];
      return undefined;
    }
    this.#index ??= new Map(this.keys().map((each, at) => [each, at]));
    const at = this.#index.get(name);
    return at === undefined ? undefined : this.values[at];
  }

  /** @param {string} name */
  has(name) {
    return this.get(name) !== undefined;
  }

  keys() {
    return this.names.slice(0, this.size);
  }

  /** @param {(value: Value, name: string) => void} visit */
  forEach(visit) {
    for (let at = 0; at < this.size; at++) visit(this.values[at], this.names[at]);
  }

  /** @returns {IterableIterator<[string, Value]>} */
  *[Symbol.iterator]() {
    for (let at = 0; at < this.size; at++) yield [this.names[at], this.values[at]];
  }

  /** A copy that later messages do not change. */
  clone() {
    return new Fields(this.keys(), this.values.slice(0, this.size));
  }

  /** @returns {Record<string, Value>} */
  toObject() {
    return Object.fromEntries(this);
  }

  /** Decimals, times and the integers that a number cannot hold become strings. */
  toJSON() {
    return Object.fromEntries([...this].map(([name, value]) => [name, typeof value === 'bigint' ? String(value) : value]));
  }

  /**
   * For the decoder, which calls it when it has written other names.
   * @param {number} size
   */
  reshape(size) {
    this.size = size;
    this.#index = null;
  }
}
