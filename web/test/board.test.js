// The price board in Chromium, against the real programs.
import assert from 'node:assert/strict';
import test from 'node:test';
import { newPage } from './browser.js';
import { oneTo, watch } from './log.js';
import { hashOf, run, SECRET, Site, tokenFor } from './programs.js';
import { until } from './wait.js';

/** @typedef {import('playwright-core').Page} Page */

/** @type {(page: Page, selector: string, text: string | RegExp) => Promise<void>} */
const shows = (page, selector, text) => page.locator(selector, { hasText: text }).first().waitFor();

/** @type {(topic: string, status?: string) => string} */
const row = (topic, status = 'live') => `.row[data-topic=${JSON.stringify(topic)}][data-status="${status}"]:visible`;

/** @type {(topic: string, fields: object) => object} */
const image = (topic, fields) => ({ topic, kind: 'image', fields });

/**
 * Scrolls through frames, and returns the milliseconds between them in rising order.
 * @param {Page} page
 * @param {number} pixels in each frame
 */
const frameTimes = (page, pixels) => page.evaluate(async (step) => {
  const times = [];
  for (let last = await new Promise(requestAnimationFrame); times.length < 180; ) {
    if (step) document.querySelector('#grid')?.scrollBy(0, step);
    const now = await new Promise(requestAnimationFrame);
    times.push(now - last);
    last = now;
  }
  return times.sort((a, b) => a - b);
}, pixels);

test('with 5,000 instruments it subscribes to those in view, and stays smooth', async (t) => {
  const site = new Site(t);
  const [server, page] = await Promise.all([site.server(), newPage(t)]);
  const feed = site.publisher();
  feed.send(...oneTo(5000).map((n) => image(`md.x.S${n}`, { bid: 100, ask: 1000 })));
  // Half of the changes are to the first 25.
  const stream = feed.stream(10_000, (n) => ({ topic: `md.x.S${1 + ((n >> 1) % (n % 2 ? 25 : 5000))}`, kind: 'update', fields: { bid: 100 + (n % 97), bid_size: n } }));
  await page.goto(server.page);
  await shows(page, '#count-all', '5,000');
  await page.waitForSelector(`${row('md.x.S2')} .bid[data-flash]`);
  await shows(page, '#conflation', 'Conflating');

  const [sent, delivered] = [stream.sent(), await server.metric('delivered_total')];
  const still = await frameTimes(page, 0);
  assert.ok((await server.metric('delivered_total')) - delivered < (stream.sent() - sent) / 10);
  await page.selectOption('#rate', '0');
  await shows(page, '#flow', /\d,\d{3} changes/);
  for (const [name, times] of Object.entries({ still, unlimited: await frameTimes(page, 0), scrolling: await frameTimes(page, 200) })) {
    t.diagnostic(`${name}: frames of ${times[90].toFixed(1)} ms at the median, ${times[171].toFixed(1)} at p95, ${times[179].toFixed(1)} at most`);
    assert.ok(times[90] < 100, 'far beyond what a busy machine explains');
  }

  await page.keyboard.press('End');
  await page.waitForSelector(`${row('md.x.S5000')}[aria-selected=true]`);
  assert.ok((await page.locator('.row').count()) < 40);
  assert.ok((await server.metric('subscriptions')) < 80);
});

test("the demo's market has depth, trades and charts", async (t) => {
  const demo = run(t, 'spillway', ['demo', '--duration', '60s']);
  const [[, url], page] = await Promise.all([demo.says(/Price board: (\S+)\s/), newPage(t)]);
  await page.goto(url);
  await shows(page, `${row('md.demo.ANVIL')} .last`, /^\d+\.\d\d$/);
  await shows(page, '#depth .level:nth-child(6) .ask', /^\d+\.\d\d$/);
  await shows(page, '#chart-range', 'high');
  await page.click('#tape-selected');
  await until(async () => [...new Set(await page.locator('#prints b').allTextContents())].join() === 'ANVIL');
  assert.equal(await page.locator('[data-topic^="trades."]:visible').count(), 0);
});

test('stale rows are greyed with their cause, and recover', async (t) => {
  const site = new Site(t);
  const [server, page] = await Promise.all([site.server(), newPage(t)]);
  const feed = site.publisher();
  feed.send(image('md.A', { bid: 1 }), { ...image('md.B', { bid: 2 }), stale: true }, image('md.C', { bid: 3 }));
  await page.goto(server.page);
  await shows(page, `${row('md.B', 'source-down')} .badge`, 'source-down');
  const colours = await Promise.all([row('md.A'), row('md.B', 'source-down')].map((each) => page.locator(`${each} .bid`).evaluate((cell) => getComputedStyle(cell).color)));
  assert.notEqual(colours[0], colours[1]);

  await server.stop();
  await shows(page, `${row('md.A', 'disconnected')} .bid`, '1');
  await shows(page, '#connection', 'Reconnecting');
  feed.send(image('md.A', { bid: 5 }), { topic: 'md.C', kind: 'delete' });
  await site.server({ url: server.url });
  await shows(page, `${row('md.A')} .bid`, '5');
  await shows(page, '#count-all', '2');
  await shows(page, '#prints', 'Some may be missing: disconnected');
  await feed.stop('SIGTERM');
  await shows(page, `${row('md.A', 'publisher-ended')} .badge`, 'publisher-ended');
});

