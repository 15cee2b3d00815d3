// Installs the packed client in a project of its own.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import test from 'node:test';
import { Site } from './programs.js';

const web = resolve(import.meta.dirname, '..');

const use = `
import { connect, Decimal, SpillwayError, type Delivery, type Status } from 'spillway';

export async function lastBid(server: string): Promise<string> {
  const client = await connect([server], { onStatus: (status: Status) => status.state });
  await client.publish('md.A', { kind: 'image', fields: { bid: Decimal.parse('187.50'), size: 5n } });
  const image = await new Promise<Delivery>((resolve) => client.subscribe('md.*', (d) => d.kind && resolve(d.clone()), { maxRate: 1 }));
  client.close();
  // @ts-expect-error: there is no such kind
  await client.publish('md.A', { kind: 'trade' }).catch((error) => error instanceof SpillwayError && error.code);
  return String(Decimal.from(image.fields.get('bid')));
}
`;

test('the package installs, type-checks, and runs on the WebSocket of Node', async (t) => {
  const project = mkdtempSync(join(tmpdir(), 'spillway-package-'));
  t.after(() => rmSync(project, { recursive: true }));
  /** @type {(command: string, args: string[], cwd?: string) => string} */
  const call = (command, args, cwd = project) => execFileSync(command, args, { cwd, encoding: 'utf8', timeout: 60_000 }).trim();
  const tarball = call('npm', ['pack', '--silent', '--offline', '--pack-destination', project], web);
  writeFileSync(join(project, 'package.json'), '{"type":"module"}');
  writeFileSync(join(project, 'use.ts'), use);
  call('npm', ['install', '--offline', '--no-audit', '--no-fund', `./${tarball}`]);
  call(join(web, 'node_modules/.bin/tsc'), ['--strict', '--module', 'nodenext', '--target', 'es2022', 'use.ts']);

  const { url } = await new Site(t).server();
  const flags = 'WebSocket' in globalThis ? [] : ['--experimental-websocket', '--no-warnings'];
  // That it exits shows that closing leaves no timer or socket behind.
  assert.equal(call(process.execPath, [...flags, '-e', `import('./use.js').then((use) => use.lastBid('${url}')).then(console.log)`]), '187.50');
});
