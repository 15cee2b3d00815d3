import { checkKeys } from './envelope.js';

/**
 * @typedef {object} Status
 * @property {'connected' | 'reconnecting' | 'closed'} state
 * @property {string} server the one in use, or last tried
 * @property {boolean} lagging
 * @property {import('./errors.js').SpillwayError | null} error why it is not connected
 */

/**
 * Times are in milliseconds.
 * @typedef {object} Options
 * @property {string} [name] what the server's log calls this client
 * @property {string} [user]
 * @property {string} [password]
 * @property {string | (() => string | Promise<string>)} [token] a function is asked at each connection, and before the token expires
 * @property {boolean} [insecure] allows a password or token over ws: beyond loopback
 * @property {number} [maxLag] beyond this, state shows as stale with the cause `lagging`; by default 2000
 * @property {number} [bandwidth] the most bytes a second; by default 0, no limit
 * @property {number} [hiddenRate] the top rate of each topic's state while the page is hidden; by default 1, and 0 for none
 * @property {number} [timeout] for one attempt to connect; by default 10000
 * @property {(status: Status) => void} [onStatus] called when the status changes, and after each failed attempt
 * @property {import('./socket.js').WebSocketClass} [WebSocket] by default the global one
 * @property {object} [socketOptions] a third argument for it, such as the `ca` and `cert` of the package `ws`
 */

/** @typedef {Required<Omit<Options, 'socketOptions'>> & Pick<Options, 'socketOptions'>} Settings */

const MAX_TIMER = 2 ** 31 - 1;
const MAX_INTERVAL = 3_600_000;

/**
 * @param {Options} options
 * @returns {Settings}
 */
export function settingsOf(options) {
  const defaults = {
    name: '', user: '', password: '', token: '', insecure: false, maxLag: 2000, bandwidth: 0, hiddenRate: 1, timeout: 10_000,
    onStatus: () => {}, WebSocket: globalThis.WebSocket, socketOptions: undefined,
  };
  checkKeys('a client', options, Object.keys(defaults));
  /** @type {Settings} */
  const settings = { ...defaults, ...Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)) };
  if (!settings.WebSocket) throw new TypeError('there is no global WebSocket: pass that of the package ws as the option WebSocket, or use Node 22');
  if (!(settings.maxLag > 0)) throw new RangeError('maxLag must be above 0; Infinity turns it off');
  checkTimeout(settings.timeout);
  checkBandwidth(settings.bandwidth);
  intervalOf(settings.hiddenRate);
  return settings;
}

/** @param {number} timeout */
export function checkTimeout(timeout) {
  if (!(timeout > 0 && timeout <= MAX_TIMER)) throw new RangeError(`a timeout must be from 1 to ${MAX_TIMER} ms`);
}

/** @param {number} bandwidth */
export function checkBandwidth(bandwidth) {
  if (!Number.isSafeInteger(bandwidth) || bandwidth < 0) throw new RangeError('a bandwidth must be a whole number of bytes a second, or 0 for no limit');
}

/**
 * The milliseconds between two changes.
 * @param {number} rate
 */
export function intervalOf(rate) {
  if (rate === 0) return 0;
  if (!(rate > 0 && 1000 / rate <= MAX_INTERVAL)) throw new RangeError(`a top rate of ${rate} a second is not at least one change an hour`);
  return 1000 / rate;
}

/**
 * @param {string | readonly string[]} servers
 * @param {Settings} settings
 */
export function checkServers(servers, { password, token, insecure }) {
  const urls = [servers].flat();
  if (urls.length === 0) throw new TypeError('a client needs a server');
  for (const server of urls) {
    const url = parseURL(server);
    if (!url || !/^wss?:$/.test(url.protocol) || url.username || url.password || url.hash) {
      throw new TypeError('a server must be of the form ws://host:port or wss://host:port');
    }
    const loopback = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname);
    if ((password || token) && url.protocol === 'ws:' && !loopback && !insecure) {
      throw new TypeError(`${server} would get the log-in unencrypted: use wss, or set the option insecure`);
    }
  }
  return urls;
}

/** @param {string} text */
function parseURL(text) {
  try {
    return new URL(text);
  } catch {
    return null;
  }
}
