import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/**
 * A TCP path to a server, which the test can cut.
 * @param {import('node:test').TestContext} t
 * @param {string} url
 */
export async function cuttableWire(t, url) {
  /** @type {Set<import('node:net').Socket>} */
  const sockets = new Set();
  let whole = true;
  const server = createServer((near) => {
    if (!whole) return void near.destroy();
    const far = connect(Number(new URL(url).port), '127.0.0.1');
    for (const [from, to] of [[near, far], [far, near]]) {
      sockets.add(from);
      from.on('error', () => to.destroy()).setNoDelay().pipe(to);
    }
  });
  const cut = () => {
    whole = false;
    for (const socket of sockets) socket.destroy();
  };
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => (cut(), void server.close()));
  const { port } = /** @type {import('node:net').AddressInfo} */ (server.address());
  return { url: `ws://127.0.0.1:${port}`, cut, mend: () => void (whole = true) };
}
