// The binary form of values and records.
import { malformed } from './errors.js';
import { columnsOf, Fields, WHOLE_VALUE } from './fields.js';
import { Decimal, Float, isExponent, Timestamp } from './values.js';
import { Reader, utf8, Writer } from './wire.js';

/** @typedef {import('./fields.js').Value} Value */
/** @typedef {Value | Date | undefined | readonly RecordInput[]} ValueInput undefined leaves the field out */
/** @typedef {Fields | Map<string, ValueInput> | {readonly [name: string]: ValueInput}} RecordInput */

const NULL = 0, FALSE = 1, TRUE = 2, INTEGER = 3, DECIMAL = 4, FLOAT = 5, STRING = 6, BYTES = 7, TIME = 8, LIST = 9;
/** Plus the number of decimal places. */
const SCALED = 0x20;
const MAX_PLACES = 31;
/** Plus the integer. */
const SMALL = 0x80;

const MAX_NAME = 255;
const MAX_NESTING = 8;
/** The years 0 to 9999. */
const MIN_SECONDS = -62167219200, MAX_SECONDS = 253402300799;

const floatBytes = new Uint8Array(8);
const floatView = new DataView(floatBytes.buffer);

/**
 * Reads a value into its place, and returns whether it is other than null.
 * @param {Reader} reader
 * @param {import('./fields.js').Columns} columns
 * @param {number} at
 * @param {number} depth
 */
export function readValue(reader, { values, scales }, at, depth) {
  const tag = reader.byte();
  const scaled = (tag & ~MAX_PLACES) === SCALED;
  scales[at] = scaled ? tag - SCALED : WHOLE_VALUE;
  if (scaled || tag === INTEGER) values[at] = reader.integer();
  else values[at] = tag >= SMALL ? tag - SMALL : readRareValue(reader, tag, values[at], depth);
  return tag !== NULL;
}

/**
 * The quick way through an update. It reads slots for as long as they are known, numbered below 64, and hold
 * a price or a size of up to four bytes, which is nearly all of a feed. It leaves any other unread.
 * @param {Reader} reader
 * @param {import('./fields.js').Columns} columns
 * @param {(number | undefined)[]} places by slot
 * @param {number[]} picked gets the place of each, from `count` on
 * @param {number} count
 * @returns {number} the new count
 */
export function readUsualSlots(reader, { values, scales }, places, picked, count) {
  const { bytes, end } = reader;
  let done = reader.at;
  while (done + 1 < end) {
    const key = bytes[done];
    const tag = bytes[done + 1];
    const place = key & 0x81 ? undefined : places[key >> 1];
    if (place === undefined) break;
    let at = done + 2;
    let value = tag - SMALL;
    if (tag < SMALL) {
      if (tag !== INTEGER && (tag & ~MAX_PLACES) !== SCALED) break;
      let zigzag = 0;
      let byte = 0x80;
      for (let shift = 0; byte >= 0x80 && shift < 28 && at < end; shift += 7) {
        byte = bytes[at++];
        zigzag |= (byte & 0x7f) << shift;
      }
      if (byte >= 0x80) break;
      value = (zigzag >> 1) ^ -(zigzag & 1);
    }
    values[place] = value;
    scales[place] = (tag & ~MAX_PLACES) === SCALED ? tag - SCALED : WHOLE_VALUE;
    picked[count++] = place;
    done = at;
  }
  reader.at = done;
  return count;
}

/**
 * @param {Reader} reader
 * @param {number} tag
 * @param {Value | undefined} previous what the field held, since text seldom changes
 * @param {number} depth
 * @returns {Value}
 */
function readRareValue(reader, tag, previous, depth) {
  switch (tag) {
    case STRING:
      return reader.text(previous);
    case NULL:
      return null;
    case FALSE:
    case TRUE:
      return tag === TRUE;
    case DECIMAL: {
      const exponent = (reader.byte() << 24) >> 24;
      return new Decimal(reader.integer(), exponent);
    }
    case FLOAT:
      floatBytes.set(reader.view(8));
      return new Float(floatView.getFloat64(0));
    case BYTES:
      return reader.view().slice();
    case TIME: {
      const time = new Timestamp(Number(reader.integer()), reader.number());
      if (!isTime(time)) throw malformed('a time is outside the years 0 to 9999');
      return time;
    }
    case LIST: {
      const records = [];
      for (const list = new Reader(reader.view()); list.more; ) {
        if (depth >= MAX_NESTING) throw malformed(`records nest deeper than ${MAX_NESTING}`);
        records.push(new Fields(readRecord(new Reader(list.view()), columnsOf(), depth + 1)));
      }
      return records;
    }
    default:
      throw malformed(`unknown type of value ${tag}`);
  }
}

