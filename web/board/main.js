// The price board. Handlers only note what has changed; the page is painted at most once in a frame.
import { Catalogue, inOrder } from './catalogue.js';
import { Detail } from './detail.js';
import { byId, setText, setVisible, twoWaySwitch } from './dom.js';
import { Feed } from './feed.js';
import { showFlow } from './footer.js';
import { formatValue } from './format.js';
import { Grid } from './grid.js';
import { Preferences } from './preferences.js';
import { stayConnected } from './session.js';
import { Tape } from './tape.js';

/** Milliseconds between changes of what is subscribed to, so that rows which only scroll past cost nothing. */
const SUBSCRIBE_TIME = 120;
/** The same for sorting a list that is growing. */
const LIST_TIME = 200;

const search = byId('search', HTMLInputElement);
const rate = byId('rate', HTMLSelectElement);
const patterns = new URLSearchParams(location.search).get('topics')?.split(',').map((each) => each.trim()) ?? ['>'];

/** @type {import('../client/index.js').Client | null} */
let client = null;
let tapeFollowsSelection = false;
let frameRequested = false;
let listed = { version: -1, at: -Infinity };
let subscribedAt = 0;
/** @type {import('./instrument.js').Instrument[]} */
let subscribed = [];

const preferences = new Preferences(relist);
const tape = new Tape();
const detail = new Detail(repaint);
const catalogue = new Catalogue(patterns, { change: repaint });
const feed = new Feed(catalogue, { change: repaint, event: (event) => tape.add(event), gap: (gap) => tape.add(gap), flood: () => setTapeMode(true) });
const grid = new Grid({
  change: repaint,
  watch: ({ topic }) => {
    if (!preferences.watched.delete(topic)) preferences.watched.add(topic);
    preferences.save();
    relist();
  },
});

function repaint() {
  if (!frameRequested) requestAnimationFrame(paint);
  frameRequested = true;
}

function relist() {
  listed = { version: -1, at: -Infinity };
  repaint();
}

/** @param {number} now */
function paint(now) {
  frameRequested = false;
  const connected = client?.status.state === 'connected';
  if (listed.version !== catalogue.version && now - listed.at >= LIST_TIME) {
    listed = { version: catalogue.version, at: now };
    list();
  }
  const flashing = grid.paint(preferences.watched, connected, now);
  detail.paint(grid.selected, connected);
  const printing = tape.paint(tapeFollowsSelection ? grid.selected : undefined, now);
  if (subscribe(now) || flashing || printing || listed.version !== catalogue.version) repaint();
}

/**
 * Returns whether a change has had to wait.
 * @param {number} now
 */
function subscribe(now) {
  const wanted = grid.selected ? [grid.selected, ...grid.inView] : [];
  if (wanted.length === subscribed.length && wanted.every((instrument, at) => instrument === subscribed[at])) return false;
  if (now - subscribedAt < SUBSCRIBE_TIME) return true;
  subscribedAt = now;
  feed.show((subscribed = wanted));
  return false;
}

function list() {
  const { watched, watchListShown } = preferences;
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const from = watchListShown ? [...watched].map((topic) => catalogue.get(topic)).sort(inOrder) : catalogue.all;
  const found = from.filter(({ searchText }) => words.every((word) => searchText.includes(word)));
  grid.setList(found);
  setText(byId('count-all'), formatValue(catalogue.all.length));
  setText(byId('count-watched'), formatValue(watched.size));
  setVisible(byId('empty'), found.length === 0);
  setText(byId('empty'), whyEmpty(from.length));
}

/** @param {number} unfiltered */
function whyEmpty(unfiltered) {
  if (unfiltered > 0) return `Nothing matches “${search.value}”.`;
  if (preferences.watchListShown) return 'The watch list is empty. Star an instrument under All, or press Space on it.';
  if (catalogue.refusal) return `The instruments cannot be listed: ${catalogue.refusal}`;
  return catalogue.loaded ? 'No instruments yet. They appear here as soon as they are published.' : 'Waiting for the server…';
}

const setTapeMode = twoWaySwitch('tape-all', 'tape-selected', (selected) => {
  tapeFollowsSelection = selected;
  feed.setAllTrades(!selected);
  repaint();
});

twoWaySwitch('show-all', 'show-watched', (watched) => {
  preferences.watchListShown = watched;
  preferences.save();
  grid.scrollToTop();
  relist();
})(preferences.watchListShown);

if ([...rate.options].some(({ value }) => value === preferences.rate)) rate.value = preferences.rate;
feed.setRate(Number(rate.value));
rate.addEventListener('change', () => {
  preferences.rate = rate.value;
  preferences.save();
  feed.setRate(Number(rate.value));
});

search.addEventListener('input', () => {
  grid.scrollToTop();
  relist();
});
search.addEventListener('keydown', (event) => {
  if (event.key !== 'Enter' && event.key !== 'ArrowDown') return;
  event.preventDefault();
  grid.focus();
});
addEventListener('keydown', (event) => {
  if (event.key !== '/' || event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.select();
  search.focus();
});

let countedFrom = performance.now();
setInterval(() => {
  const now = performance.now();
  showFlow(client, feed.counts, (now - countedFrom) / 1000);
  feed.counts = { changes: 0, merged: 0 };
  countedFrom = now;
}, 1000);

grid.focus();
void stayConnected({
  client: (next) => {
    feed.use((client = next));
    subscribed = [];
    if (next) catalogue.read(next);
    repaint();
  },
  status: repaint,
  logIn: () => {
    catalogue.clear();
    tape.clear();
  },
});
