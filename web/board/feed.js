import { Fields } from '../client/index.js';
import { isTopic } from '../client/topics.js';
import { ALL_TRADES } from './instrument.js';

/** @typedef {import('../client/index.js').Delivery} Delivery */
/** @typedef {import('../client/index.js').Subscription} Subscription */
/** @typedef {import('./instrument.js').Instrument} Instrument */

/** Enough for every topic that two subscriptions are delivering at one moment. */
const MAX_REMEMBERED = 10_000;
/** Beyond this many a second, all trades are more than anyone can read. */
const MAX_TRADE_RATE = 2000;

/** Holds a subscription for each instrument on screen, and one for the tape. */
export class Feed {
  /** Changes received, and those that the server merged into them. */
  counts = { changes: 0, merged: 0 };
  /** @type {import('../client/index.js').Client | null} */
  #client = null;
  /** @type {Map<Instrument, Subscription[]>} */
  #rows = new Map();
  /** @type {Subscription | null} */
  #allTrades = null;
  #allTradesSince = Infinity;
  #wantsAllTrades = true;
  #maxRate = 0;
  #recent = { second: 0, count: 0 };
  /** @type {Map<string, number>} by origin and topic, since an event may come by two subscriptions */
  #lastEvents = new Map();
  #catalogue;
  #on;

  /**
   * @param {import('./catalogue.js').Catalogue} catalogue
   * @param {{change: () => void, event: (event: Delivery) => void, gap: (gap: Delivery) => void, flood: () => void}} on
   */
  constructor(catalogue, on) {
    this.#catalogue = catalogue;
    this.#on = on;
  }

  /** @param {import('../client/index.js').Client | null} client */
  use(client) {
    this.show([]);
    this.#client = client;
    this.#allTrades = null;
    this.setAllTrades(this.#wantsAllTrades);
  }

  /** @param {number} maxRate */
  setRate(maxRate) {
    this.#maxRate = maxRate;
    for (const [own] of this.#rows.values()) own.modify({ maxRate });
  }

  /** @param {boolean} wanted */
  setAllTrades(wanted) {
    this.#wantsAllTrades = wanted;
    this.#allTradesSince = wanted ? performance.now() : Infinity;
    this.#allTrades?.close();
    // The rate is for any state that may be there: events are never limited.
    this.#allTrades = wanted ? (this.#client?.subscribe(ALL_TRADES, (delivery) => this.#takeFromAll(delivery), { maxRate: 1 }) ?? null) : null;
  }

  /** @param {Delivery} delivery */
  #takeFromAll(delivery) {
    this.#takeEvent(delivery);
    const second = Math.floor(performance.now() / 1000);
    if (second !== this.#recent.second) this.#recent = { second, count: 0 };
    if (++this.#recent.count > MAX_TRADE_RATE) this.#on.flood();
  }

  /** @param {Instrument[]} instruments */
  show(instruments) {
    const wanted = new Set(instruments);
    for (const [instrument, subscriptions] of this.#rows) {
      if (wanted.delete(instrument)) continue;
      for (const subscription of subscriptions) subscription.close();
      this.#rows.delete(instrument);
      instrument.setStatus('waiting');
    }
    for (const instrument of wanted) if (this.#client) this.#subscribe(this.#client, instrument);
  }

  /**
   * @param {import('../client/index.js').Client} client
   * @param {Instrument} instrument
   */
  #subscribe(client, instrument) {
    /** @type {Subscription[]} */
    const subscriptions = [];
    this.#rows.set(instrument, subscriptions);
    // An event from before it was last out of sight may not be its latest.
    const followed = instrument.heardAt > this.#allTradesSince && (!instrument.eventsOnly || instrument.trades === instrument.topic);
    if (!followed && instrument.eventsOnly) blank(instrument, 'waiting');
    else if (!followed) instrument.lastTrade = undefined;
    const own = client.subscribe(instrument.topic, (delivery) => this.#take(instrument, delivery), { maxRate: this.#maxRate });
    subscriptions.push(own);
    void own.done.then((error) => {
      if (error) instrument.setStatus(error.code);
      this.#on.change();
    });
    // Apart, so that a user who may see quotes and not trades still gets the quotes.
    if (instrument.trades !== instrument.topic && isTopic(instrument.trades)) {
      subscriptions.push(client.subscribe(instrument.trades, (delivery) => this.#takeEvent(delivery), { maxRate: 1 }));
    }
  }

  /**
   * @param {Instrument} instrument
   * @param {Delivery} delivery
   */
  #take(instrument, delivery) {
    const { kind, notice } = delivery;
    if (kind === 'update') {
      this.counts.changes++;
      this.counts.merged += Math.max(0, delivery.seq - instrument.seq - 1);
    }
    if (kind === 'image' || kind === 'update') instrument.take(delivery);
    else if (notice === 'stale' || notice === 'live') instrument.setStatus(delivery.cause);
    else if (kind === 'delete' || notice === 'denied') blank(instrument, notice ?? 'no data');
    else if (notice !== 'snapshot-end') this.#takeEvent(delivery);
    else if (instrument.status === 'waiting') {
      if (instrument.eventsOnly) instrument.setStatus(null);
      else blank(instrument, 'no data');
    }
    this.#on.change();
  }

  /** @param {Delivery} delivery */
  #takeEvent(delivery) {
    if (delivery.notice === 'gap') this.#on.gap(delivery);
    const key = delivery.origin + delivery.topic;
    if (delivery.kind !== 'event' || delivery.seq <= (this.#lastEvents.get(key) ?? 0)) return;
    if (this.#lastEvents.size >= MAX_REMEMBERED) this.#lastEvents.clear();
    this.#lastEvents.set(key, delivery.seq);
    for (const instrument of this.#catalogue.heard(delivery.topic)) {
      instrument.heardAt = performance.now();
      if (instrument.eventsOnly) instrument.take(delivery);
      else instrument.trade(delivery.fields.get('price'));
    }
    this.#on.event(delivery);
    this.#on.change();
  }
}

/**
 * @param {Instrument} instrument
 * @param {string} status
 */
function blank(instrument, status) {
  instrument.body = { fields: new Fields(), data: null };
  instrument.lastTrade = undefined;
  instrument.setStatus(status);
}
