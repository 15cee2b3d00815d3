import { microseconds, numberFrame, Type } from './protocol.js';

/** Heartbeats that may be missing before the server is taken for dead. */
const MISSED_HEARTBEATS = 4;
/** A server's heartbeat prompts ours, so ours must be due a little sooner. */
const EARLY = 0.8;
/** Milliseconds added to a look-back, for the difference between two servers. */
const LOOK_BACK_MARGIN = 500;

/**
 * @typedef {object} PulseOwner
 * @property {(frame: Uint8Array) => void} send
 * @property {(now: number) => void} beat called about once in each heartbeat
 * @property {(lagging: boolean) => void} lagging
 * @property {(milliseconds: number) => void} silent
 */

/**
 * Sends a connection's heartbeats, and measures its lag and silence. A hidden page's timers may fire only once
 * a minute, while its socket is still read, so whatever must be done on time is also prompted by arrivals.
 */
export class Pulse {
  lagging = false;
  #owner;
  #heartbeat;
  #maxLag;
  #timer;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #lagTimer;
  #silentTicks = 0;
  #began = performance.now();
  #beatAt = -Infinity;
  /** @type {{token: number, sentAt: number} | null} */
  #probe = null;
  #answeredSentAt = this.#began;
  #lastLag = 0;

  /**
   * @param {number} heartbeat
   * @param {number} maxLag
   * @param {PulseOwner} owner
   */
  constructor(heartbeat, maxLag, owner) {
    this.#heartbeat = heartbeat;
    this.#maxLag = maxLag;
    this.#owner = owner;
    // Ticks are counted, not time: a thread that was blocked has not read what the server sent meanwhile.
    this.#timer = setInterval(() => {
      if (this.#silentTicks++ >= MISSED_HEARTBEATS) owner.silent(MISSED_HEARTBEATS * heartbeat);
      else this.#beatIfDue();
    }, heartbeat);
  }

  get lag() {
    return Math.max(this.#lastLag, this.#probe ? performance.now() - this.#probe.sentAt : 0);
  }

  /** The time from which the next connection must ask for events. */
  get lookBackTo() {
    return this.#answeredSentAt - LOOK_BACK_MARGIN;
  }

  heard() {
    this.#silentTicks = 0;
    this.#beatIfDue();
  }

  /**
   * Returns the time since the ping with this token was sent.
   * @param {number} token
   */
  since(token) {
    return performance.now() - this.#began - token / 1000;
  }

  /** @param {number} token */
  checkpoint(token) {
    if (token !== this.#probe?.token) return;
    clearTimeout(this.#lagTimer);
    this.#answeredSentAt = this.#probe.sentAt;
    this.#lastLag = performance.now() - this.#probe.sentAt;
    this.#probe = null;
    this.#judge();
  }

  stop() {
    clearInterval(this.#timer);
    clearTimeout(this.#lagTimer);
  }

  #beatIfDue() {
    const now = performance.now();
    if (now - this.#beatAt < EARLY * this.#heartbeat) return;
    this.#beatAt = now;
    const token = microseconds(now - this.#began) + 1;
    this.#owner.send(numberFrame(Type.PING, token));
    if (!this.#probe) {
      this.#probe = { token, sentAt: now };
      this.#owner.send(numberFrame(Type.PROBE, token));
      if (this.#maxLag < 2 ** 30) this.#lagTimer = setTimeout(() => this.#judge(), this.#maxLag + 2);
    }
    this.#judge();
    this.#owner.beat(now);
  }

  #judge() {
    const lagging = this.lag > this.#maxLag;
    if (lagging !== this.lagging) this.#owner.lagging((this.lagging = lagging));
  }
}
