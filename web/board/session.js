import { connect, SpillwayError } from '../client/index.js';
import { byId, setText, setVisible } from './dom.js';
import { showConnection } from './footer.js';

/** @typedef {import('../client/index.js').Client} Client */
/** @typedef {{user?: string, password?: string, token?: string}} Credentials */

const RETRY_TIME = 3000;

/**
 * Stays connected to the server that the page came from, asking for a log-in whenever that is refused.
 * @param {{client: (client: Client | null) => void, status: () => void, logIn: () => void}} on
 */
export async function stayConnected(on) {
  const server = new URL('.', location.href).href.replace(/^http/, 'ws');
  const dialog = byId('log-in', HTMLDialogElement);
  dialog.addEventListener('cancel', (event) => event.preventDefault());
  /** @type {Credentials | null} kept only in memory */
  let credentials = null;
  for (;;) {
    const error = await serve(server, credentials ?? {}, on, () => dialog.close());
    if (error instanceof SpillwayError && error.code === 'log-in') {
      showConnection('logged out');
      on.logIn();
      credentials = await ask(dialog, credentials ? error.message : '');
    } else {
      setText(byId('log-in-error'), error.message);
      showConnection('reconnecting', `Not connected: ${error.message}`);
      await new Promise((resolve) => setTimeout(resolve, RETRY_TIME * (0.5 + Math.random())));
    }
  }
}

/**
 * Runs one client, and resolves with what ended it.
 * @param {string} server
 * @param {Credentials} credentials
 * @param {Parameters<typeof stayConnected>[0]} on
 * @param {() => void} onConnected
 * @returns {Promise<Error>}
 */
async function serve(server, credentials, on, onConnected) {
  /** @type {(error: Error) => void} */
  let end = () => {};
  /** @type {Promise<Error>} */
  const ended = new Promise((resolve) => (end = resolve));
  /** @param {import('../client/index.js').Status} status */
  const onStatus = ({ state, lagging, error }) => {
    if (error && (state === 'closed' || error.code === 'log-in')) end(error);
    else if (error) showConnection('reconnecting', `Prices are stale: ${error.message}`);
    else showConnection(lagging ? 'lagging' : 'live');
    on.status();
  };
  try {
    // The page itself came over this connection, and the form warns if that is not encrypted.
    const client = await connect(server, { ...credentials, name: 'price board', insecure: true, onStatus });
    onConnected();
    on.client(client);
    const error = await ended;
    on.client(null);
    client.close();
    return error;
  } catch (error) {
    return /** @type {Error} */ (error);
  }
}

/**
 * @param {HTMLDialogElement} dialog
 * @param {string} trouble
 * @returns {Promise<Credentials>}
 */
function ask(dialog, trouble) {
  const form = /** @type {HTMLFormElement} */ (dialog.firstElementChild);
  const [user, password, token] = form.querySelectorAll('input');
  setText(byId('log-in-error'), trouble);
  setVisible(byId('log-in-plain'), !isSecureContext);
  // A browser lets a second Escape close it, whatever the page says.
  dialog.onclose = () => dialog.showModal();
  if (!dialog.open) dialog.showModal();
  (user.value ? password : user).focus();
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      dialog.onclose = null;
      resolve(token.value ? { token: token.value.trim() } : { user: user.value.trim(), password: password.value });
      password.value = token.value = '';
    };
  });
}
