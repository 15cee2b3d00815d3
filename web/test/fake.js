// A WebSocket whose other end is the test.
import { connect } from '../client/index.js';
import { Type } from '../client/protocol.js';
import { Reader } from '../client/wire.js';
import { join, welcome } from './frames.js';

export class FakeSocket {
  binaryType = '';
  closed = false;
  /** @type {{type: number, payload: Uint8Array}[]} what the client has sent */
  sent = [];
  /** @type {Record<string, (event: unknown) => void>} */
  #listeners = {};
  /** @type {Uint8Array} */
  #unread = new Uint8Array();

  /**
   * @param {string} url
   * @param {string} _protocol
   * @param {{accept: (socket: FakeSocket) => void}} network
   */
  constructor(url, _protocol, network) {
    this.url = url;
    queueMicrotask(() => network.accept(this));
  }

  /** @type {(type: string, listener: (event: unknown) => void) => void} */
  addEventListener = (type, listener) => {
    this.#listeners[type] = listener;
  };

  /** @param {Uint8Array} bytes */
  send(bytes) {
    const reader = new Reader((this.#unread = join([this.#unread, bytes])));
    while (reader.more) {
      reader.number();
      const size = reader.number();
      if (size > reader.end - reader.at) return;
      this.sent.push({ type: reader.byte(), payload: reader.view(size - 1) });
      this.#unread = reader.bytes.subarray(reader.at);
    }
  }

  close() {
    this.closed = true;
  }

  /** @param {Uint8Array[]} frames */
  open(...frames) {
    this.#listeners.open({});
    this.receive(...frames);
  }

  /** @param {Uint8Array[]} frames */
  receive(...frames) {
    this.message(join(frames).buffer);
  }

  /** @param {unknown} data */
  message(data) {
    this.#listeners.message({ data });
  }

  break() {
    this.#listeners.close({});
  }

  /** @param {number} type */
  frames(type) {
    return this.sent.filter((each) => each.type === type).map(({ payload }) => new Reader(payload));
  }

  /**
   * The first number of the last frame of a type.
   * @param {number} type
   */
  last(type) {
    return this.frames(type).at(-1)?.number();
  }

  get credit() {
    return this.last(Type.CREDIT) ?? 64 << 10;
  }
}

/**
 * Connects a client to fake servers, which by default welcome it.
 * @param {import('../client/index.js').Options} [options]
 * @param {(socket: FakeSocket, count: number) => void} [answer]
 */
export async function connectFake(options = {}, answer = (socket) => socket.open(welcome()), servers = ['ws://localhost:1']) {
  /** @type {FakeSocket[]} */
  const sockets = [];
  const socketOptions = { accept: (/** @type {FakeSocket} */ socket) => answer(socket, sockets.push(socket)) };
  const client = await connect(servers, { ...options, WebSocket: FakeSocket, socketOptions });
  return { client, sockets };
}
