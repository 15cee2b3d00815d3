import { byId, setAttribute, setText, setVisible } from './dom.js';
import { formatValue } from './format.js';

/**
 * @param {'connecting' | 'live' | 'lagging' | 'reconnecting' | 'logged out'} state
 * @param {string} [trouble]
 */
export function showConnection(state, trouble = '') {
  setAttribute(byId('connection'), 'data-state', state);
  setText(byId('connection'), state[0].toUpperCase() + state.slice(1));
  setText(byId('banner'), trouble);
  setVisible(byId('banner'), trouble !== '');
}

/**
 * @param {import('../client/index.js').Client | null} client
 * @param {{changes: number, merged: number}} counts
 * @param {number} seconds that the counts cover
 */
export function showFlow(client, { changes, merged }, seconds) {
  const connected = client?.status.state === 'connected';
  const share = Math.min(99, Math.ceil((100 * merged) / (changes + merged)));
  setText(byId('server'), connected && client.user ? `${client.user} at ${location.host}` : location.host);
  setText(byId('lag'), connected ? `Lag ${formatValue(Math.round(client.lag))} ms` : '');
  setText(byId('flow'), connected ? `${formatValue(Math.round(changes / seconds))} changes/s` : '');
  setText(byId('conflation'), !connected || changes === 0 ? '' : merged > 0 ? `Conflating: ${share}% merged` : 'Every change');
  setAttribute(byId('conflation'), 'data-conflating', merged > 0);
}
