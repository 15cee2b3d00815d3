// Kinds, causes and extensions, and the binary form of a message that is published.
import { writeRecord } from './record.js';
import { checkName } from './topics.js';
import { Timestamp } from './values.js';
import { Reader, utf8, Writer } from './wire.js';

export const EVENT = 1, IMAGE = 2, UPDATE = 3, DELETE = 4;
export const KIND_MASK = 0x07, OPAQUE = 0x08, STALE = 0x10;
const HAS_EXTENSIONS = 0x40;

const KINDS = /** @type {const} */ (['event', 'image', 'update', 'delete']);
const CAUSES = /** @type {const} */ ([
  'source-down', 'publisher-silent', 'publisher-ended', 'bus-loss', 'disconnected', 'overflow', 'over-limit', 'lagging',
  'link-loss', 'switched',
]);
const Tag = { LASTING: 1, EXPIRES: 2, HEADER: 3, REPLY_TO: 4, KEY: 5, USER: 6, POSSIBLE_DUPLICATE: 7, SOURCE: 9 };

/** @typedef {typeof KINDS[number]} Kind */
/** @typedef {typeof CAUSES[number] | `code-${number}`} Cause */

/**
 * The optional parts of a message.
 * @typedef {object} Extensions
 * @property {boolean} [lasting] this state stays good after its publisher has gone
 * @property {Date} [expires] after this a server withholds the event
 * @property {Record<string, string>} [headers]
 * @property {string} [replyTo] the topic for a reply
 * @property {string} [key] the same on each repeat of a message
 * @property {string} [user] who published it; only a server sets this
 * @property {boolean} [possibleDuplicate]
 * @property {string} [source] the name that its publisher shares with its hot standbys; no client can set this
 * @property {number} [priority] the publisher's among those
 */

/**
 * @typedef {object} Content
 * @property {Kind} [kind] by default an event
 * @property {import('./record.js').RecordInput} [fields]
 * @property {Uint8Array | string} [data] an opaque body, in place of fields
 * @property {Cause | null} [stale] why this state may be out of date
 */

/** @typedef {Content & Omit<Extensions, 'user' | 'source' | 'priority'>} Message */

/**
 * @param {Reader} reader
 * @returns {Cause}
 */
export function readCause(reader) {
  const number = reader.byte();
  return CAUSES[number - 1] ?? `code-${number}`;
}

/** @param {Uint8Array} bytes */
export function readExtensions(bytes) {
  /** @type {Extensions} */
  const extensions = {};
  /** @param {Reader} value */
  const rest = (value) => new TextDecoder('utf-8', { ignoreBOM: true }).decode(value.view(value.end - value.at));
  for (const reader = new Reader(bytes); reader.more; ) {
    const tag = reader.number();
    const value = new Reader(reader.view());
    if (tag === Tag.LASTING) extensions.lasting = true;
    else if (tag === Tag.POSSIBLE_DUPLICATE) extensions.possibleDuplicate = true;
    else if (tag === Tag.REPLY_TO) extensions.replyTo = rest(value);
    else if (tag === Tag.KEY) extensions.key = rest(value);
    else if (tag === Tag.USER) extensions.user = rest(value);
    else if (tag === Tag.SOURCE && value.more) Object.assign(extensions, { priority: value.byte(), source: rest(value) });
    else if (tag === Tag.EXPIRES && value.end === 8) {
      extensions.expires = Timestamp.fromNanoseconds(BigInt.asIntN(64, BigInt(`0x${value.id()}`)) * 1000n).toDate();
    } else if (tag === Tag.HEADER) {
      // No hop checks what is inside a header, so a bad one must not cost the connection.
      try {
        (extensions.headers ??= Object.create(null))[value.text()] = rest(value);
      } catch {
        continue;
      }
    }
  }
  return extensions;
}

/** @param {Message} message */
function encodeExtensions({ lasting, expires, headers = {}, replyTo, key, possibleDuplicate }) {
  const writer = new Writer();
  if (lasting) writer.number(Tag.LASTING).number(0);
  if (expires) writer.number(Tag.EXPIRES).number(8).u64(BigInt(expires.getTime()) * 1000n);
  for (const [name, value] of Object.entries(headers)) writer.number(Tag.HEADER).bytes(new Writer().text(name).raw(utf8(value)).view());
  if (replyTo !== undefined) {
    checkName('topic', replyTo);
    writer.number(Tag.REPLY_TO).text(replyTo);
  }
  if (key !== undefined) writer.number(Tag.KEY).text(key);
  if (possibleDuplicate) writer.number(Tag.POSSIBLE_DUPLICATE).number(0);
  return writer.view();
}

const MESSAGE_KEYS = ['kind', 'fields', 'data', 'stale', 'lasting', 'expires', 'headers', 'replyTo', 'key', 'possibleDuplicate'];

/**
 * Throws for a key that is not known, which would otherwise be dropped in silence.
 * @param {string} what
 * @param {object} object
 * @param {string[]} known
 */
export function checkKeys(what, object, known) {
  const unknown = Object.keys(object).find((key) => !known.includes(key));
  if (unknown !== undefined) throw new TypeError(`${what} has no ${JSON.stringify(unknown)}; it may have ${known.join(', ')}`);
}

/** @param {Message} message */
function faultOf({ kind = 'event', fields, data, stale }) {
  if (!KINDS.includes(kind)) return `the kind must be one of ${KINDS.join(', ')}`;
  if (data !== undefined && typeof data !== 'string' && !(data instanceof Uint8Array)) return 'data must be a string or a Uint8Array';
  if (data !== undefined && fields) return 'a message has fields or data, not both';
  if (kind === 'update' && data !== undefined) return 'an update needs fields; opaque state is always a whole image';
  if (kind === 'delete' && (fields || data !== undefined)) return 'a delete has no body';
  if (stale && kind === 'event') return 'an event cannot be stale; only state can';
  return stale && !CAUSES.some((cause) => cause === stale) ? `the cause must be one of ${CAUSES.join(', ')}` : '';
}

/**
 * @param {string} topic
 * @param {Message} message
 * @param {number} sequence
 */
export function encodeEnvelope(topic, message, sequence) {
  checkName('topic', topic);
  checkKeys('a message', message, MESSAGE_KEYS);
  const fault = faultOf(message);
  if (fault) throw new TypeError(fault);
  const { kind = 'event', fields = {}, data, stale } = message;
  const extensions = encodeExtensions(message);
  const flags = (KINDS.indexOf(kind) + 1) | (data === undefined ? 0 : OPAQUE) | (stale ? STALE : 0) | (extensions.length ? HAS_EXTENSIONS : 0);
  const originAndTime = new Uint8Array(16); // the server sets them
  const writer = new Writer().byte(flags).text(topic).raw(originAndTime).number(sequence);
  if (stale) writer.byte(CAUSES.findIndex((cause) => cause === stale) + 1);
  if (extensions.length) writer.bytes(extensions);
  return data === undefined ? writeRecord(writer, fields) : writer.raw(typeof data === 'string' ? utf8(data) : data);
}
