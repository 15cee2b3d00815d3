// The client of a Spillway fan-out server, for browsers and Node.
export { Client, connect } from './client.js';
export { Delivery } from './delivery.js';
export { SpillwayError } from './errors.js';
export { Fields } from './fields.js';
export { escapeSegment, unescapeSegment } from './topics.js';
export { Decimal, Float, Timestamp } from './values.js';

/** @typedef {import('./envelope.js').Cause} Cause */
/** @typedef {import('./errors.js').ErrorCode} ErrorCode */
/** @typedef {import('./envelope.js').Extensions} Extensions */
/** @typedef {import('./delivery.js').Handler} Handler */
/** @typedef {import('./envelope.js').Kind} Kind */
/** @typedef {import('./envelope.js').Message} Message */
/** @typedef {import('./delivery.js').Notice} Notice */
/** @typedef {import('./options.js').Options} Options */
/** @typedef {import('./options.js').Status} Status */
/** @typedef {import('./subscription.js').SubscribeOptions} SubscribeOptions */
/** @typedef {import('./subscription.js').Subscription} Subscription */
/** @typedef {import('./subscription.js').Terms} Terms */
/** @typedef {import('./fields.js').Value} Value */
