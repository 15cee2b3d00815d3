import { overlap } from '../client/topics.js';
import { Instrument } from './instrument.js';

/** Topics of events are never deleted, and there may be one for each order. */
const MAX_EVENT_TOPICS = 20_000;

const collator = new Intl.Collator('en', { numeric: true });

/** The list of instruments. */
export class Catalogue {
  /** Its first reading has ended. */
  loaded = false;
  /** Why the server will not give it. */
  refusal = '';
  /** Rises with each change of the list. */
  version = 0;
  /** @type {Map<string, Instrument>} also those that are only on the watch list */
  #instruments = new Map();
  /** @type {Set<Instrument>} */
  #listed = new Set();
  /** @type {Map<string, Set<Instrument>>} those with state, by the topic of their trades */
  #byTrades = new Map();
  #eventTopics = 0;
  /** @type {Instrument[] | null} */
  #sorted = null;
  #patterns;
  #on;

  /**
   * @param {string[]} patterns
   * @param {{change: () => void}} on
   */
  constructor(patterns, on) {
    this.#patterns = patterns;
    this.#on = on;
  }

  /** @param {import('../client/index.js').Client} client */
  read(client) {
    if (client.status.state === 'closed') return;
    try {
      this.#follow(client);
    } catch (error) { // the patterns are from the page's address
      this.#refuse(/** @type {Error} */ (error));
    }
  }

  /** @param {Error} error */
  #refuse(error) {
    this.refusal = error.message;
    this.#changed();
  }

  /** @param {import('../client/index.js').Client} client */
  #follow(client) {
    const unconfirmed = new Set([...this.#listed].filter(({ eventsOnly }) => !eventsOnly));
    this.refusal = '';
    const subscription = client.subscribe(this.#patterns, ({ notice, kind, topic, incomplete }) => {
      if (kind === 'image') unconfirmed.delete(this.#list(topic, false));
      else if (kind === 'delete' || notice === 'denied') this.#unlist(this.#instruments.get(topic));
      else if (notice === 'snapshot-end' || notice === 'complete') {
        if (!incomplete) unconfirmed.forEach((instrument) => this.#unlist(instrument));
        this.loaded = true;
        this.#changed();
      } else if (kind === 'event') this.heard(topic);
    }, { namesOnly: true });
    void subscription.done.then((error) => {
      if (error && error.code !== 'closed') this.#refuse(error);
    });
  }

  /** Forgets what one user was shown, before another logs in. */
  clear() {
    this.#instruments.clear();
    this.#listed.clear();
    this.#byTrades.clear();
    this.#eventTopics = 0;
    this.loaded = false;
    this.#changed();
  }

  /** @param {string} topic */
  get(topic) {
    const instrument = this.#instruments.get(topic) ?? new Instrument(topic);
    this.#instruments.set(topic, instrument);
    return instrument;
  }

  /**
   * Returns the instruments that an event is about. If no state goes with it, its topic gets a row.
   * @param {string} topic
   * @returns {Iterable<Instrument>}
   */
  heard(topic) {
    const quoted = this.#byTrades.get(topic);
    if (quoted) return quoted;
    const wanted = () => this.#eventTopics < MAX_EVENT_TOPICS && this.#patterns.some((pattern) => overlap(pattern, topic));
    return this.#instruments.has(topic) || wanted() ? [this.#list(topic, true)] : [];
  }

  get all() {
    return (this.#sorted ??= [...this.#listed].sort(inOrder));
  }

  /**
   * @param {string} topic
   * @param {boolean} eventsOnly
   */
  #list(topic, eventsOnly) {
    const instrument = this.get(topic);
    if (this.#listed.has(instrument) && (eventsOnly || !instrument.eventsOnly)) return instrument;
    instrument.eventsOnly = eventsOnly;
    if (eventsOnly) this.#eventTopics++;
    else {
      const trades = this.#instruments.get(instrument.trades);
      if (trades?.eventsOnly) this.#unlist(trades);
      this.#byTrades.set(instrument.trades, (this.#byTrades.get(instrument.trades) ?? new Set()).add(instrument));
    }
    this.#listed.add(instrument);
    this.#changed();
    return instrument;
  }

  /** @param {Instrument | undefined} instrument */
  #unlist(instrument) {
    if (!instrument || !this.#listed.delete(instrument)) return;
    const quoted = this.#byTrades.get(instrument.trades);
    if (quoted?.delete(instrument) && quoted.size === 0) this.#byTrades.delete(instrument.trades);
    this.#instruments.delete(instrument.topic);
    this.#changed();
  }

  #changed() {
    this.#sorted = null;
    this.version++;
    this.#on.change();
  }
}

/**
 * @param {Instrument} a
 * @param {Instrument} b
 */
export const inOrder = (a, b) => collator.compare(a.topic, b.topic);
