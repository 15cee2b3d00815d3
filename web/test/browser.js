import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { createHash, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { chromium } from 'playwright-core';
import { WebSocket } from 'ws';
import { until } from './wait.js';

const executablePath = process.env.CHROMIUM ?? execFileSync('which', ['chromium']).toString().trim();
const FLAGS = ['--disable-gpu', '--disable-quic', '--no-proxy-server'];

/**
 * Starts Chromium. The test fails if a page throws or breaks its security policy.
 * @param {import('node:test').TestContext} t
 * @param {{trust?: string, width?: number, height?: number}} [settings] trust is the file of a certificate
 */
export async function newPage(t, { trust, width = 1280, height = 720 } = {}) {
  const args = [...FLAGS];
  if (trust) {
    const key = new X509Certificate(readFileSync(trust)).publicKey.export({ type: 'spki', format: 'der' });
    args.push(`--ignore-certificate-errors-spki-list=${createHash('sha256').update(key).digest('base64')}`);
  }
  const browser = await chromium.launch({ executablePath, args });
  const page = await browser.newPage({ viewport: { width, height } });
  /** @type {string[]} */
  const faults = [];
  page.setDefaultTimeout(20_000);
  page.on('pageerror', (error) => faults.push(error.stack ?? error.message));
  page.on('console', (message) => {
    const expected = message.text().startsWith('WebSocket connection') || message.location().url.endsWith('/favicon.ico');
    if (message.type() === 'error' && !expected) faults.push(message.text());
  });
  t.after(async () => {
    await browser.close();
    t.after(() => assert.deepEqual(faults, [])); // last, since a hook that fails stops those after it
  });
  return page;
}

/**
 * Opens a tab that can really be hidden, which Playwright never lets its own be.
 * @param {import('node:test').TestContext} t
 * @param {string} url
 */
export async function hideableTab(t, url) {
  const profile = mkdtempSync(join(tmpdir(), 'spillway-chromium-'));
  const browser = spawn(executablePath, [
    ...FLAGS, '--headless', '--no-first-run', '--disable-background-networking', '--disable-component-update', '--disable-sync',
    '--remote-debugging-port=0', `--user-data-dir=${profile}`, ...(process.getuid?.() === 0 ? ['--no-sandbox'] : []), 'about:blank',
  ]);
  const closed = once(browser, 'close');
  t.after(async () => {
    browser.kill();
    await closed;
    rmSync(profile, { recursive: true, maxRetries: 5 });
  });
  let log = '';
  browser.stderr.on('data', (text) => (log += text));
  const socket = new WebSocket((await until(() => /(ws:\S+)\n/.exec(log), 'Chromium to start'))[1]);
  await once(socket, 'open');
  /** @type {any[]} */
  const answers = [];
  socket.on('message', (text) => answers.push(JSON.parse(String(text))));
  let calls = 0;
  /** @type {(method: string, params: object, sessionId?: string) => Promise<any>} */
  const call = async (method, params, sessionId) => {
    const id = ++calls;
    socket.send(JSON.stringify({ id, method, params, sessionId }));
    const { result, error } = await until(() => answers.find((answer) => answer.id === id), method);
    assert.equal(error ?? result.exceptionDetails, undefined);
    return result;
  };
  const { targetId } = await call('Target.createTarget', { url: 'about:blank' });
  const { sessionId } = await call('Target.attachToTarget', { targetId, flatten: true });
  await call('Page.navigate', { url }, sessionId);
  /** @type {<T>(script: () => T) => Promise<Awaited<T>>} */
  const evaluate = async (script) => (await call('Runtime.evaluate', { expression: `(${script})()`, awaitPromise: true, returnByValue: true }, sessionId)).result.value;
  await until(() => evaluate(() => location.protocol !== 'about:' && document.readyState === 'complete'));
  return { evaluate, hide: () => call('Target.createTarget', { url: 'about:blank' }), show: () => call('Target.activateTarget', { targetId }) };
}
