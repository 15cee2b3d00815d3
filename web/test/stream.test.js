// The client against scripted frames, in virtual time.
import assert from 'node:assert/strict';
import test from 'node:test';
import { Decimal } from '../client/index.js';
import { frame, Type } from '../client/protocol.js';
import { Writer } from '../client/wire.js';
import { connectFake, scripted, virtualTime } from './fake.js';
import { Channel, checkpoint, goodbye, join, numbers, snapshotEnd, welcome } from './frames.js';
import { Log, oneTo } from './log.js';

const [a, b] = [new Channel(1), new Channel(300)];

/** @param {string} text */
const hex = (text) => new Uint8Array(Buffer.from(text.replaceAll(' ', ''), 'hex'));

const session = join([
  a.open(1, 'md.A'), a.image(1, { bid: Decimal.parse('187.25'), venue: 'Zürich', big: 2n ** 62n }), snapshotEnd(1, { incomplete: true }),
  frame(Type.PING, numbers(5)), frame(0x9f, numbers(1)), frame(0xff, numbers(1)), a.update(2, { venue: null, ask: 1 << 30, bid: -3 }),
  b.open(1, 'md.B'), b.event(1, { note: 'x'.repeat(130) }), frame(Type.LOST, numbers(4, 6), 300), a.update(2, {}, { cause: 2 }),
  frame(Type.GAP, numbers(0, 0, 4).list(['*.A'])), frame(Type.GAP, numbers(0, 0, 4).list(['other.>'])), frame(Type.COMPLETE, new Writer()),
  a.delete(3), frame(Type.CLOSE, new Writer(), 1), frame(Type.DENIED, numbers(1, 300).text('md.B')),
]);
const sessionLines = [
  'image md.A bid=187.25 venue=Zürich big=4611686018427387904', 'snapshot-end incomplete', 'update md.A bid=-3 big=4611686018427387904 ask=1073741824',
  `event md.B note=${'x'.repeat(130)}`, 'gap md.B overflow 4', 'stale md.A publisher-silent', 'gap bus-loss', 'complete', 'delete md.A', 'denied md.B',
];

test('the example of the protocol page', async (t) => {
  const { socket, log } = await scripted(t);
  assert.deepEqual(socket().sent.filter(({ type }) => type === Type.HELLO || type === Type.SUBSCRIBE).map(({ payload }) => payload),
    [hex('08 7370696c6c776179 01 808004 00 00 00 00'), hex('01 00 00 01 04 6d642e2a 00')]);
  socket().receive(hex('01 07 20 01 04 6d642e41 01 1b 42 0000000000000007 0000000000000001 01 01 03 626964 22caa402'),
    hex('00 0c 22 01 00 0000000000000001 00 01 0f 43 0000000000000002 02 00 22cca402'));
  assert.deepEqual(log.take(), ['image md.A bid=187.25', 'snapshot-end', 'update md.A bid=187.26']);
  const { origin, seq, time } = log.deliveries[2];
  assert.deepEqual([origin, seq, time?.nanoseconds], ['0000000000000007', 2, 2]);
});

test('input may be cut at any byte, and at every byte', async (t) => {
  virtualTime(t);
  const all = join([welcome(), session]);
  const cuts = [...oneTo(all.length).map((at) => [all.subarray(0, at), all.subarray(at)]), [...all].map((byte) => Uint8Array.of(byte))];
  for (const pieces of cuts) {
    const { client, sockets: [socket] } = await connectFake({}, (each) => {
      const greeting = welcome().length;
      each.open();
      // The subscription must be made between the welcome and the rest.
      for (let got = 0; got < greeting; got += pieces.shift()?.length ?? 0) {
        if (got + pieces[0].length > greeting) pieces.splice(0, 1, pieces[0].subarray(0, greeting - got), pieces[0].subarray(greeting - got));
        each.receive(pieces[0]);
      }
    });
    const log = new Log();
    client.subscribe('md.*', log.handler);
    for (const piece of pieces) socket.receive(piece);
    client.close();
    assert.deepEqual(log.take(), sessionLines);
    assert.deepEqual([...log.deliveries[2].changed], [['venue', null], ['ask', 1 << 30], ['bid', -3]]);
    assert.equal(socket.last(Type.PONG), 5);
  }
});

