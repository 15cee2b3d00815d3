// Credit, heartbeats, retries and publishing, against scripted servers in virtual time.
import assert from 'node:assert/strict';
import test from 'node:test';
import { connect } from '../client/index.js';
import { frame, Type } from '../client/protocol.js';
import { CreditWindow, FIRST_WINDOW, MAX_WINDOW } from '../client/window.js';
import { connectFake, FakeSocket, scripted, virtualTime } from './fake.js';
import { Channel, goodbye, join, numbers, snapshotEnd, welcome } from './frames.js';
import { oneTo } from './log.js';
import { settle } from './wait.js';

const a = new Channel(1);

test('the window follows the reader and the feed', () => {
  /** @type {(feed: number, pace: number) => number} the credit out after two seconds, both in bytes a millisecond */
  const creditAfter = (feed, pace) => {
    const window = new CreditWindow(1);
    let [consumed, limit] = [0, FIRST_WINDOW];
    for (let now = 1; now <= 2000; now++) {
      const done = Math.min(feed, pace, limit - consumed);
      limit = window.advance((consumed += done), done / pace, now) || limit;
    }
    return limit - consumed;
  };
  assert.ok(creditAfter(1e6, 1e6) > MAX_WINDOW / 2, 'a fast reader of a fast feed is not held back');
  assert.ok(creditAfter(1e6, 10) <= 1100, 'a slow reader has about 50 ms of work out');
  const quiet = creditAfter(10, 1e6);
  assert.ok(quiet >= FIRST_WINDOW / 2 && quiet <= FIRST_WINDOW, `${quiet} bytes would wait for a blocked thread`);
});

test('an async handler holds back deliveries and credit, but not control frames', async (t) => {
  const { client, socket, advance } = await scripted(t);
  /** @type {unknown[]} */
  const seen = [];
  client.subscribe('x', async (delivery) => {
    await client.publish('echo', { fields: delivery.fields });
    seen.push(delivery.fields.get('n'));
  });
  const [first, second] = [[a.open(2, 'x'), a.image(1, { n: 1 })], a.update(2, { n: 2 })];
  socket().receive(...first);
  await advance(100);
  socket().receive(second, frame(Type.PING, numbers(9)));
  await settle();
  assert.deepEqual([socket().frames(Type.PUBLISH).length, socket().last(Type.PONG)], [1, 9]);
  assert.ok(socket().credit < join(first).length);
  for (const number of [1, 2]) {
    socket().receive(frame(Type.HANDLED, numbers(number)));
    await settle();
    assert.deepEqual(seen, oneTo(number));
  }
  assert.ok(socket().credit > join([...first, second]).length);
});

test('a handler may close its subscription, and frames on the way are skipped', async (t) => {
  const { client, socket } = await scripted(t);
  let count = 0;
  const subscription = client.subscribe('x', () => (count++, subscription.close()));
  socket().receive(a.open(2, 'x'), a.image(1, {}), a.update(2, { n: 1 }), snapshotEnd(2));
  assert.deepEqual([count, await subscription.done, client.status.state], [1, null, 'connected']);
});

test("a handler's exception is the application's, and deliveries go on", async (t) => {
  const { client, socket } = await scripted(t);
  /** @type {unknown[]} */
  const uncaught = [];
  t.mock.method(globalThis, 'queueMicrotask', (/** @type {() => void} */ task) => Promise.resolve().then(task).catch((error) => uncaught.push(error.message)));
  client.subscribe('x', ({ seq }) => (seq === 2 ? Promise.reject(new Error('2')) : assert.fail(String(seq))));
  socket().receive(a.open(2, 'x'), ...oneTo(3).map((seq) => a.event(seq, {})));
  await settle();
  assert.deepEqual([uncaught, client.status.state], [['1', '2', '3'], 'connected']);
});

test('heartbeats need no timers, and a silent server is given up', async (t) => {
  const { client, socket, advance } = await scripted(t);
  const { now } = performance;
  const pings = socket().frames(Type.PING).length;
  for (const second of oneTo(40)) {
    performance.now = () => 1000 * second;
    socket().receive(frame(Type.PING, numbers(0)));
  }
  performance.now = now;
  await settle();
  assert.equal(socket().frames(Type.PING).length, pings + 40);
  await advance(4000);
  assert.equal(client.status.state, 'connected');
  await advance(1000);
  assert.match(client.status.error?.message ?? '', /silent for 4000 ms/);
});

for (const [when, greeting] of Object.entries({ 'in place of': [], after: [welcome()] })) {
  test(`clients spread out and back off when told to try later ${when} the welcome`, async (t) => {
    const advance = virtualTime(t);
    let seed = 1;
    t.mock.method(Math, 'random', () => (seed = (seed * 48271) % 0x7fffffff) / 0x7fffffff);
    const crowd = await Promise.all(oneTo(100).map(async () => {
      /** @type {number[]} */
      const times = [];
      const { client, sockets } = await connectFake({}, (socket, count) => {
        if (count > 1) times.push(performance.now());
        socket.open(...(count > 1 ? [...greeting, goodbye(3, 'try later')] : [welcome()]));
      });
      t.after(() => client.close());
      sockets[0].receive(goodbye(3, 'try later'));
      return times;
    }));
    await advance(500, 10);
    await advance(29_500);
    assert.ok(new Set(crowd.map(([first]) => first)).size >= 20);
    for (const times of crowd) assert.ok(times.length >= 8 && times.length <= 26, `${times.length} attempts in 30 s`);
  });
}

