import { malformed } from './errors.js';
import { Fields } from './fields.js';
import { readName, readValue } from './record.js';

/** @typedef {import('./wire.js').Reader} Reader */

/** Beyond any record that fits a frame. */
const MAX_KEY = 1 << 23;

/** A topic's record, with the numbers by which the server names its fields. */
export class Slots {
  fields = new Fields();
  /** @type {number[]} by field, its slot */
  #slots = [];
  /** @type {(number | undefined)[]} by slot, the place of its field */
  #places = [];

  /**
   * Reads an image, and returns whether it has the names that were held.
   * @param {Reader} reader
   */
  replace(reader) {
    const { names, values, size: held } = this.fields;
    const slots = this.#slots;
    let size = 0;
    let sameNames = true;
    for (let at = 0; at < held; at++) this.#places[slots[at]] = undefined;
    for (; reader.more; size++) {
      const key = reader.number();
      if (key >= MAX_KEY || !(key & 1) || this.#places[key >> 1] !== undefined) throw malformed('an image must name each slot, once');
      const name = readName(reader, names[size]);
      sameNames &&= name === names[size];
      names[size] = name;
      values[size] = readValue(reader, values[size], 1);
      if (values[size] === null) throw malformed('an image has a null field');
      slots[size] = key >> 1;
      this.#places[key >> 1] = size;
    }
    this.fields.reshape(size);
    return sameNames && size === held;
  }

  /**
   * Reads an update.
   * @param {Reader} reader
   * @param {Fields} changed gets the fields that it touches
   */
  update(reader, changed) {
    const { names, values } = this.fields;
    const { names: changedNames, values: changedValues } = changed;
    const places = this.#places;
    let count = 0;
    let removed = false;
    for (; reader.at < reader.end; count++) {
      const key = reader.number();
      if (key >= MAX_KEY) throw malformed('a slot is out of range');
      const at = key & 1 ? this.#name(key >> 1, reader) : places[key >> 1];
      if (at === undefined) throw malformed('a slot has no name yet');
      const value = readValue(reader, values[at], 1);
      changedNames[count] = names[at];
      changedValues[count] = values[at] = value;
      if (value === null) removed = true;
    }
    changed.reshape(count);
    if (removed) this.#compact();
  }

  /**
   * @param {number} slot
   * @param {Reader} reader
   */
  #name(slot, reader) {
    const { fields } = this;
    const at = (this.#places[slot] ??= fields.size);
    this.#slots[at] = slot;
    fields.names[at] = readName(reader, fields.names[at]);
    fields.reshape(Math.max(fields.size, at + 1));
    return at;
  }

  #compact() {
    const { names, values, size } = this.fields;
    let kept = 0;
    for (let at = 0; at < size; at++) {
      const slot = this.#slots[at];
      this.#places[slot] = undefined;
      if (values[at] === null) continue;
      names[kept] = names[at];
      values[kept] = values[at];
      this.#slots[kept] = slot;
      this.#places[slot] = kept++;
    }
    this.fields.reshape(kept);
  }
}
