import { throwLater } from './errors.js';

/** @typedef {import('./delivery.js').Delivery} Delivery */
/** @typedef {{handler: import('./delivery.js').Handler, stopped: boolean}} Recipient */

/**
 * Calls handlers one at a time, waiting for those that return a promise. No frame is applied while it is
 * busy, so only notices and the rest of one frame's deliveries ever wait here.
 */
export class Dispatcher {
  busy = false;
  /** Called when the last of a run of promises has settled. */
  onIdle = () => {};
  /** @type {[Recipient, Delivery][]} */
  #waiting = [];
  #next = 0;

  /**
   * @param {Recipient} recipient
   * @param {Delivery} delivery
   */
  deliver(recipient, delivery) {
    if (this.busy) this.#waiting.push([recipient, delivery]);
    else this.#call(recipient, delivery);
  }

  /**
   * @param {Recipient} recipient
   * @param {Delivery} delivery
   */
  #call(recipient, delivery) {
    if (recipient.stopped) return;
    try {
      const result = /** @type {Partial<PromiseLike<unknown>> | undefined} */ (recipient.handler(delivery));
      if (typeof result?.then === 'function') {
        this.busy = true;
        Promise.resolve(result).then(this.#carryOn, (error) => {
          throwLater(error);
          this.#carryOn();
        });
      }
    } catch (error) {
      throwLater(error);
    }
  }

  #carryOn = () => {
    this.busy = false;
    while (!this.busy && this.#next < this.#waiting.length) this.#call(...this.#waiting[this.#next++]);
    if (this.busy) return;
    this.#waiting.length = this.#next = 0;
    this.onIdle();
  };
}
