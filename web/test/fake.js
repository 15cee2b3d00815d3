// A WebSocket whose other end is the test.
import { connect } from '../client/index.js';
import { Type } from '../client/protocol.js';
import { Reader } from '../client/wire.js';
import { join, welcome } from './frames.js';
import { Log } from './log.js';
import { settle } from './wait.js';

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

/**
 * Stops the clocks, and returns a function that moves them.
 * @param {import('node:test').TestContext} t
 */
export function virtualTime(t) {
  const real = performance.now;
  let now = 0;
  t.mock.timers.enable({ apis: ['setTimeout', 'setInterval'] });
  performance.now = () => now;
  t.after(() => void (performance.now = real));
  /** @param {number} milliseconds */
  return async (milliseconds, step = 50) => {
    for (const end = now + milliseconds; now < end; await settle()) {
      now += step;
      t.mock.timers.tick(step);
    }
  };
}

/**
 * A client in virtual time, with one subscription to md.* on a fake server.
 * @param {import('node:test').TestContext} t
 * @param {import('../client/index.js').SubscribeOptions} [terms]
 */
export async function scripted(t, terms) {
  const advance = virtualTime(t);
  /** @type {Uint8Array[]} */
  let greeting = [welcome()];
  const { client, sockets } = await connectFake({}, (each) => {
    each.open();
    for (const piece of greeting) each.receive(piece);
  });
  t.after(() => client.close());
  const log = new Log();
  const subscription = client.subscribe('md.*', log.handler, terms);
  const socket = () => sockets[sockets.length - 1];
  await settle();
  return {
    client, socket, log, subscription, advance,
    /**
     * Returns how long that took.
     * @param {{pieces?: Uint8Array[]}} [answer] what servers say from now on
     */
    async breakAndReturn({ pieces = [welcome()] } = {}) {
      const [broken, began] = [socket(), performance.now()];
      greeting = pieces;
      broken.break();
      while (socket() === broken) await advance(250, 250);
      return performance.now() - began;
    },
    resumption() {
      const [reader] = socket().frames(Type.SUBSCRIBE);
      const [, flags] = [reader.number(), reader.number(), reader.number(), reader.list(), reader.list()];
      return { flags, place: [Number(reader.id()), reader.number(), reader.number()], lookBack: reader.number() / 1000 };
    },
  };
}
