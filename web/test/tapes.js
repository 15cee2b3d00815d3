import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { Decimal } from '../client/index.js';

/** @param {string} name */
export const tapePath = (name) => resolve(process.env.SPILLWAY_TAPES ?? resolve(import.meta.dirname, '../../../shared/data/tape'), name);

/** @param {string} name */
export const tapeLines = (name) => readFileSync(tapePath(name), 'utf8').trimEnd().split('\n');

/** @typedef {{topic: string, kind: string, time?: string, fields: Record<string, string | number | Decimal | null>}} Line */

/**
 * Reads a flat JSON line without passing its decimals through a float.
 * @param {string} line
 * @returns {Line}
 */
export function parseLine(line) {
  return JSON.parse(line.replace(/":(-?\d+\.\d+)/g, '":{"decimal":"$1"}'), (_, value) => (value?.decimal ? Decimal.parse(value.decimal) : value));
}
