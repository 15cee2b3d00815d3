// The client in Node, against the real server.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import test from 'node:test';
import { Decimal, Float, Timestamp } from '../client/index.js';
import { Log, oneTo, watch } from './log.js';
import { run, secureListener, Site } from './programs.js';
import { sleep, until } from './wait.js';
import { cuttableWire } from './wire.js';

/** @param {number} n */
const tick = (n) => ({ topic: 'md.A', kind: 'update', fields: { n, other: -n } });

test('every type of value and extension is the same to Go and to JavaScript', async (t) => {
  const site = new Site(t);
  const { url } = await site.server();
  const client = await site.client(url);
  const log = await watch(client, '>');
  const body = '"fields":{"i":-9223372036854775808,"p":1.50,"d":900719925474099.3,"e":1e8,"f":{"float":0.1},"s":"é😀","b":{"base64":"/w=="},'
    + '"t":{"time":"9999-12-31T23:59:59.999999999Z"},"l":[{"y":true},{}]}';
  site.publisher().send(`{"topic":"from.go","kind":"image",${body},"lasting":true,"expires":"2100-01-01T00:00:00Z","headers":{"a":"b"},"key":"k"}`);
  const { fields, extensions, time } = await until(() => log.deliveries[1]);
  assert.deepEqual(fields.values().slice(0, 8), [-(2n ** 63n), new Decimal(150, -2), new Decimal(9007199254740993n, -1), new Decimal(1, 8),
    new Float(0.1), 'é😀', Uint8Array.of(255), new Timestamp(253402300799, 999999999)]);
  assert.deepEqual({ ...extensions, headers: { ...extensions.headers } }, { lasting: true, expires: new Date('2100-01-01'), headers: { a: 'b' }, key: 'k' });
  assert.ok(Math.abs(Number(time?.toDate()) - Date.now()) < 60_000);

  await client.publish('from.js', { kind: 'image', fields, ...extensions });
  const snap = run(t, 'spillway', ['snap', '--bus', site.bus, '--json', 'from.js']);
  await snap.exited;
  for (const part of [body, '"lasting":true', '"expires":"2100-01-01T00:00:00Z"', '"headers":{"a":"b"}', '"key":"k"']) assert.ok(snap.output().includes(part), snap.output());
});

test('after a break no event is lost or repeated, and only what changed is sent', async (t) => {
  const site = new Site(t);
  const { url } = await site.server();
  const wire = await cuttableWire(t, url);
  const feed = site.publisher();
  const witness = await watch(await site.client(url), 'md.*');
  feed.send(...['changed', 'deleted', 'same'].map((name) => ({ topic: `md.${name}`, kind: 'image', fields: { a: 1, b: 1 } })));
  await until(() => witness.has('image md.same'));
  const client = await site.client(wire.url);
  const [state, events] = [await watch(client, 'md.*'), await watch(client, 'trades.A')];
  const trades = feed.stream(2000, (n) => ({ topic: 'trades.A', kind: 'event', fields: { n } }));
  await until(() => events.values('n').length > 2500); // past a checkpoint
  state.take();

  wire.cut();
  feed.send({ topic: 'md.changed', kind: 'update', fields: { a: 2 } }, { topic: 'md.deleted', kind: 'delete' });
  await until(() => witness.has('delete') && client.status.state === 'reconnecting');
  await assert.rejects(client.publish('orders.A', {}), { code: 'disconnected' });
  wire.mend();
  await until(() => state.has('snapshot-end'));
  assert.deepEqual(state.take().sort(), ['delete md.deleted', 'image md.changed a=2 b=1', 'live md.changed', 'live md.same', 'snapshot-end',
    'stale md.changed disconnected', 'stale md.deleted disconnected', 'stale md.same disconnected']);
  feed.send({ topic: 'md.same', kind: 'update', fields: { b: 3 } });
  await until(() => state.has('update md.same a=1 b=3'));
  const last = trades.stop();
  await until(() => events.values('n').includes(last));
  assert.deepEqual([events.values('n'), events.has('gap')], [oneTo(last), false]);
});

for (const signal of /** @type {const} */ (['SIGTERM', 'SIGKILL'])) {
  test(`after ${signal} a client goes to the other server, and loses no event unannounced`, async (t) => {
    const site = new Site(t);
    const [first, second] = await Promise.all([site.server(), site.server()]);
    const client = await site.client([first.url, second.url]);
    const log = await watch(client, '>');
    const feed = site.publisher().stream(2000, (n) => (n % 2 ? { topic: 'trades.A', kind: 'event', fields: { trade: (n + 1) / 2 } } : tick(n)));
    await until(() => log.values('trade').length > 1200);
    log.take();
    await first.stop(signal);
    await until(() => log.has('snapshot-end') && log.has('live md.A'));
    const sent = feed.stop();
    await until(() => log.values('trade').includes(Math.ceil(sent / 2)) && log.values('n').includes(sent - (sent % 2)));
    const states = log.values('n').map(Number);
    assert.deepEqual(states, states.toSorted((x, y) => x - y));
    assert.deepEqual([client.status.server, log.values('trade'), log.has('gap')], [second.url, oneTo(Math.ceil(sent / 2)), signal === 'SIGKILL']);
  });
}

