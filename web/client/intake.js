import { isData, Type } from './protocol.js';
import { Reader } from './wire.js';

/** Milliseconds of work after which the page gets a turn to paint, and the socket to be read. */
const SLICE = 8;
/** The most frames between two looks at the clock, which costs as much as a small frame does. */
const MAX_STRIDE = 32;

/**
 * Runs a function in a task of its own. A timer would not do: a hidden page's are throttled.
 * @param {() => void} task
 */
function soon(task) {
  const { setImmediate } = /** @type {{setImmediate?: (task: () => void) => unknown}} */ (globalThis);
  if (setImmediate) return void setImmediate(task);
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = () => {
    port1.close();
    task();
  };
  port2.postMessage(null);
}

/**
 * @typedef {object} Consumer
 * @property {(channel: number, type: number, payload: Reader) => void} apply takes a data or an ended frame
 * @property {(consumed: number, busy: number, now: number) => void} progress
 * @property {(error: unknown, offset: number) => void} fault
 */

/** Holds the frames that have arrived, feeds them to the handlers at their pace, and times that. Credit bounds it. */
export class Intake {
  /** Bytes of data frames whose handlers have finished. */
  #consumed = 0;
  /** The size of the frame whose handler has not. */
  #inHand = 0;
  /** @type {Uint8Array[]} runs of whole frames */
  #runs = [];
  #reader = new Reader();
  /** The places of the next frame in its run, and of that run in the stream. */
  #next = 0;
  #offset = 0;

  #working = false;
  #yielding = false;
  #lookedAt = 0;
  #sliceStart = 0;
  #stride = 1;
  #untilLook = 1;
  /** @type {(() => void) | null} */
  #onEmpty = null;
  #dispatcher;
  #consumer;

  /**
   * @param {import('./dispatcher.js').Dispatcher} dispatcher
   * @param {Consumer} consumer
   */
  constructor(dispatcher, consumer) {
    this.#dispatcher = dispatcher;
    this.#consumer = consumer;
  }

  /** @param {Uint8Array} run */
  push(run) {
    if (run.length > 0) this.#runs.push(run);
    // Arrivals stand in for a timer: credit is taken back even while a handler is stuck.
    if (this.#working) this.#look();
    this.drain();
  }

  /**
   * Calls back once all that has arrived has been handled.
   * @param {() => void} onEmpty
   */
  finish(onEmpty) {
    this.#onEmpty = onEmpty;
    this.drain();
  }

  discard() {
    this.#runs = [];
    this.#next = 0;
  }

  drain() {
    if (this.#yielding) return;
    if (!this.#working) {
      this.#working = true;
      this.#lookedAt = this.#sliceStart = performance.now();
    }
    while (!this.#dispatcher.busy) {
      this.#consumed += this.#inHand;
      this.#inHand = 0;
      if (this.#runs.length === 0) return this.#rest();
      if (--this.#untilLook < 0 && this.#look() - this.#sliceStart > SLICE) return this.#giveWay();
      this.#applyNext();
    }
  }

  #applyNext() {
    const reader = this.#reader;
    const run = (reader.bytes = this.#runs[0]);
    const start = (reader.at = this.#next);
    const offset = this.#offset + start;
    reader.end = run.length;
    const channel = reader.number();
    const length = reader.number();
    this.#next = reader.end = reader.at + length;
    if (this.#next === run.length) {
      this.#runs.shift();
      this.#next = 0;
      this.#offset += run.length;
    }
    const type = run[reader.at++];
    if (isData(type)) this.#inHand = reader.end - start;
    else if (type !== Type.ENDED) return;
    try {
      this.#consumer.apply(channel, type, reader);
    } catch (error) {
      this.discard();
      this.#consumer.fault(error, offset);
    }
  }

  #look() {
    const now = performance.now();
    const busy = now - this.#lookedAt;
    this.#lookedAt = now;
    this.#stride = busy < SLICE / 8 ? Math.min(2 * this.#stride, MAX_STRIDE) : 1;
    this.#untilLook = this.#stride;
    this.#consumer.progress(this.#consumed, busy, now);
    return now;
  }

  /** The page's turn counts as work, since frames are waiting through it. */
  #giveWay() {
    this.#yielding = true;
    soon(() => {
      this.#yielding = false;
      this.#sliceStart = performance.now();
      this.drain();
    });
  }

  #rest() {
    this.#look();
    this.#working = false;
    const onEmpty = this.#onEmpty;
    this.#onEmpty = null;
    onEmpty?.();
  }
}
