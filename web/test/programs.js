// Runs the real programs, on loopback and free ports.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { createHmac, randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { WebSocket } from 'ws';
import { connect } from '../client/index.js';
import { until } from './wait.js';

/** @typedef {import('node:test').TestContext} TestContext */

// In one place for all test files, since Go then links them only when they have changed.
const bin = resolve(import.meta.dirname, '../node_modules/.cache/spillway');
execFileSync('go', ['build', '-buildvcs=false', '-o', `${bin}/`, './cmd/fanout', './cmd/spillway'], { cwd: resolve(import.meta.dirname, '../..') });

const folder = mkdtempSync(join(tmpdir(), 'spillway-web-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
let files = 0;

/**
 * @param {TestContext} t
 * @param {string} name
 * @param {string[]} args
 */
export function run(t, name, args) {
  const child = spawn(join(bin, name), args);
  const exited = once(child, 'close');
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  child.stdin.on('error', () => {}); // a test may stop it with input unread
  /** @param {NodeJS.Signals} signal */
  const stop = async (signal = 'SIGKILL') => {
    child.kill(signal);
    await exited;
  };
  t.after(() => stop());
  /** @param {RegExp} pattern */
  const says = (pattern) => until(() => {
    const match = pattern.exec(output);
    assert.ok(match || child.exitCode === null, `${name} has exited: ${output}`);
    return match;
  }, `${name} to say ${pattern}`);
  return { child, stop, says, exited, output: () => output };
}

/** One bus, with its servers and publishers. */
export class Site {
  bus = `udp://239.255.${randomInt(100, 250)}.${randomInt(1, 250)}:${randomInt(20_000, 30_000)}`;

  /** @param {TestContext} t */
  constructor(t) {
    this.t = t;
  }

  /**
   * Starts a server. Its `more` is TOML, which continues the listener's table.
   * @param {{url?: string, more?: string}} [settings]
   */
  async server({ url = 'ws://127.0.0.1:0', more = '' } = {}) {
    const file = join(folder, `${++files}.toml`);
    /** @param {string} rest */
    const write = (rest) => {
      const bus = rest.includes('[upstream]') ? '' : `[bus]\nurl = "${this.bus}"\n`;
      writeFileSync(file, `${bus}[admin]\nlisten = "127.0.0.1:0"\n[[listener]]\nurl = "${url}"\n${rest}\n`);
    };
    write(more);
    const program = run(this.t, 'fanout', ['--config', file]);
    const [, address] = await program.says(/msg=listening url=(wss?:\S+)\n/);
    const [, admin] = await program.says(/url=(http:\S+)\n/);
    await program.says(/msg=ready/);
    const reloads = () => program.output().split('msg=reloaded').length;
    return {
      ...program,
      url: address,
      page: `${address.replace(/^ws/, 'http')}/`,
      /** @param {string} rest */
      async reload(rest) {
        const before = reloads();
        write(rest);
        program.child.kill('SIGHUP');
        await until(() => reloads() > before, 'the reload');
      },
      /** @param {string} name */
      async metric(name) {
        const text = await (await fetch(`${admin}/metrics`)).text();
        return Number(new RegExp(`^spillway_${name} (\\S+)`, 'm').exec(text)?.[1] ?? assert.fail(`no metric ${name}`));
      },
    };
  }

  /** Starts a publisher of JSON lines. */
  publisher() {
    const program = run(this.t, 'spillway', ['pub', '--bus', this.bus, '--file', '-', '--hold']);
    /** @param {(object | string)[]} lines */
    const send = (...lines) => void program.child.stdin.write(lines.map((line) => `${typeof line === 'string' ? line : JSON.stringify(line)}\n`).join(''));
    return {
      ...program,
      send,
      /**
       * Publishes a numbered run of messages at a steady rate, until stopped or a minute has passed.
       * @param {number} rate a second
       * @param {(number: number) => object} make
       */
      stream: (rate, make) => {
        const began = performance.now();
        let sent = 0;
        const timer = setInterval(() => {
          const due = Math.floor((Math.min(performance.now() - began, 60_000) * rate) / 1000);
          send(...Array.from({ length: due - sent }, () => make(++sent)));
        }, 5);
        this.t.after(() => clearInterval(timer));
        return { sent: () => sent, stop: () => (clearInterval(timer), sent) };
      },
    };
  }

  /**
   * @param {string | string[]} servers
   * @param {import('../client/index.js').Options} [options]
   */
  async client(servers, options) {
    const client = await connect(servers, { WebSocket, ...options });
    this.t.after(() => client.close());
    return client;
  }
}

/** @param {string} password */
export const hashOf = (password) => execFileSync(join(bin, 'spillway'), ['passwd'], { input: `${password}\n` }).toString().trim();

export const SECRET = 'a secret of at least thirty-two bytes';

/** @type {(user: string, seconds: number) => string} */
export const tokenFor = (user, seconds) => {
  const parts = [{ alg: 'HS256', typ: 'JWT' }, { sub: user, exp: Math.ceil(Date.now() / 1000) + seconds }];
  const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
  return `${signed}.${createHmac('sha256', SECRET).update(signed).digest('base64url')}`;
};

/** Makes a certificate for loopback, and returns it with the settings of a listener that has it. */
export function secureListener() {
  const [certificate, key] = ['pem', 'key'].map((ending) => join(folder, `${++files}.${ending}`));
  execFileSync('openssl', [
    'req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-days', '1', '-subj', '/CN=test',
    '-addext', 'subjectAltName=IP:127.0.0.1', '-out', certificate, '-keyout', key,
  ], { stdio: 'pipe' });
  return { certificate, url: 'wss://127.0.0.1:0', more: `certificate = "${certificate}"\nkey = "${key}"\n` };
}
