import { malformed } from './errors.js';
import { columnsOf, Fields } from './fields.js';
import { readName, readUsualSlots, readValue } from './record.js';

/** @typedef {import('./wire.js').Reader} Reader */

/** Beyond any record that fits a frame. */
const MAX_KEY = 1 << 23;

/** @type {string[]} those of the last image. Most topics of a feed have the same, and then share the strings. */
const lastNames = [];
const MAX_SHARED_NAMES = 1024;

/** A view of the fields that the last update touched. It is quicker than a copy. */
export class Changes {
  /** @type {number[]} */
  picked = [];
  columns = Object.assign(columnsOf(), { picked: this.picked });
  fields = new Fields(this.columns);
}

/** A topic's record, with the numbers by which the server names its fields. */
export class Slots {
  #columns = columnsOf();
  fields = new Fields(this.#columns);
  /** @type {number[]} by field, its slot */
  #slots = [];
  /** @type {(number | undefined)[]} by slot, the place of its field */
  #places = [];

  /**
   * Reads an image, and returns whether it has the names that were held.
   * @param {Reader} reader
   */
  replace(reader) {
    const { names, size: held } = this.#columns;
    const slots = this.#slots;
    let size = 0;
    let sameNames = true;
    this.#places = [];
    for (; reader.more; size++) {
      const key = reader.number();
      if (key >= MAX_KEY || !(key & 1) || this.#places[key >> 1] !== undefined) throw malformed('an image must name each slot, once');
      const name = readName(reader, names[size] || lastNames[size]);
      if (size < MAX_SHARED_NAMES) lastNames[size] = name;
      sameNames &&= name === names[size];
      names[size] = name;
      if (!readValue(reader, this.#columns, size, 1)) throw malformed('an image has a null field');
      slots[size] = key >> 1;
      this.#places[key >> 1] = size;
    }
    this.#resize(size);
    return sameNames && size === held;
  }

  /**
   * Reads an update, and returns the fields that it touches.
   * @param {Reader} reader
   * @param {Changes} changes
   */
  update(reader, changes) {
    const held = this.#columns;
    const { columns, picked } = changes;
    const places = this.#places;
    let count = 0;
    let removed = false;
    for (;;) {
      count = readUsualSlots(reader, held, places, picked, count);
      if (!reader.more) break;
      const key = reader.number();
      if (key >= MAX_KEY) throw malformed('a slot is out of range');
      const at = key & 1 ? this.#name(key >> 1, reader) : places[key >> 1];
      if (at === undefined) throw malformed('a slot has no name yet');
      picked[count++] = at;
      if (!readValue(reader, held, at, 1)) removed = true;
    }
    columns.names = held.names;
    columns.values = held.values;
    columns.scales = held.scales;
    columns.size = count;
    columns.index = null;
    if (!removed) return changes.fields;
    const changed = changes.fields.clone();
    this.#compact();
    return changed;
  }

  /**
   * @param {number} slot
   * @param {Reader} reader
   */
  #name(slot, reader) {
    const { names, size } = this.#columns;
    const at = (this.#places[slot] ??= size);
    this.#slots[at] = slot;
    names[at] = readName(reader, names[at]);
    this.#resize(Math.max(size, at + 1));
    return at;
  }

  /** @param {number} size */
  #resize(size) {
    this.#columns.size = size;
    this.#columns.index = null;
  }

  #compact() {
    const { names, values, scales, size } = this.#columns;
    let kept = 0;
    for (let at = 0; at < size; at++) {
      const slot = this.#slots[at];
      this.#places[slot] = undefined;
      if (values[at] === null) continue;
      names[kept] = names[at];
      values[kept] = values[at];
      scales[kept] = scales[at];
      this.#slots[kept] = slot;
      this.#places[slot] = kept++;
    }
    this.#resize(kept);
  }
}