/** @param {Timestamp} time */
function isTime({ seconds, nanoseconds }) {
  return Number.isInteger(seconds) && seconds >= MIN_SECONDS && seconds <= MAX_SECONDS
    && Number.isInteger(nanoseconds) && nanoseconds >= 0 && nanoseconds < 1e9;
}

/**
 * @param {Reader} reader
 * @param {string | undefined} likely
 */
export function readName(reader, likely) {
  const size = reader.number();
  if (size === 0 || size > MAX_NAME) throw malformed(`a field name must be 1 to ${MAX_NAME} bytes`);
  return reader.text(likely, size);
}

/**
 * Reads all that is left, over what the columns held.
 * @param {Reader} reader
 * @param {import('./fields.js').Columns} columns
 */
export function readRecord(reader, columns, depth = 1) {
  const { names } = columns;
  let size = 0;
  for (; reader.more; size++) {
    names[size] = readName(reader, names[size]);
    readValue(reader, columns, size, depth);
  }
  columns.size = size;
  columns.index = null;
  return columns;
}

/** @param {string} name */
export function encodeName(name) {
  const bytes = typeof name === 'string' ? utf8(name) : new Uint8Array();
  if (bytes.length === 0 || bytes.length > MAX_NAME) throw new TypeError(`a field name must be text of 1 to ${MAX_NAME} bytes`);
  return bytes;
}

/**
 * @param {Writer} writer
 * @param {RecordInput} record
 */
export function writeRecord(writer, record, depth = 1) {
  if (depth > MAX_NESTING) throw new RangeError(`records nest deeper than the limit of ${MAX_NESTING}`);
  const mapLike = record instanceof Fields || record instanceof Map;
  if (!mapLike && !isPlain(record)) throw new TypeError('a record must be a plain object, a Map or Fields');
  for (const [name, value] of mapLike ? record : Object.entries(record)) {
    if (value === undefined) continue;
    try {
      writeValue(writer.bytes(encodeName(name)), value, depth);
    } catch (error) {
      if (error instanceof Error) error.message = `field ${JSON.stringify(name)}: ${error.message}`;
      throw error;
    }
  }
  return writer;
}

/** @param {unknown} object */
function isPlain(object) {
  return Object.prototype.toString.call(object) === '[object Object]'
    && !(object instanceof Decimal || object instanceof Float || object instanceof Timestamp);
}

/**
 * @param {Writer} writer
 * @param {ValueInput} value
 * @returns {Writer}
 */
export function writeValue(writer, value, depth = 1) {
  if (value === null) return writer.byte(NULL);
  if (typeof value === 'boolean') return writer.byte(value ? TRUE : FALSE);
  if (typeof value === 'string') return writer.byte(STRING).text(value);
  if (typeof value === 'number' || typeof value === 'bigint') {
    return exact(value) >= 0 && value < SMALL ? writer.byte(SMALL + Number(value)) : writer.byte(INTEGER).integer(value);
  }
  if (value instanceof Decimal) {
    const { mantissa, exponent } = value;
    if (!isExponent(exponent)) throw new RangeError(`the exponent ${exponent} is not a whole number from -128 to 127`);
    const scaled = exponent <= 0 && exponent >= -MAX_PLACES;
    return (scaled ? writer.byte(SCALED - exponent) : writer.byte(DECIMAL).byte(exponent)).integer(exact(mantissa));
  }
  if (value instanceof Float) {
    floatView.setFloat64(0, value.value);
    return writer.byte(FLOAT).raw(floatBytes);
  }
  if (value instanceof Uint8Array) return writer.byte(BYTES).bytes(value);
  if (value instanceof Date) return writeValue(writer, Timestamp.fromDate(value));
  if (value instanceof Timestamp) {
    if (!isTime(value)) throw new RangeError('a time must be in the years 0 to 9999');
    return writer.byte(TIME).integer(value.seconds).number(value.nanoseconds);
  }
  if (!Array.isArray(value)) throw new TypeError('no type of field holds this value; a nested record goes in a list');
  const list = new Writer();
  for (const record of value) list.bytes(writeRecord(new Writer(), record, depth + 1).view());
  return writer.byte(LIST).bytes(list.view());
}

/** @param {number | bigint} integer */
function exact(integer) {
  if (typeof integer === 'bigint' || Number.isSafeInteger(integer)) return integer;
  throw new TypeError(`${integer} is not an exact integer; use Decimal.parse for a price, a bigint, or new Float`);
}
