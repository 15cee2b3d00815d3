import { Decimal, Float, unescapeSegment } from '../client/index.js';

/** @typedef {import('../client/index.js').Value} Value */
/** @typedef {{fields: import('../client/index.js').Fields, data: Uint8Array | null}} Body */

const MAX_TEXT = 200;
const SUMMARY_FIELDS = 12;

/** @param {string} text */
const clip = (text) => (text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT)}…` : text);

/**
 * Numbers keep every digit.
 * @param {Value | undefined} value
 * @returns {string}
 */
export function formatValue(value) {
  if (value === undefined || value === null) return '';
  if (Decimal.from(value)) return String(value).replace(/\d{4,}(?=\.|$)(?<!\.\d*)/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ','));
  if (value instanceof Uint8Array) return formatBytes(value);
  if (Array.isArray(value)) return clip(value.slice(0, SUMMARY_FIELDS).map((fields) => `{${summarise({ fields, data: null })}}`).join(' ')) || '[]';
  return clip(String(value));
}

/** @param {Uint8Array} bytes */
function formatBytes(bytes) {
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(bytes.subarray(0, 4 * MAX_TEXT), { stream: bytes.length > 4 * MAX_TEXT });
    if (/^[\P{Cc}\t\r\n]+$/u.test(text)) return clip(text);
  } catch {
    // It is not text.
  }
  return `${formatValue(bytes.length)} bytes`;
}

/**
 * One line for a body of any shape.
 * @param {Body} body
 */
export function summarise({ fields, data }) {
  if (data) return formatBytes(data);
  const shown = Math.min(fields.size, SUMMARY_FIELDS);
  return clip(Array.from({ length: shown }, (_, at) => `${fields.nameAt(at)} ${formatValue(fields.valueAt(at))}`).join(' · '));
}

/**
 * For charts and colours only: what is written out never passes through this.
 * @param {Value | undefined} value
 */
export function toNumber(value) {
  const number = value instanceof Float ? value.value : Decimal.from(value)?.toNumber();
  return Number.isFinite(number) ? number : undefined;
}

/** @param {number | undefined} ratio */
export function formatChange(ratio) {
  if (ratio === undefined) return '';
  const percent = Math.abs(ratio * 100).toFixed(2);
  return `${ratio === 0 ? '' : ratio < 0 ? '−' : '+'}${percent}%`;
}

/** @param {number | undefined} change */
export const directionOf = (change) => (!change ? '' : change > 0 ? 'up' : 'down');

/** @param {string} segment */
export function readable(segment) {
  try {
    return unescapeSegment(segment) || segment;
  } catch {
    return segment;
  }
}

const clock = new Intl.DateTimeFormat('en-GB', { hour: '2-digit', minute: '2-digit', second: '2-digit', fractionalSecondDigits: 3 });

/** @param {Date} date */
export const formatTime = (date) => clock.format(date);
