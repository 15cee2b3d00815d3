import { add, byId, setAttribute, setText, setVisible } from './dom.js';
import { formatTime, formatValue, readable, summarise } from './format.js';

/** @typedef {import('../client/index.js').Delivery} Delivery */
/** @typedef {{delivery: Delivery, arrived: Date}} Print */

const KEPT = 1000;
const SHOWN = 40;
/** Nobody reads a list that moves in every frame. */
const PAINT_TIME = 100;

/** The newest trades and other events, and the gaps between them. */
export class Tape {
  /** @type {Print[]} oldest first */
  #prints = [];
  /** @type {Map<Print, HTMLElement>} */
  #shown = new Map();
  #list = byId('prints');
  #dirty = false;
  #paintedAt = 0;
  /** @type {import('./instrument.js').Instrument | undefined} */
  #only;

  /** @param {Delivery} delivery an event or a gap */
  add(delivery) {
    const last = this.#prints.at(-1)?.delivery;
    // Each row's subscription hears of the same break.
    if (delivery.notice && last?.notice && last.topic === delivery.topic && last.cause === delivery.cause && !delivery.lost) return;
    if (this.#prints.push({ delivery: delivery.clone(), arrived: new Date() }) > 2 * KEPT) this.#prints.splice(0, KEPT);
    this.#dirty = true;
  }

  clear() {
    this.#prints = [];
    this.#dirty = true;
  }

  /**
   * Returns whether it needs another frame.
   * @param {import('./instrument.js').Instrument | undefined} only
   * @param {number} now
   */
  paint(only, now) {
    if (only === this.#only && (!this.#dirty || now - this.#paintedAt < PAINT_TIME)) return this.#dirty;
    this.#only = only;
    this.#dirty = false;
    this.#paintedAt = now;
    const wanted = this.#prints.filter(({ delivery }) => !only || ['', only.topic, only.trades].includes(delivery.topic)).slice(-SHOWN);
    for (const [print, line] of this.#shown) {
      if (wanted.includes(print)) continue;
      line.remove();
      this.#shown.delete(print);
    }
    /** @type {HTMLElement | null} */
    let older = null;
    for (const print of wanted) {
      /** @type {HTMLElement} */
      const line = this.#shown.get(print) ?? this.#list.insertBefore(lineOf(print), older);
      this.#shown.set(print, line);
      older = line;
    }
    setVisible(byId('no-prints'), wanted.length === 0);
    return false;
  }
}

/** @param {Print} print */
function lineOf({ delivery, arrived }) {
  const { topic, fields, notice, lost, cause } = delivery;
  const line = document.createElement('li');
  line.title = topic;
  setText(add(line, 'time'), formatTime(delivery.time?.toDate() ?? arrived));
  setText(add(line, 'b'), readable(topic.slice(topic.lastIndexOf('.') + 1)));
  if (notice) setText(add(line, 'span', 'wide gap'), `${lost ? `${formatValue(lost)} missed` : 'Some may be missing'}: ${cause}`);
  else if (!fields.has('price')) setText(add(line, 'span', 'wide'), summarise(delivery));
  else {
    const side = formatValue(fields.get('side'));
    const price = add(line, 'span');
    setText(price, formatValue(fields.get('price')));
    setAttribute(price, 'data-direction', /^b(uy)?$/i.test(side) ? 'up' : /^s(ell)?$/i.test(side) ? 'down' : '');
    setText(add(line, 'span'), formatValue(fields.get('size')));
    setText(add(line, 'small'), side.slice(0, 1));
  }
  return line;
}