test('any damaged byte at worst costs the connection', async (t) => {
  const { client, socket, log, breakAndReturn } = await scripted(t);
  /** @type {Set<string | undefined>} */
  const outcomes = new Set();
  for (let at = 0; at < session.length; at++) {
    for (const flip of [0x01, 0x80]) {
      socket().receive(session.with(at, session[at] ^ flip));
      outcomes.add(client.status.error?.code);
      await breakAndReturn();
      log.take();
      socket().receive(a.open(1, 'md.A'), a.image(1, { right: 1 }, { origin: BigInt(1000 + 2 * at + (flip & 1)) }));
      assert.ok(log.has('image md.A right=1'), `after byte ${at}`);
    }
  }
  assert.deepEqual(outcomes, new Set([undefined, 'malformed']));
});

test('updates agree with a plain map', async (t) => {
  const { socket, log } = await scripted(t);
  let seed = 1;
  const random = (/** @type {number} */ below) => (seed = (seed * 48271) % 0x7fffffff) % below;
  const value = () => [null, random(128), -random(2 ** random(31)) - 1, new Decimal(random(2 ** random(31)), -1 - random(40)), `t${random(3)}`][random(5)];
  const model = new Map();
  socket().receive(a.open(1, 'md.A'), a.image(1, {}));
  for (let seq = 2; seq < 2000; seq++) {
    const changes = Object.fromEntries(Array.from({ length: 1 + random(20) }, () => [`f${random(40)}`, seq < 30 ? (value() ?? 0) : value()]));
    for (const [name, each] of Object.entries(changes)) void (each === null ? model.delete(name) : model.set(name, each));
    socket().receive(a.update(seq, changes));
    const { fields, changed } = log.deliveries[seq - 1];
    assert.deepEqual([new Map(fields), changed.toObject(), fields.get('f7')], [model, changes, model.get('f7')]);
  }
});

test('a malformed frame names its byte, and the state is asked for afresh', async (t) => {
  const { client, socket, breakAndReturn, resumption } = await scripted(t);
  const before = [snapshotEnd(1), checkpoint(0, 9n, 50, 60)];
  socket().receive(...before, a.update(2, { a: 1 }));
  assert.equal(client.status.error?.message, `malformed frame at byte ${join([welcome(), ...before]).length} from ws://localhost:1: channel 1 is not open`);
  await breakAndReturn();
  assert.deepEqual(resumption().place, [9, 0, 60]);
});

test('resuming gives the place, skips repeats and finds deletions', async (t) => {
  const { socket, log, advance, breakAndReturn, resumption } = await scripted(t);
  const c = new Channel(2);
  socket().receive(a.open(1, 'md.A'), a.image(4, { n: 4 }), c.open(1, 'md.C'), c.image(1, {}), snapshotEnd(1, { events: 70 }), b.open(1, 'md.B'), b.event(8, { n: 8 }));
  socket().receive(checkpoint(socket().last(Type.PROBE) ?? 0));
  await advance(1000);
  socket().receive(checkpoint(socket().last(Type.PROBE) ?? 0, 9n, 50, 60), frame(Type.CLOSE, new Writer(), 300));
  log.take();
  const away = await breakAndReturn();
  assert.deepEqual(resumption(), { flags: 2, place: [9, 50, 70], lookBack: away + 500 });
  socket().receive(a.open(1, 'md.A'), a.same(4), snapshotEnd(1), c.open(1, 'md.B'), c.event(8, { n: 8 }), c.event(9, { n: 9 }), c.event(1, { n: 1 }, { origin: 8n }),
    c.event(9, { n: 9 }), a.update(5, { n: 5 }));
  assert.deepEqual(log.take(), ['stale md.A disconnected', 'stale md.C disconnected', 'live md.A', 'delete md.C', 'snapshot-end',
    'event md.B n=9', 'event md.B n=1', 'update md.A n=5']);
});

