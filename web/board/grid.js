import { byId, setAttribute, setVisible } from './dom.js';
import { Row } from './row.js';

/** @typedef {import('./instrument.js').Instrument} Instrument */

/** As in grid.css. The heading is one row too. */
const ROW_HEIGHT = 30;
/** Rows kept beyond each edge, so that a short scroll finds them live. */
const SPARE_ROWS = 3;

/** The list of instruments. Only the rows in view have elements. */
export class Grid {
  /** @type {Instrument | undefined} */
  selected;
  /** @type {Instrument[]} */
  inView = [];
  /** @type {Instrument[]} */
  #list = [];
  /** Until the user has chosen, the selection stays on the first row of a list that grows. */
  #chosen = false;
  /** @type {Row[]} */
  #rows = [];
  #grid = byId('grid');
  #body = byId('rows');
  #top = 0;
  #height = 0;
  #on;

  /** @param {{change: () => void, watch: (instrument: Instrument) => void}} on */
  constructor(on) {
    this.#on = on;
    new ResizeObserver(() => this.#measure()).observe(this.#grid);
    this.#grid.addEventListener('scroll', () => this.#measure());
    this.#grid.addEventListener('keydown', (event) => this.#key(event));
    this.#body.addEventListener('click', ({ target }) => {
      const row = this.#rows.find(({ element }) => element.contains(/** @type {Node} */ (target)));
      if (row?.instrument && target === row.star) on.watch(row.instrument);
      else if (row) this.#select(row.index);
    });
  }

  /** @param {Instrument[]} list */
  setList(list) {
    this.#list = list;
    if (!this.#chosen || !this.selected || !list.includes(this.selected)) this.selected = list[0];
    this.#body.style.height = `${list.length * ROW_HEIGHT}px`;
    setAttribute(this.#grid, 'aria-rowcount', list.length + 1);
    this.#top = this.#grid.scrollTop;
  }

  scrollToTop() {
    this.#grid.scrollTop = 0;
  }

  focus() {
    this.#grid.focus();
  }

  /**
   * Returns whether it needs another frame.
   * @param {Set<string>} watched
   * @param {boolean} connected
   * @param {number} now
   */
  paint(watched, connected, now) {
    const count = Math.ceil(this.#height / ROW_HEIGHT) + 2 * SPARE_ROWS;
    const first = Math.max(0, Math.floor(this.#top / ROW_HEIGHT) - SPARE_ROWS);
    while (this.#rows.length < count) this.#rows.push(new Row(this.#body, `row-${this.#rows.length}`));
    while (this.#rows.length > count) this.#rows.pop()?.element.remove();
    this.inView = this.#list.slice(first, first + count);
    let flashing = false;
    let active = '';
    for (let index = first; index < first + count; index++) {
      // A row keeps its elements for as long as it is in view.
      const row = this.#rows[index % count];
      const instrument = this.#list.at(index);
      setVisible(row.element, instrument !== undefined);
      if (!instrument) continue;
      if (row.index !== index) {
        row.index = index;
        row.element.style.top = `${index * ROW_HEIGHT}px`;
        setAttribute(row.element, 'aria-rowindex', index + 2);
      }
      const selected = instrument === this.selected;
      if (selected) active = row.element.id;
      if (row.paint(instrument, { watched: watched.has(instrument.topic), selected, connected, now })) flashing = true;
    }
    setAttribute(this.#grid, 'aria-activedescendant', active);
    return flashing;
  }

  #measure() {
    this.#top = this.#grid.scrollTop;
    this.#height = this.#grid.clientHeight;
    this.#on.change();
  }

  /** @param {number} index */
  #select(index) {
    const at = Math.max(0, Math.min(index, this.#list.length - 1));
    this.selected = this.#list[at];
    this.#chosen = true;
    this.#grid.scrollTop = Math.min(at * ROW_HEIGHT, Math.max(this.#grid.scrollTop, (at + 2) * ROW_HEIGHT - this.#height));
    this.#measure();
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    if (!this.selected || event.ctrlKey || event.metaKey || event.altKey) return;
    const page = Math.max(1, Math.floor(this.#height / ROW_HEIGHT) - 2);
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[event.key];
    if (step) this.#select(this.#list.indexOf(this.selected) + step);
    else if (event.key === ' ') this.#on.watch(this.selected);
    else return;
    event.preventDefault();
  }
}
