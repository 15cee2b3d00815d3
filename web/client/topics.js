import { utf8 } from './wire.js';

const MAX_TOPIC = 255;
/** First segments that no wildcard matches. */
const RESERVED = ['_sys', '_inbox'];
const UNPRINTABLE = /[^\p{L}\p{M}\p{N}\p{P}\p{S}]/u;
const ESCAPED = new RegExp(`[./*>%\ufffd]|${UNPRINTABLE.source}`, 'gu');

/**
 * Turns any text into one segment of a topic: BRK.B becomes BRK%2EB.
 * @param {string} text
 */
export function escapeSegment(text) {
  /** @param {number} byte */
  const percent = (byte) => `%${byte.toString(16).toUpperCase().padStart(2, '0')}`;
  return text.replace(ESCAPED, (character) => Array.from(utf8(character), percent).join('')) || '%';
}

/**
 * Reverses escapeSegment. It throws a URIError for what that could not have made.
 * @param {string} segment
 */
export function unescapeSegment(segment) {
  return segment === '%' ? '' : decodeURIComponent(segment);
}

/**
 * Throws an error that says why the name is not valid.
 * @param {'topic' | 'pattern'} what
 * @param {string} name
 */
export function checkName(what, name) {
  if (typeof name !== 'string') throw new TypeError(`a ${what} must be a string`);
  const fault = faultOf(name, what === 'pattern');
  if (fault) throw new TypeError(`${what} ${JSON.stringify(name.slice(0, MAX_TOPIC))} ${fault}`);
}

/** @param {unknown} name */
export const isTopic = (name) => typeof name === 'string' && faultOf(name, false) === '';

/**
 * @param {string} name
 * @param {boolean} wildcards
 */
function faultOf(name, wildcards) {
  if (/\p{Surrogate}/u.test(name)) return 'is not Unicode text';
  if (utf8(name).length > MAX_TOPIC) return `is over the limit of ${MAX_TOPIC} bytes`;
  const [character] = UNPRINTABLE.exec(name) ?? [];
  if (character) return `has the character ${JSON.stringify(character)}; write it as ${escapeSegment(character)}`;
  const segments = name.split('.');
  if (segments.includes('')) return 'has an empty segment';
  if (!wildcards) return /[*>]/.test(name) ? 'has a wildcard, which only a pattern may have' : '';
  const misplaced = segments.some((segment, at) => /[*>]/.test(segment) && segment !== '*' && (segment !== '>' || at < segments.length - 1));
  return misplaced ? 'has a misplaced wildcard: * stands for one whole segment, and > only for the last ones' : '';
}

/**
 * Whether some topic matches both patterns. A topic is a pattern too.
 * @param {string} first
 * @param {string} second
 */
export function overlap(first, second) {
  const [a, b] = [first.split('.'), second.split('.')];
  if (a[0] !== b[0] && (RESERVED.includes(a[0]) || RESERVED.includes(b[0]))) return false;
  for (let at = 0; at < Math.min(a.length, b.length); at++) {
    if (a[at] === '>' || b[at] === '>') return true;
    if (a[at] !== b[at] && a[at] !== '*' && b[at] !== '*') return false;
  }
  return a.length === b.length;
}