test('the first connection tries each server, and a refused log-in is an error only then', async (t) => {
  const advance = virtualTime(t);
  const servers = ['ws://localhost:1', 'ws://localhost:2'];
  await assert.rejects(connectFake({}, (socket) => socket.open(goodbye(5, 'wrong password')), servers), { code: 'log-in', message: 'wrong password' });
  await assert.rejects(connectFake({}, (socket) => socket.message('hello')), /does not speak the stream protocol/);
  const silent = assert.rejects(connectFake({ timeout: 100 }, () => {}, servers), /no welcome from ws:\/\/localhost:2 within 100 ms/);
  await advance(500);
  await silent;

  const answers = [goodbye(3, 'full'), welcome(), goodbye(5, 'expired'), welcome(), goodbye(101, 'no common version')];
  const connecting = connectFake({}, (socket, count) => socket.open(answers[count - 1]), servers);
  await advance(100);
  const { client, sockets } = await connecting;
  const { done } = client.subscribe('a', () => {});
  assert.equal(client.status.server, servers[1]);
  sockets[1].break();
  await advance(3000);
  assert.deepEqual([sockets.length, client.status.state], [4, 'connected']);
  sockets[3].break();
  await advance(20_000);
  assert.deepEqual([sockets.length, client.status.state, (await done)?.code], [5, 'closed', 'version']);
});

for (const [code, patience] of [[1, 0], [2, 30_000]]) {
  test(`one gap is reported when no server answers ${patience} ms after goodbye ${code}`, async (t) => {
    const { socket, log, advance, breakAndReturn } = await scripted(t);
    socket().receive(snapshotEnd(1), goodbye(code, 'bye'));
    log.take();
    const away = await breakAndReturn({ pieces: [goodbye(3, 'try later')] });
    await advance(patience - away - 500);
    assert.equal(log.has('gap'), patience === 0);
    await advance(20_000);
    assert.deepEqual(log.take(), ['gap disconnected']);
  });
}

test('publishes wait for credit within a bound, and a break says which are unknown', async (t) => {
  const { client, socket, breakAndReturn } = await scripted(t);
  const data = new Uint8Array(100_000);
  const outcomes = oneTo(14).map(() => client.publish('a', { data }).then(() => 'done', (error) => error.code));
  await settle();
  assert.equal(socket().frames(Type.PUBLISH).length, 1);
  socket().receive(frame(Type.CREDIT, numbers(350_000)), frame(Type.REJECTED, numbers(2, 104).text('no')), frame(Type.HANDLED, numbers(3)));
  socket().break();
  await assert.rejects(client.publish('a', {}), { code: 'disconnected' });
  assert.deepEqual(await Promise.all(outcomes), ['done', 'not-entitled', 'done', 'unknown', ...Array(7).fill('disconnected'), ...Array(3).fill('busy')]);
  await breakAndReturn();
  await assert.rejects(client.publish('a', { data: new Uint8Array(1 << 20) }), /the server's limit is 1048576/);
  assert.equal(socket().frames(Type.PUBLISH).length, 0);
});

test('after a reconnection an update needs an image first', async (t) => {
  const { client, socket, breakAndReturn } = await scripted(t);
  const lost = assert.rejects(client.publish('a', { kind: 'update', fields: { n: 1 } }), { code: 'unknown' });
  await breakAndReturn();
  await assert.rejects(client.publish('a', { kind: 'update', fields: { n: 2 } }), /send an image first/);
  const refused = assert.rejects(client.publish('a', { kind: 'image' }), { code: 'not-entitled' });
  socket().receive(frame(Type.REJECTED, numbers(1, 104).text('no')), frame(Type.HANDLED, numbers(1)));
  await refused;
  await assert.rejects(client.publish('a', { kind: 'update', fields: { n: 2 } }), /send an image first/);
  const sent = [client.publish('a', { kind: 'image' }), client.publish('a', { kind: 'update', fields: { n: 3 } })];
  socket().receive(frame(Type.HANDLED, numbers(3)));
  await Promise.all([lost, ...sent]);
});

test('wrong settings are refused before anything is sent', async (t) => {
  const WebSocket = FakeSocket;
  await assert.rejects(connect('tcp://127.0.0.1:7700', { WebSocket }), /ws:\/\/host:port/);
  await assert.rejects(connect('ws://desk.example', { WebSocket, password: 'p' }), /unencrypted/);
  await assert.rejects(connect('ws://localhost', /** @type {object} */ ({ WebSocket, pasword: 'p' })), /no "pasword"/);
  await assert.rejects(connectFake({ token: () => Promise.reject(new Error('offline')) }), /token callback failed: Error: offline/);
  const { client } = await scripted(t);
  for (const terms of [{ maxRate: -1 }, { maxRate: NaN }, { maxRate: 1, everyTick: true }, { fields: [''] }]) {
    assert.throws(() => client.subscribe('a', () => {}, terms), /top rate|field name/);
  }
  client.close();
  assert.throws(() => client.subscribe('a', () => {}), { code: 'closed' });
});