test('an empty server, records of any shape, the keyboard, the watch list and a narrow window', async (t) => {
  const site = new Site(t);
  const [server, page] = await Promise.all([site.server(), newPage(t, { width: 360, height: 640 })]);
  await page.goto(server.page);
  await shows(page, '#empty', 'No instruments yet');
  const markup = '<img src=x onerror=alert(1)>';
  const feed = site.publisher();
  feed.send(image('a.%3Cimg%20src=x%3E', { [markup]: markup, list: [{ n: 1 }] }), { topic: 'b.note', kind: 'image', text: markup }, image('c.50%', { bid: 'none', ask: [] }),
    { topic: 'd', kind: 'image', base64: '/wA=' }, '{"topic":"md.BRK%2EB","kind":"image","fields":{"bid":9007199254740993,"ask":1234.56780}}');
  await shows(page, `${row('a.%3Cimg%20src=x%3E')} .name`, '<img src=x>');
  await shows(page, '#fields', `${markup}${markup}list{n 1}`);
  await shows(page, row('b.note'), markup);
  await shows(page, row('c.50%'), 'none');
  await shows(page, row('d'), '2 bytes');
  await shows(page, row('md.BRK%2EB'), '9,007,199,254,740,9931,234.56780');
  feed.send({ topic: 'trades.odd', kind: 'event', fields: { note: markup } });
  await shows(page, '#prints', markup);
  assert.equal(await page.locator('main img').count(), 0);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);

  await page.keyboard.type('/brk.b');
  await shows(page, '#detail-name', 'BRK.B');
  await page.keyboard.press('Enter');
  await page.keyboard.press('Space');
  await page.click('#show-watched');
  await page.reload();
  await page.waitForSelector(row('md.BRK%2EB'));
  assert.equal(await page.locator('#rows .row:visible').count(), 1);
  feed.send({ topic: 'md.BRK%2EB', kind: 'delete' });
  await shows(page, row('md.BRK%2EB', 'no data'), 'no data');
  feed.send(image('md.BRK%2EB', { bid: 77 }));
  await shows(page, row('md.BRK%2EB'), '77');
});

test('it asks for a log-in when the server wants one', async (t) => {
  const site = new Site(t);
  const rules = `[jwt]\nsecret = "${SECRET}"\n[[user]]\nname = "ann"\nsubscribe = ["md.>"]\ndeny_subscribe = ["md.B"]\n`;
  const [server, page] = await Promise.all([site.server({ more: `${rules}password = "${hashOf('right')}"` }), newPage(t)]);
  site.publisher().send(image('md.A', { bid: 1 }), image('md.B', { bid: 2 }));
  await page.goto(server.page);
  await page.fill('[name=user]', 'ann');
  for (const password of ['wrong', 'right']) {
    await page.fill('[name=password]', password);
    await page.keyboard.press('Enter');
    if (password === 'wrong') await shows(page, '#log-in-error', 'password');
  }
  await page.waitForSelector(row('md.A'));
  await shows(page, '#server', 'ann at');
  assert.equal(await page.locator('#rows .row:visible').count(), 1);

  await server.reload(rules);
  await shows(page, '#connection', 'Logged out');
  await page.waitForSelector('#rows .row:visible', { state: 'hidden' });
  await page.fill('[name=token]', tokenFor('ann', 600));
  await page.click('[type=submit]');
  await page.waitForSelector(row('md.A'));
  await page.waitForSelector('#log-in', { state: 'hidden' });
});

test('a flood of trades is left off the page, apart from those in view', async (t) => {
  const site = new Site(t);
  const [server, page] = await Promise.all([site.server(), newPage(t)]);
  const feed = site.publisher();
  feed.send(...oneTo(1000).map((n) => image(`md.S${n}`, { bid: 1 })));
  const witness = await watch(await site.client(server.url), 'md.S1000');
  await until(() => witness.has('image'));
  const stream = feed.stream(10_000, (n) => ({ topic: `trades.S${1 + (n % 1000)}`, kind: 'event', fields: { price: n } }));
  await page.goto(server.page);
  await page.waitForSelector('#tape-selected[aria-pressed=true]');
  await shows(page, '#count-all', '1,000');
  await shows(page, `${row('md.S1')} .last`, /\d/);
  const [sent, delivered] = [stream.sent(), await server.metric('delivered_total')];
  await until(() => stream.sent() > sent + 10_000);
  assert.ok((await server.metric('delivered_total')) - delivered < 2000);
});
