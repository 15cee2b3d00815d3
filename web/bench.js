// Compares the client with JSON.parse on the same updates, and prints a Markdown table.
// Both sides start from what a WebSocket hands over, and read the name and value of every changed field.
// The client's side is its whole path: framing, credit, the kept record and the handler. JSON's keeps no record.
import assert from 'node:assert/strict';
import { Decimal } from './client/index.js';
import { connectFake } from './test/fake.js';
import { Channel, join } from './test/frames.js';
import { parseLine, tapeLines } from './test/tapes.js';

const ROUNDS = 9;
const FIELDS_A_ROUND = 1_500_000;
const MESSAGE_SIZE = 16 << 10;
const TARGET = 2;

/** @typedef {{fields: number, letters: number, sum: number}} Totals */

/** @type {(totals: Totals, fields: number, letters: number, sum: number) => void} */
const add = (totals, fields, letters, sum) => {
  totals.fields += fields;
  totals.letters += letters;
  totals.sum += sum;
};

/**
 * Updates of 100 topics that each change every field. Half are prices and half are sizes.
 * @param {number} width
 */
function madeUp(width) {
  let seed = 1;
  const random = (/** @type {number} */ below) => (seed = (seed * 48271) % 0x7fffffff) % below;
  const field = (/** @type {number} */ at) => (at % 2 ? `"size${at}":${1 + random(5000)}` : `"price${at}":${100 + random(400)}.${10 + random(90)}`);
  return Array.from({ length: Math.max(2000, 60_000 / width) }, (_, at) => {
    const fields = Array.from({ length: width }, (__, place) => field(place));
    const time = new Date(1_800_000_000_000 + at).toISOString();
    return `{"topic":"md.xnas.S${at % 100}","kind":"${at < 100 ? 'image' : 'update'}","time":"${time}","fields":{${fields.join(',')}}}`;
  });
}

/**
 * Encodes the lines as a server would. They open their channels, so they can be played again.
 * @param {string[]} lines
 */
function encode(lines) {
  /** @type {Map<string, {channel: Channel, seq: number}>} */
  const topics = new Map();
  const stream = join(lines.map(parseLine).flatMap(({ topic, kind, time = '', fields }) => {
    const state = topics.get(topic) ?? { channel: new Channel(topics.size + 1), seq: 0 };
    topics.set(topic, state);
    const write = kind === 'image' ? state.channel.image : state.channel.update;
    const message = write(++state.seq, fields, { time: BigInt(Date.parse(time)) * 1_000_000n });
    return state.seq === 1 ? [state.channel.open(1, topic), message] : [message];
  }));
  return Array.from({ length: Math.ceil(stream.length / MESSAGE_SIZE) }, (_, at) => stream.slice(at * MESSAGE_SIZE, (at + 1) * MESSAGE_SIZE).buffer);
}

/**
 * @param {string[]} lines
 * @param {number} passes
 */
function readJSON(lines, passes) {
  const totals = { fields: 0, letters: 0, sum: 0 };
  for (let pass = 0; pass < passes; pass++) {
    for (const line of lines) {
      const { topic, fields } = JSON.parse(line);
      let count = 0, letters = topic.length, sum = 0;
      for (const name in fields) {
        count++;
        letters += name.length;
        sum += fields[name];
      }
      add(totals, count, letters, sum);
    }
  }
  return totals;
}

/** Returns a function that plays messages to one client. */
async function clientReader() {
  const { client, sockets: [socket] } = await connectFake({ maxLag: Infinity });
  let totals = { fields: 0, letters: 0, sum: 0 };
  let delivered = 0;
  client.subscribe('>', ({ topic, changed }) => {
    delivered++;
    const count = changed.size;
    let letters = topic.length, sum = 0;
    for (let at = 0; at < count; at++) {
      const value = changed.valueAt(at);
      letters += changed.nameAt(at).length;
      sum += typeof value === 'number' ? value : (value instanceof Decimal ? value.toNumber() : Number(value));
    }
    add(totals, count, letters, sum);
  });
  /** @type {(messages: ArrayBuffer[], updates: number, passes: number) => Promise<Totals>} */
  const read = async (messages, updates, passes) => {
    totals = { fields: 0, letters: 0, sum: 0 };
    delivered = 0;
    for (let pass = 1; pass <= passes; pass++) {
      for (const message of messages) socket.message(message);
      while (delivered < pass * updates) {
        assert.equal(client.status.error, null);
        await new Promise(setImmediate);
      }
    }
    return totals;
  };
  return { client, read };
}

/** @param {number[]} values */
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/**
 * Processor time, of the collector's threads too, so that a busy machine matters less.
 * @param {() => Totals | Promise<Totals>} work
 */
async function timed(work) {
  const before = process.cpuUsage();
  const totals = await work();
  const { user, system } = process.cpuUsage(before);
  return { totals, seconds: (user + system) / 1e6 };
}

const { client, read } = await clientReader();
const loads = { 'real order books': tapeLines('books.jsonl'), '3 fields': madeUp(3), '30 fields': madeUp(30), '300 fields': madeUp(300) };
console.log(`| Updates (Node ${process.versions.node}) | Client, a second | \`JSON.parse\`, a second | Ratio | Target ${TARGET}x |\n|---|--:|--:|--:|---|`);
for (const [name, lines] of Object.entries(loads)) {
  const messages = encode(lines);
  const flat = lines.map((line) => Buffer.from(line).toString()); // as a socket's are; a slice or a rope is slower to parse
  const passes = Math.ceil(FIELDS_A_ROUND / readJSON(flat, 1).fields);
  const rounds = [];
  for (let round = 0; round < ROUNDS; round++) {
    const ours = await timed(() => read(messages, lines.length, passes));
    const theirs = await timed(() => readJSON(flat, passes));
    assert.deepEqual(ours.totals, theirs.totals);
    rounds.push({ ours: ours.seconds, theirs: theirs.seconds });
  }
  const [ours, theirs] = [rounds.map((each) => each.ours), rounds.map((each) => each.theirs)].map((times) => (passes * lines.length) / median(times));
  const shown = (/** @type {number} */ rate) => Number(rate.toPrecision(3)).toLocaleString('en-US');
  console.log(`| ${name} | ${shown(ours)} | ${shown(theirs)} | ${(ours / theirs).toFixed(1)}x | ${ours >= TARGET * theirs ? 'met' : 'missed'} |`);
}
client.close();
