import { drawChart } from './chart.js';
import { add, byId, childrenOf, setAttribute, setChildren, setText, setVisible } from './dom.js';
import { directionOf, formatChange, formatValue, summarise, toNumber } from './format.js';

/** @typedef {import('./instrument.js').Instrument} Instrument */

const MAX_FIELDS = 200;
/** Those that the depth shows. */
const BOOK_FIELD = /^(bid|ask)([1-9]|10)?(_size)?$/;

/** The panel for the selected instrument: its chart, its book, and its other fields. */
export class Detail {
  /** @type {Instrument | undefined} */
  #instrument;
  #painted = '';
  #charted = -1;
  #chart = byId('chart', HTMLCanvasElement);
  #chartSize = { width: 0, height: 0 };

  /** @param {() => void} onChange */
  constructor(onChange) {
    new ResizeObserver(([{ contentRect }]) => {
      this.#chartSize = contentRect;
      this.#instrument = undefined;
      onChange();
    }).observe(this.#chart);
  }

  /**
   * @param {Instrument | undefined} instrument
   * @param {boolean} connected
   */
  paint(instrument, connected) {
    setVisible(byId('detail'), instrument !== undefined);
    if (!instrument) return;
    const status = (connected ? instrument.status : 'disconnected') ?? 'live';
    const other = instrument !== this.#instrument;
    if (!other && this.#painted === instrument.version + status) return;
    this.#instrument = instrument;
    this.#painted = instrument.version + status;

    setAttribute(byId('detail'), 'data-status', status);
    setText(byId('detail-name'), instrument.symbol);
    setText(byId('detail-topic'), instrument.topic);
    setText(byId('detail-status'), status);
    const { mid, last, change } = instrument;
    setVisible(byId('chart-box'), (mid ?? last) !== undefined);
    setText(byId('detail-price'), formatValue(mid ?? last));
    setText(byId('detail-basis'), mid ? 'mid' : 'last');
    setText(byId('detail-change'), formatChange(change));
    setAttribute(byId('detail-change'), 'data-direction', directionOf(change));
    if (other || this.#charted !== instrument.historyVersion) {
      const { history } = instrument;
      const [low, high] = [Math.min(...history), Math.max(...history)].map((price) => price.toLocaleString('en-US', { maximumSignificantDigits: 10 }));
      drawChart(this.#chart, this.#chartSize, history, directionOf(change));
      setText(byId('chart-range'), low === high ? '' : `low ${low} · high ${high}`);
    }
    this.#charted = instrument.historyVersion;
    paintFields(instrument, paintDepth(instrument));
  }
}

/**
 * Returns whether there is a book.
 * @param {Instrument} instrument
 */
function paintDepth(instrument) {
  const table = byId('depth');
  const [bids, asks] = [instrument.depth('bid'), instrument.depth('ask')];
  const levels = Math.max(bids.length, asks.length);
  const largest = Math.max(1, ...[...bids, ...asks].map(({ size }) => toNumber(size) ?? 0));
  setVisible(table, levels > 0);
  const [head, ...rows] = setChildren(table, levels + 1, () => {
    const role = table.children.length === 0 ? 'columnheader' : 'cell';
    const row = add(table, 'div', 'level', 'row');
    for (const className of ['size', 'bid', 'ask', 'size']) add(row, 'span', className, role);
  });
  childrenOf(head).forEach((cell, at) => setText(cell, ['Size', 'Bid', 'Ask', 'Size'][at]));
  rows.forEach((row, level) => {
    const [bid, ask] = [bids.at(level), asks.at(level)];
    childrenOf(row).forEach((cell, at) => setText(cell, formatValue([bid?.size, bid?.price, ask?.price, ask?.size][at])));
    row.style.setProperty('--bid', `${Math.round((50 * (toNumber(bid?.size) ?? 0)) / largest)}%`);
    row.style.setProperty('--ask', `${Math.round((50 * (toNumber(ask?.size) ?? 0)) / largest)}%`);
  });
  return levels > 0;
}

/**
 * @param {Instrument} instrument
 * @param {boolean} hasBook
 */
function paintFields({ body }, hasBook) {
  const list = byId('fields');
  const others = [...body.fields].filter(([name]) => !hasBook || !BOOK_FIELD.test(name));
  const lines = others.slice(0, MAX_FIELDS).map(([name, value]) => [name, formatValue(value)]);
  if (others.length > MAX_FIELDS) lines.push(['…', `${others.length - MAX_FIELDS} more`]);
  if (body.data) lines.push(['body', summarise(body)]);
  const texts = lines.flat();
  setVisible(list, texts.length > 0);
  setChildren(list, texts.length, () => add(list, list.children.length % 2 ? 'dd' : 'dt')).forEach((cell, at) => setText(cell, texts[at]));
}
