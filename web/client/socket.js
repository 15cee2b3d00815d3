import { SpillwayError } from './errors.js';
import { Writer } from './wire.js';

/**
 * What is used of a WebSocket. Browsers' own, Node's own and that of the package `ws` all fit.
 * @typedef {{
 *   binaryType: string,
 *   send(data: Uint8Array<ArrayBuffer>): void,
 *   close(): void,
 *   terminate?(): void,
 *   addEventListener(type: 'open' | 'message' | 'error' | 'close', listener: (event: any) => void): void,
 * }} WebSocketLike
 */
/** @typedef {new (url: string, protocol: string, options?: any) => WebSocketLike} WebSocketClass */

/** A frame may span messages, so none need be large. */
const MAX_MESSAGE = 64 << 10;

/** A WebSocket as a stream of bytes. What is sent in one task leaves together. */
export class Socket {
  #socket;
  /** @type {Writer | null} */
  #output = null;
  #open = false;
  #closed = false;

  /**
   * @param {string} url
   * @param {{WebSocket: WebSocketClass, socketOptions?: object}} options
   * @param {{open: () => void, bytes: (bytes: Uint8Array) => void, end: (error: SpillwayError) => void}} on
   */
  constructor(url, { WebSocket, socketOptions }, on) {
    const socket = (this.#socket = new WebSocket(url, 'spillway', socketOptions));
    socket.binaryType = 'arraybuffer';
    socket.addEventListener('open', () => {
      this.#open = true;
      on.open();
    });
    socket.addEventListener('message', ({ data }) => {
      if (this.#closed) return;
      if (typeof data === 'string') on.end(new SpillwayError('malformed', `what answers at ${url} does not speak the stream protocol`));
      else on.bytes(new Uint8Array(data));
    });
    /** @param {{message?: string, reason?: string, error?: unknown}} event */
    const end = ({ message, reason, error: cause }) => {
      const what = this.#open ? `the connection to ${url} broke` : `cannot connect to ${url}`;
      const detail = message || reason;
      on.end(new SpillwayError('disconnected', detail ? `${what}: ${detail}` : what, { cause }));
    };
    socket.addEventListener('error', end);
    socket.addEventListener('close', end);
  }

  /** @param {Uint8Array} bytes */
  send(bytes) {
    if (!this.#output) queueMicrotask(() => this.flush());
    (this.#output ??= new Writer()).raw(bytes);
  }

  flush() {
    const bytes = this.#output?.view();
    this.#output = null;
    if (!bytes || this.#closed || !this.#open) return;
    for (let at = 0; at < bytes.length; at += MAX_MESSAGE) this.#socket.send(bytes.subarray(at, at + MAX_MESSAGE));
  }

  /** @param {boolean} gently false if the other side may never answer, which must not keep a process alive */
  close(gently) {
    this.flush();
    this.#closed = true;
    if (!gently && this.#socket.terminate) this.#socket.terminate();
    else this.#socket.close();
  }
}
