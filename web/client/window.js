// Times are in milliseconds.

/** The credit in a hello, and what a fast reader keeps however quiet the feed is. */
export const FIRST_WINDOW = 64 << 10;
export const MAX_WINDOW = 4 << 20;
/** What is kept in place of FIRST_WINDOW while bytes wait in the browser. */
const CONGESTED_WINDOW = 1 << 10;
/** Keeps a few cheap frames from passing a slow reader off as a fast one. */
const MAX_GROWTH = 4;
/** How much work, beyond a round trip's, may wait where it cannot be merged. */
const HORIZON = 50;
/** The time of work over which the reader's pace is measured. */
const REVIEW = 5;
/** Use is remembered for this many horizons, and the window is three of them: one that is the bottleneck grows. */
const MEMORY = 4, HEADROOM = 3;

/**
 * Decides how much credit to give: what the handlers can work off in a round trip and a horizon.
 * A thread that is blocked cannot take credit back, so it also keeps little more out than the feed has lately used.
 */
export class CreditWindow {
  #roundTrip;
  #congested = false;
  #pace = FIRST_WINDOW;
  #limit = FIRST_WINDOW;
  #consumed = 0;
  #sampled = 0;
  #busy = 0;
  #used = 0;
  #usedAt = 0;

  /** @param {number} roundTrip */
  constructor(roundTrip) {
    this.#roundTrip = roundTrip;
  }

  /**
   * The least is the network's. The rest was spent in queues, such as the browser's own.
   * @param {number} roundTrip
   */
  sawRoundTrip(roundTrip) {
    this.#roundTrip = Math.max(0, Math.min(this.#roundTrip, roundTrip));
    this.#congested = roundTrip > MEMORY * (this.#roundTrip + HORIZON);
  }

  /**
   * Returns the limit to send, or 0 if none is due.
   * @param {number} consumed bytes of data since the connection began
   * @param {number} busy time spent working since the last call
   * @param {number} now
   */
  advance(consumed, busy, now) {
    const span = this.#roundTrip + HORIZON;
    this.#used = this.#used * Math.exp((this.#usedAt - now) / (MEMORY * span)) + consumed - this.#consumed;
    this.#usedAt = now;
    this.#consumed = consumed;
    this.#busy += busy;

    const done = consumed - this.#sampled;
    if (this.#busy >= REVIEW || done >= this.#pace / 2) {
      const fits = (done * span) / Math.max(this.#busy, 0.001);
      this.#pace = Math.min(Math.max(fits, 1), this.#pace * MAX_GROWTH, MAX_WINDOW);
      if (done > 0) { // otherwise one frame is still taking its time
        this.#sampled = consumed;
        this.#busy = 0;
      }
    }
    const needed = Math.max((this.#used * HEADROOM) / MEMORY, this.#congested ? CONGESTED_WINDOW : FIRST_WINDOW);
    const size = Math.ceil(Math.min(this.#pace, needed));
    const runningOut = this.#limit <= consumed + size / 2;
    const tooFarAhead = this.#limit > consumed + 2 * size;
    return runningOut || tooFarAhead ? (this.#limit = consumed + size) : 0;
  }
}
