import { until } from './wait.js';

/** Keeps what a subscription is given. */
export class Log {
  /** @type {import('../client/index.js').Delivery[]} */
  deliveries = [];
  #taken = 0;

  /** @param {import('../client/index.js').Delivery} delivery */
  handler = (delivery) => {
    this.deliveries.push(delivery.clone());
  };

  /** One line for each delivery since the last take. */
  take() {
    return this.deliveries.slice(this.#taken, (this.#taken = this.deliveries.length)).map(describe);
  }

  /** @param {string} start of a line since the last take */
  has(start) {
    return this.deliveries.slice(this.#taken).some((delivery) => describe(delivery).startsWith(start));
  }

  /** @param {string} name */
  values(name) {
    return this.deliveries.filter(({ fields }) => fields.has(name)).map(({ fields }) => fields.get(name));
  }
}

/** @param {import('../client/index.js').Delivery} delivery */
function describe({ notice, kind, topic, fields, stale, cause, lost, incomplete }) {
  const parts = [notice ?? kind, topic, ...[...fields].map(([name, value]) => `${name}=${String(value)}`), stale, cause, lost, incomplete && 'incomplete'];
  return parts.filter(Boolean).join(' ');
}

/** @type {(last: number) => number[]} */
export const oneTo = (last) => Array.from({ length: last }, (_, at) => at + 1);

/**
 * Subscribes, and waits for the snapshot.
 * @param {import('../client/index.js').Client} client
 * @param {string | string[]} patterns
 * @param {import('../client/index.js').SubscribeOptions} [terms]
 */
export async function watch(client, patterns, terms) {
  const log = new Log();
  const subscription = client.subscribe(patterns, log.handler, terms);
  await until(() => log.has('snapshot-end'));
  return Object.assign(log, { subscription });
}