test('the state position is dropped after a cut snapshot or other fields, and a move is flagged', async (t) => {
  const { socket, subscription, breakAndReturn, resumption } = await scripted(t);
  socket().receive(snapshotEnd(1), checkpoint(0, 9n, 50, 60), goodbye(6, 'move'));
  await breakAndReturn();
  assert.deepEqual([resumption().flags, resumption().place], [6, [9, 50, 60]]);
  await breakAndReturn();
  assert.deepEqual([resumption().flags, resumption().place], [2, [9, 0, 60]]);
  socket().receive(snapshotEnd(1), checkpoint(0, 9n, 51, 61));
  subscription.modify({ fields: ['bid'] });
  await breakAndReturn();
  assert.deepEqual(resumption().place, [9, 0, 61]);
});

test('state never goes backwards on a server that is behind', async (t) => {
  const { socket, log, breakAndReturn } = await scripted(t);
  socket().receive(a.open(1, 'md.A'), a.image(5, { n: 5 }), snapshotEnd(1));
  log.take();
  await breakAndReturn();
  socket().receive(a.open(1, 'md.A'), a.image(3, { n: 3 }), snapshotEnd(1), a.update(4, { n: 4 }), checkpoint(0));
  assert.deepEqual(log.take(), ['stale md.A disconnected', 'snapshot-end']);
  socket().receive(a.update(6, { m: 6 }));
  assert.deepEqual(log.take(), ['image md.A n=4 m=6', 'live md.A']);
});

test('a selection of fields does not wait for ever for a change that is not sent', async (t) => {
  const { socket, log, breakAndReturn } = await scripted(t, { fields: ['n'] });
  socket().receive(a.open(1, 'md.A'), a.image(5, { n: 1 }), snapshotEnd(1));
  await breakAndReturn();
  log.take();
  socket().receive(a.open(1, 'md.A'), a.image(4, { n: 1 }), snapshotEnd(1), checkpoint(0));
  assert.deepEqual(log.take(), ['snapshot-end', 'image md.A n=1', 'live md.A']);
});

test('with every tick, an image that skips is a gap', async (t) => {
  const { socket, log, breakAndReturn } = await scripted(t, { everyTick: true });
  socket().receive(a.open(1, 'md.A'), a.image(1, { n: 1 }), snapshotEnd(1));
  for (const [n, lines] of Object.entries({ 1: [], 2: ['image md.A n=2'], 4: ['gap md.A disconnected', 'image md.A n=4'] })) {
    await breakAndReturn();
    log.take();
    socket().receive(a.open(1, 'md.A'), a.image(Number(n), { n: Number(n) }), snapshotEnd(1));
    assert.deepEqual(log.take(), [...lines, 'live md.A', 'snapshot-end']);
  }
});

test('state is stale while the lag is over the limit', async (t) => {
  const { client, socket, log, advance } = await scripted(t);
  socket().receive(a.open(1, 'md.A'), a.image(1, {}), b.open(1, 'md.B'), b.image(1, {}, { cause: 1 }));
  log.take();
  await advance(1900);
  assert.deepEqual(log.take(), []);
  await advance(200);
  socket().receive(a.update(2, { n: 2 }), checkpoint(socket().last(Type.PROBE) ?? 0));
  assert.deepEqual([log.take(), client.status.lagging, client.lag], [['stale md.A lagging', 'update md.A n=2 lagging'], true, 2100]);
  await advance(1000);
  socket().receive(checkpoint(socket().last(Type.PROBE) ?? 0));
  assert.deepEqual([log.take(), client.status.lagging], [['live md.A'], false]);
});
