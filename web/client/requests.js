import { SpillwayError } from './errors.js';

/** @typedef {import('./delivery.js').Delivery} Delivery */

/** One connection's requests that await a reply. */
export class Requests {
  #inbox;
  #made = 0;
  /** @type {Map<string, {resolve: (reply: Delivery) => void, reject: (error: Error) => void}>} by reply topic */
  #open = new Map();

  /** @param {string} inbox */
  constructor(inbox) {
    this.#inbox = inbox;
  }

  /**
   * @param {(replyTo: string) => Promise<void>} publish
   * @param {number} timeout
   * @returns {Promise<Delivery>}
   */
  async ask(publish, timeout) {
    const topic = `${this.#inbox}.${++this.#made}`;
    let timer;
    try {
      return await new Promise((resolve, reject) => {
        this.#open.set(topic, { resolve, reject });
        timer = setTimeout(() => reject(new SpillwayError('timeout', `no reply within ${timeout} ms`)), timeout);
        publish(topic).catch(reject);
      });
    } finally {
      clearTimeout(timer);
      this.#open.delete(topic);
    }
  }

  /** @param {Delivery} delivery from the inbox */
  take(delivery) {
    if (delivery.kind === 'event') this.#open.get(delivery.topic)?.resolve(delivery.clone());
  }

  /** @param {Error} cause */
  fail(cause) {
    const unknown = new SpillwayError('unknown', `no reply can come, and the request may have been acted on: ${cause.message}`, { cause });
    // A request that is known not to have been sent gets that answer first, from its publish.
    queueMicrotask(() => this.#open.forEach(({ reject }) => reject(unknown)));
  }
}
