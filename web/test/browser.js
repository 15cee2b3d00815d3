import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { chromium } from 'playwright-core';

/**
 * Starts Chromium, from $CHROMIUM or the PATH. The test fails if a page throws or breaks its security policy.
 * @param {import('node:test').TestContext} t
 * @param {{trust?: string, width?: number, height?: number}} [settings] trust is the file of a certificate
 */
export async function newPage(t, { trust, width = 1280, height = 720 } = {}) {
  const executablePath = process.env.CHROMIUM ?? execFileSync('which', ['chromium']).toString().trim();
  const args = ['--disable-gpu', '--disable-quic', '--no-proxy-server'];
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
  page.on('console', (message) => message.type() === 'error' && !message.text().startsWith('WebSocket connection') && faults.push(message.text()));
  t.after(async () => {
    await browser.close();
    assert.deepEqual(faults, []);
  });
  return page;
}
