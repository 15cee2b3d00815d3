// The client in Chromium, against the real server.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import test from 'node:test';
import { hideableTab, newPage } from './browser.js';
import { oneTo } from './log.js';
import { run, secureListener, Site } from './programs.js';
import { parseLine, tapeLines, tapePath } from './tapes.js';
import { sleep, until } from './wait.js';

/** @typedef {typeof import('../client/index.js')} Module */

/** A document of the server's origin, without the board. */
const BLANK = 'board/icon.svg';

/** @type {{seen: number[], events: number[], notices: string[], statuses: string[], work: number}} set in the page by follow */
let probe = { seen: [], events: [], notices: [], statuses: [], work: 0 };

/** Runs in the page. */
async function follow() {
  /** @type {Module} */
  const { connect } = await import(`${location.origin}/client/index.js`);
  probe = { seen: [], events: [], notices: [], statuses: [], work: 0 };
  const client = await connect(`ws://${location.host}`, { onStatus: ({ state }) => probe.statuses.push(state) });
  await new Promise((resolve) => client.subscribe('>', ({ notice, kind, fields }) => {
    if (notice) return resolve(probe.notices.push(notice));
    (kind === 'event' ? probe.events : probe.seen).push(Number(fields.get('n')));
    for (const end = performance.now() + probe.work; performance.now() < end; );
  }));
}

/** @param {number} n */
const tick = (n) => ({ topic: 'md.A', kind: 'update', fields: { n } });

test('a blocked or slow page gets conflation, not a backlog', async (t) => {
  const site = new Site(t);
  const [server, page] = await Promise.all([site.server(), newPage(t)]);
  await page.goto(server.page + BLANK);
  await page.evaluate(follow);
  const feed = site.publisher().stream(10_000, tick);
  await until(() => page.evaluate(() => probe.seen.length > 10_000));

  const before = await page.evaluate(() => {
    for (const end = performance.now() + 3000; performance.now() < end; );
    return probe.seen.at(-1) ?? 0;
  });
  const after = feed.sent();
  await until(() => page.evaluate((n) => (probe.seen.at(-1) ?? 0) >= n, after));
  const backlog = await page.evaluate(([from, to]) => probe.seen.filter((n) => n > from && n <= to).length, [before, after]);
  t.diagnostic(`${backlog} of ${after - before} changes were waiting after the block`);
  assert.ok(backlog < 6000);

  await page.evaluate(() => (probe.work = 1));
  await until(() => feed.sent() > after + 30_000);
  const count = await page.evaluate(() => probe.seen.length);
  const last = feed.stop();
  await until(() => page.evaluate((n) => probe.seen.at(-1) === n, last));
  const waiting = (await page.evaluate(() => probe.seen.length)) - count;
  t.diagnostic(`${waiting} changes were waiting for the slow handler`);
  assert.ok(waiting < 1000);
});

test('a hidden page gets merged state and every event, and is not taken for silent', async (t) => {
  const site = new Site(t);
  // Chromium runs a hidden page's timers once a second, which is longer than this server waits.
  const server = await site.server({ more: '[server]\nheartbeat = "200ms"\n[limits]\nclient_silence = "900ms"' });
  const tab = await hideableTab(t, server.page + BLANK);
  await tab.evaluate(follow);
  await tab.hide();
  await until(() => tab.evaluate(() => document.hidden));
  await sleep(3000); // with nothing but heartbeats

  const feed = site.publisher().stream(1000, (n) => (n % 2 ? tick(n) : { topic: 'trades.A', kind: 'event', fields: { n: n / 2 } }));
  await until(() => tab.evaluate(() => probe.seen.length >= 3));
  const hidden = await tab.evaluate(() => probe);
  assert.ok(hidden.seen[2] - hidden.seen[0] > 1000, `${hidden.seen}`);
  await tab.show();
  await until(() => tab.evaluate(() => probe.seen.length > 500));
  const events = Math.floor(feed.stop() / 2);
  await until(async () => (await tab.evaluate(() => probe.events.at(-1))) === events);
  const shown = await tab.evaluate(() => probe);
  assert.deepEqual([shown.events, shown.statuses, shown.notices], [oneTo(events), ['connected'], ['snapshot-end']]);
});

