import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Dispatcher } from '../client/dispatcher.js';
import { Follower } from '../client/follower.js';
import { Topic } from '../client/held.js';

test('an event is known again though a whole floor publishes on its topic', () => {
  const topic = new Topic('orders', new Follower({ patterns: ['orders'], everyTick: false }, () => {}, new Dispatcher()));
  const origins = Array.from({ length: 10_000 }, (_, n) => `origin ${n}`);
  assert.ok(origins.every((origin) => topic.advance(origin, 1)));
  assert.ok(!origins.some((origin) => topic.advance(origin, 1)));
});