test('half of the clients reconnect at once with 500 topics each, and the others notice nothing', async (t) => {
  const site = new Site(t);
  const { url } = await site.server();
  const wire = await cuttableWire(t, url);
  const topics = oneTo(500).map((n) => `md.T${n}`);
  const logs = await Promise.all(oneTo(20).map(async (n) => watch(await site.client(n % 2 ? wire.url : url, { maxLag: Infinity }), topics)));
  const feed = site.publisher();
  for (const n of [1, 2]) {
    feed.send(...topics.map((topic) => ({ topic, kind: 'update', fields: { n } })));
    wire.mend();
    await until(() => logs.every((log) => log.values('n').filter((value) => value === n).length === topics.length));
    if (n === 1) wire.cut();
  }
  assert.deepEqual(logs.map((log) => log.has('stale')), oneTo(20).map((n) => n % 2 === 1));
});

const slowHandlers = {
  'a blocking': () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2),
  'an async': () => sleep(2),
};
for (const [name, work] of Object.entries(slowHandlers)) {
  test(`${name} handler that is slow gets merged, whole records`, async (t) => {
    const site = new Site(t);
    const client = await site.client((await site.server()).url);
    let [count, newest] = [0, 0];
    client.subscribe('md.A', ({ kind, fields }) => {
      if (!kind) return undefined;
      count++;
      newest = Number(fields.get('n'));
      assert.equal(fields.get('other'), -newest);
      return work();
    });
    const feed = site.publisher().stream(10_000, tick);
    await until(() => feed.sent() > 30_000);
    const [last, before] = [feed.stop(), count];
    await until(() => newest === last);
    assert.ok(count - before < 1000, `${count - before} of ${last} changes were waiting`);
  });
}

test('rate, fields and bandwidth change while live', async (t) => {
  const site = new Site(t);
  const client = await site.client((await site.server()).url);
  const log = await watch(client, 'md.A', { maxRate: 5 });
  site.publisher().stream(1000, tick);
  /** @param {(step: number) => boolean} wanted of the last five changes */
  const steps = (wanted) => until(() => {
    const seqs = log.deliveries.filter(({ kind }) => kind).slice(-6).map(({ seq }) => seq);
    return seqs.length === 6 && seqs.slice(1).every((seq, at) => wanted(seq - seqs[at]));
  }, String(wanted));
  await steps((step) => step > 100);
  log.subscription.modify({ maxRate: 0 });
  await steps((step) => step === 1);
  client.setBandwidth(200);
  await steps((step) => step > 20);
  client.setBandwidth(0);
  log.subscription.modify({ fields: ['other'] });
  await steps((step) => step === 1);
  await until(() => log.deliveries.at(-1)?.fields.keys().join() === 'other');
});

test('a stuck handler makes state lag, and it recovers', async (t) => {
  const site = new Site(t);
  const client = await site.client((await site.server({ more: '[server]\nheartbeat = "300ms"' })).url, { maxLag: 500 });
  const log = new Log();
  client.subscribe('md.A', (delivery) => (log.handler(delivery), delivery.kind && until(() => client.status.lagging)));
  site.publisher().send(tick(1));
  await until(() => log.has('live'));
  assert.deepEqual(log.take().filter((line) => line !== 'snapshot-end').slice(0, 3), ['image md.A n=1 other=-1', 'stale md.A lagging', 'live md.A']);
});

test('a reply reaches the asker only', async (t) => {
  const site = new Site(t);
  const { url } = await site.server();
  const [asker, desk] = [await site.client(url), await site.client(url)];
  const everything = await watch(desk, '>');
  desk.subscribe('ask.double', (request) => request.kind && desk.reply(request, { fields: { n: 2 * Number(request.fields.get('n')) } }));
  await watch(desk, 'behind.it');
  const replies = await Promise.all(oneTo(50).map((n) => asker.request('ask.double', { fields: { n } })));
  assert.deepEqual(replies.map(({ fields }) => fields.get('n')), oneTo(50).map((n) => 2 * n));
  await until(() => everything.values('n').length >= 50);
  assert.deepEqual(everything.values('n'), oneTo(50));
  await assert.rejects(asker.request('ask.nobody', {}, { timeout: 50 }), { code: 'timeout' });
  await assert.rejects(asker.request('_sys.x', {}), { final: true });
});

test('a message of the largest size crosses TLS and WebSocket both ways', async (t) => {
  const site = new Site(t);
  const listener = secureListener();
  const { url } = await site.server(listener);
  await assert.rejects(site.client(url), /self-signed certificate/);
  const client = await site.client(url, { socketOptions: { ca: readFileSync(listener.certificate) } });
  const log = await watch(client, 'big');
  const data = new Uint8Array(randomBytes((1 << 20) - 32));
  await client.publish('big', { data });
  const got = await until(() => log.deliveries[1]);
  assert.ok(Buffer.from(data).equals(got.data ?? new Uint8Array()));
  await assert.rejects(client.publish('big', { data: new Uint8Array(1 << 20) }), { code: 'limit' });
});
