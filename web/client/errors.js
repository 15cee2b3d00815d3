/** @satisfies {Record<number, string>} */
const SERVER_CODES = /** @type {const} */ ({
  1: 'stopping', 2: 'silent', 3: 'try-later', 4: 'server-fault', 5: 'log-in', 6: 'move', 7: 'unknown',
  100: 'malformed', 101: 'version', 102: 'invalid', 103: 'limit', 104: 'not-entitled',
});
const FIRST_FINAL_CODE = 100;

/**
 * @typedef {typeof SERVER_CODES[keyof typeof SERVER_CODES] | `code-${number}`
 *   | 'disconnected' | 'busy' | 'timeout' | 'closed'} ErrorCode
 */

/** Why a connection, a subscription, a publish or a request failed. */
export class SpillwayError extends Error {
  /**
   * @param {ErrorCode} code
   * @param {string} message
   * @param {{final?: boolean, cause?: unknown}} [details]
   */
  constructor(code, message, { final = false, ...options } = {}) {
    super(message, options);
    this.name = 'SpillwayError';
    this.code = code;
    /** The server has said that trying again cannot help. */
    this.final = final;
  }
}

/**
 * Reads a server's code and text.
 * @param {import('./wire.js').Reader} reader
 */
export function readReason(reader) {
  const number = reader.number();
  const code = SERVER_CODES[/** @type {keyof typeof SERVER_CODES} */ (number)] ?? `code-${number}`;
  return new SpillwayError(code, reader.text(), { final: number >= FIRST_FINAL_CODE });
}

/** @param {string} why */
export const malformed = (why) => new SpillwayError('malformed', why);

/**
 * Makes a fault of the application's an uncaught exception, without breaking off the client's own work.
 * @param {unknown} error
 */
export function throwLater(error) {
  queueMicrotask(() => {
    throw error;
  });
}
