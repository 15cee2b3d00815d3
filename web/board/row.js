import { drawChart } from './chart.js';
import { add, setAttribute, setText, setVisible } from './dom.js';
import { directionOf, formatChange, formatValue, summarise, toNumber } from './format.js';

/** @typedef {import('./instrument.js').Instrument} Instrument */

const FLASH_TIME = 180;
const TREND_SIZE = { width: 96, height: 20 };
const TREND_POINTS = 60;

/** A number that flashes in the direction of its change. */
class Cell {
  /** @type {number | undefined} */
  #number;
  #flashUntil = 0;

  /**
   * @param {HTMLElement} row
   * @param {string} className
   */
  constructor(row, className) {
    this.element = add(row, 'span', className, 'gridcell');
  }

  /**
   * @param {import('../client/index.js').Value | undefined} value
   * @param {number} now 0 for a value that is not a change
   */
  show(value, now) {
    const text = formatValue(value);
    const number = toNumber(value);
    if (now === 0) this.#flashUntil = 0;
    else if (number !== undefined && this.#number !== undefined && number !== this.#number) {
      setAttribute(this.element, 'data-flash', directionOf(number - this.#number));
      this.#flashUntil = now + FLASH_TIME;
    }
    this.#number = number;
    setText(this.element, text);
  }

  /**
   * Returns whether it is still flashing.
   * @param {number} now
   */
  fade(now) {
    if (now >= this.#flashUntil) this.element.removeAttribute('data-flash');
    return now < this.#flashUntil;
  }
}

/** The elements of one row of the grid, which show another instrument as it scrolls. */
export class Row {
  /** @type {Instrument | null} */
  instrument = null;
  index = -1;
  #version = -1;
  #historyVersion = -1;
  /** @type {string | null} */
  #status = null;
  #flashing = false;

  /**
   * @param {HTMLElement} parent
   * @param {string} id
   */
  constructor(parent, id) {
    const row = (this.element = add(parent, 'div', 'row', 'row'));
    row.id = id;
    this.star = add(row, 'span', 'star', 'gridcell');
    const name = add(row, 'span', 'name', 'gridcell');
    this.symbol = add(name, 'b');
    this.group = add(name, 'small');
    this.badge = add(name, 'span', 'badge');
    this.cells = ['size bid-size', 'price bid', 'price ask', 'size ask-size'].map((className) => new Cell(row, className));
    this.spread = add(row, 'span', 'spread', 'gridcell');
    this.summary = add(row, 'span', 'summary', 'gridcell');
    this.cells.push(new Cell(row, 'last'));
    this.change = add(row, 'span', 'change', 'gridcell');
    this.trend = add(add(row, 'span', 'trend', 'gridcell'), 'canvas');
  }

  /**
   * Returns whether it needs another frame.
   * @param {Instrument} instrument
   * @param {{watched: boolean, selected: boolean, connected: boolean, now: number}} view
   */
  paint(instrument, { watched, selected, connected, now }) {
    const status = connected ? instrument.status : 'disconnected';
    const other = instrument !== this.instrument;
    if (other) {
      this.instrument = instrument;
      this.#historyVersion = -1;
      setText(this.symbol, instrument.symbol);
      setText(this.group, instrument.group);
      setAttribute(this.element, 'data-topic', instrument.topic);
    }
    setAttribute(this.element, 'aria-selected', selected);
    setText(this.star, watched ? '★' : '☆');
    setAttribute(this.star, 'aria-label', watched ? 'Watched' : 'Not watched');
    if (other || instrument.version !== this.#version || status !== this.#status) {
      this.#paintValues(instrument, status, other || this.#status === 'waiting' ? 0 : now);
      this.#flashing = true;
    }
    this.#flashing &&= this.cells.filter((cell) => cell.fade(now)).length > 0;
    return this.#flashing;
  }

  /**
   * @param {Instrument} instrument
   * @param {string | null} status
   * @param {number} now
   */
  #paintValues(instrument, status, now) {
    this.#version = instrument.version;
    this.#status = status;
    const [bid, ask] = [instrument.quote('bid'), instrument.quote('ask')];
    const quoted = bid.price !== undefined || ask.price !== undefined;
    setAttribute(this.element, 'data-status', status ?? 'live');
    setAttribute(this.element, 'data-shape', quoted ? 'quote' : instrument.last === undefined ? 'record' : 'price');
    setVisible(this.badge, status !== null && status !== 'waiting');
    setText(this.badge, status ?? '');
    [bid.size, bid.price, ask.price, ask.size, instrument.last].forEach((value, at) => this.cells[at].show(value, now));
    setText(this.spread, formatValue(instrument.spread));
    setText(this.summary, quoted ? '' : summarise(instrument.body) || (instrument.eventsOnly ? 'Waiting for the next event' : ''));
    if (instrument.historyVersion === this.#historyVersion) return;
    this.#historyVersion = instrument.historyVersion;
    const direction = directionOf(instrument.change);
    setText(this.change, formatChange(instrument.change));
    setAttribute(this.change, 'data-direction', direction);
    drawChart(this.trend, TREND_SIZE, instrument.history.slice(-TREND_POINTS), direction);
  }
}
