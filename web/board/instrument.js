import { Decimal, Fields } from '../client/index.js';
import { readable, toNumber } from './format.js';

/** @typedef {import('../client/index.js').Delivery} Delivery */
/** @typedef {import('../client/index.js').Value} Value */

const TRADES = 'trades.';
const MAX_LEVELS = 10;
/** A chart has at most one point for each of these milliseconds. */
const POINT_TIME = 250;
const MAX_POINTS = 480;

export const ALL_TRADES = `${TRADES}>`;

/**
 * The trades of md.xnas.AAPL are on trades.xnas.AAPL.
 * @param {string} topic
 */
export const tradesOf = (topic) => TRADES + topic.slice(topic.indexOf('.') + 1);

/** One row: a topic, with its trades. */
export class Instrument {
  /** Its topic carries events. */
  eventsOnly = false;
  /** @type {import('./format.js').Body} the state, or else the last event */
  body = { fields: new Fields(), data: null };
  /** @type {Value | undefined} */
  lastTrade;
  /** When its last event came. */
  heardAt = 0;
  /** @type {string | null} why what it shows may be out of date; `waiting` until a subscription has confirmed it */
  status = 'waiting';
  seq = 0;
  /** Rises with each change, so that views know what to paint. */
  version = 0;
  /** @type {number[]} */
  history = [];
  /** Rises with each change of the history. */
  historyVersion = 0;
  /** @type {number | undefined} */
  #first;
  #pointAt = 0;

  /** @param {string} topic */
  constructor(topic) {
    const segments = topic.split('.').map(readable);
    this.topic = topic;
    this.trades = tradesOf(topic);
    this.symbol = segments.pop() ?? '';
    this.group = segments.join('.');
    this.searchText = `${this.group}.${this.symbol} ${topic}`.toLowerCase();
  }

  /**
   * One side of a level of the book, from 1. The best is `bid` or `bid1`.
   * @param {'bid' | 'ask'} side
   */
  quote(side, level = 1) {
    const { fields } = this.body;
    const name = level === 1 && fields.has(side) ? side : side + level;
    return { price: fields.get(name), size: fields.get(`${name}_size`) };
  }

  /** @param {'bid' | 'ask'} side */
  depth(side) {
    const levels = [];
    for (let level = 1; level <= MAX_LEVELS; level++) levels.push(this.quote(side, level));
    return levels.filter(({ price }) => price !== undefined);
  }

  #bestPrices() {
    return [Decimal.from(this.quote('bid').price), Decimal.from(this.quote('ask').price)];
  }

  get spread() {
    const [bid, ask] = this.#bestPrices();
    return bid && ask ? ask.minus(bid) : undefined;
  }

  get last() {
    return this.lastTrade ?? this.body.fields.get('last') ?? this.body.fields.get('price');
  }

  /** The middle of the best prices, exactly. */
  get mid() {
    const [bid, ask] = this.#bestPrices();
    if (!bid || !ask) return undefined;
    const sum = bid.plus(ask);
    const mantissa = BigInt(sum.mantissa);
    return mantissa % 2n === 0n ? new Decimal(mantissa / 2n, sum.exponent) : new Decimal(mantissa * 5n, sum.exponent - 1);
  }

  get change() {
    return this.#first ? ((this.history.at(-1) ?? 0) - this.#first) / Math.abs(this.#first) : undefined;
  }

  /** @param {string | null} status */
  setStatus(status) {
    this.status = status;
    this.version++;
  }

  /** @param {Delivery} delivery state, or an event on its own topic */
  take({ fields, data, stale, seq }) {
    this.body = { fields: fields.clone(), data };
    this.seq = seq;
    this.setStatus(stale);
    this.#plot();
  }

  /** @param {Value | undefined} price */
  trade(price) {
    this.lastTrade = price ?? this.lastTrade;
    this.version++;
    this.#plot();
  }

  #plot() {
    const [bid, ask] = [toNumber(this.quote('bid').price), toNumber(this.quote('ask').price)];
    const price = bid !== undefined && ask !== undefined ? (bid + ask) / 2 : toNumber(this.last);
    if (price === undefined) return;
    const now = performance.now();
    this.#first ??= price;
    if (this.history.length > 1 && now - this.#pointAt < POINT_TIME) {
      if (this.history.at(-1) === price) return;
      this.history.pop();
    } else this.#pointAt = now;
    if (this.history.push(price) > MAX_POINTS) this.history.shift();
    this.historyVersion++;
  }
}
