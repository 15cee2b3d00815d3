// Log-in and entitlements, against the real server.
import assert from 'node:assert/strict';
import test from 'node:test';
import { watch } from './log.js';
import { hashOf, SECRET, Site, tokenFor } from './programs.js';
import { until } from './wait.js';
import { cuttableWire } from './wire.js';

const hash = hashOf('pässword');

/** @param {string} rules */
const ann = (rules) => `[[user]]\nname = "ann"\npassword = "${hash}"\n${rules}\n`;

test('a password logs in, and what the user may not do is refused', async (t) => {
  const site = new Site(t);
  const { url } = await site.server({ more: ann('subscribe = ["orders.>"]\npublish = ["orders.>"]') });
  await assert.rejects(site.client(url), { code: 'log-in' });
  await assert.rejects(site.client(url, { user: 'ann', password: 'password' }), { code: 'log-in' });
  const client = await site.client(url, { user: 'ann', password: 'pässword' });
  const log = await watch(client, ['orders.>', 'md.>']);
  await assert.rejects(client.publish('md.A', {}), { code: 'not-entitled' });
  await client.publish('orders.A', {});
  await until(() => log.has('event orders.A'));
  assert.deepEqual([client.user, log.deliveries.at(-1)?.extensions.user, log.has('denied md.>')], ['ann', 'ann', true]);
});

test('revoked data stays away across a resume, and returns when access does', async (t) => {
  const site = new Site(t);
  const allowed = ann('subscribe = ["md.>"]');
  const server = await site.server({ more: allowed });
  const wire = await cuttableWire(t, server.url);
  const log = await watch(await site.client(wire.url, { user: 'ann', password: 'pässword' }), 'md.>');
  site.publisher().stream(1000, (n) => ({ topic: n % 2 ? 'md.open' : 'md.secret', kind: 'update', fields: { n } }));
  await until(() => log.has('update md.secret'));
  await server.reload(`${allowed}deny_subscribe = ["md.secret"]`);
  await until(() => log.has('denied md.secret'));
  wire.cut();
  wire.mend();
  await until(() => log.has('live md.open'));
  assert.equal(log.take().findLast((line) => line.includes('md.secret')), 'denied md.secret');
  await server.reload(allowed);
  await until(() => log.has('image md.secret') && log.has('update md.secret'));
});

test('a token is renewed without a break, and a lapse is retried', async (t) => {
  const site = new Site(t);
  const { url } = await site.server({ more: `${ann('')}[jwt]\nsecret = "${SECRET}"\n[server]\nheartbeat = "300ms"` });
  await assert.rejects(site.client(url, { token: tokenFor('ann', -5) }), { code: 'log-in' });
  let [asked, offline] = [0, false];
  /** @type {string[]} */
  const statuses = [];
  const client = await site.client(url, {
    token: async () => (offline ? Promise.reject(new Error('offline')) : (asked++, tokenFor('ann', 2))),
    onStatus: ({ state, error }) => statuses.push(error?.message ?? state),
  });
  await until(() => asked > 4);
  assert.deepEqual(statuses, ['connected']);
  offline = true;
  await until(() => statuses.some((status) => status.includes('offline')));
  offline = false;
  await until(() => client.status.state === 'connected');
});