/** @type {{books: Record<string, object>, states: string[], trades: number, prices: any, sizes: number, notices: string[]}} set in the page */
let market = { books: {}, states: [], trades: 0, prices: null, sizes: 0, notices: [] };

test('the real tapes cross two tiers and wss, and end on the exact books', async (t) => {
  const site = new Site(t);
  const listener = secureListener();
  const core = await site.server(listener);
  const upstream = `[upstream]\nurls = ["${core.url}"]\nca = "${listener.certificate}"`;
  const [branch, page] = await Promise.all([site.server({ url: listener.url, more: listener.more + upstream }), newPage(t, { trust: listener.certificate })]);
  await page.goto(branch.page);
  await page.evaluate(async () => {
    /** @type {Module} */
    const { connect, Decimal } = await import(`${location.origin}/client/index.js`);
    market = { books: {}, states: [], trades: 0, prices: new Decimal(0, 0), sizes: 0, notices: [] };
    const client = await connect(`wss://${location.host}`, { maxLag: Infinity });
    await new Promise((resolve) => client.subscribe(['md.>', 'trades.>'], ({ notice, kind, topic, fields }) => {
      if (notice) resolve(market.notices.push(notice));
      else if (kind === 'event') {
        market.trades++;
        market.prices = market.prices.plus(Decimal.from(fields.get('price')));
        market.sizes += Number(fields.get('size'));
      } else market.states.push(JSON.stringify([topic, (market.books[topic] = fields.toObject())]));
    }));
  });
  const publisher = site.publisher();
  publisher.child.stdin.write(readFileSync(tapePath('trades.jsonl')));
  run(t, 'spillway', ['pub', '--bus', site.bus, '--file', tapePath('books.jsonl'), '--speed', '120', '--hold']);

  const final = Object.fromEntries(tapeLines('books.final.jsonl').map(parseLine).map(({ topic, fields }) => [topic, fields]));
  const lastNumbers = Object.entries(final).map(([topic, fields]) => [topic, Number(fields.rpt_seq)]);
  await until(() => page.evaluate((wanted) => market.trades >= 6737 && wanted.every(([topic, seq]) => Object(market.books[topic]).rpt_seq === seq), lastNumbers));
  const got = await page.evaluate(() => ({ ...market, prices: market.prices.toString() }));
  assert.deepEqual([got.books, got.trades, got.prices, got.sizes, got.notices], [final, 6737, '602736.7858', 216355, ['snapshot-end']]);

  const [books, truth] = [new Map(), new Map()];
  for (const { topic, kind, fields } of tapeLines('books.jsonl').map(parseLine)) {
    const merged = Object.entries({ ...(kind === 'update' && books.get(topic)), ...fields });
    books.set(topic, Object.fromEntries(merged.filter(([, value]) => value !== null)));
    truth.set(`${topic} ${fields.rpt_seq}`, books.get(topic));
  }
  for (const [topic, book] of got.states.map((state) => JSON.parse(state))) assert.deepEqual(book, truth.get(`${topic} ${book.rpt_seq}`), 'a torn book');

  for (const [topic, book] of Object.entries(final)) {
    await page.click(`[data-topic="${topic}"] .name`);
    const levels = oneTo(5).map((n) => [`bid${n}_size`, `bid${n}`, `ask${n}`, `ask${n}_size`].map((name) => book[name] ?? '').join(' '));
    const wanted = levels.filter((level) => level.trim()).join(' ');
    await until(async () => (await page.locator('#depth [role=cell]').allTextContents()).join(' ').replaceAll(',', '') === wanted, `the depth of ${topic}`);
  }
});
