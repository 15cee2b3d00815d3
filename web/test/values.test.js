import assert from 'node:assert/strict';
import test from 'node:test';
import { encodeEnvelope, readExtensions } from '../client/envelope.js';
import { columnsOf } from '../client/fields.js';
import { Decimal, escapeSegment, Fields, Float, Timestamp, unescapeSegment } from '../client/index.js';
import { readRecord, writeRecord } from '../client/record.js';
import { checkName, overlap } from '../client/topics.js';
import { Reader, Writer } from '../client/wire.js';

/** @param {string} hex */
const decode = (hex) => new Fields(readRecord(new Reader(new Uint8Array(Buffer.from(hex, 'hex'))), columnsOf()));

/** @param {import('../client/record.js').RecordInput} record */
const encode = (record) => Buffer.from(writeRecord(new Writer(), record).view()).toString('hex');

test('values have the documented bytes', () => {
  /** @type {[import('../client/index.js').Value, string][]} */
  const cases = [
    [null, '00'], [false, '01'], [true, '02'], [0, '80'], [127, 'ff'], [128, '038002'], [-1, '0301'],
    [2n ** 63n - 1n, '03feffffffffffffffff01'], [-(2n ** 63n), '03ffffffffffffffffff01'], [9007199254740993n, '038280808080808020'],
    [Decimal.parse('187.25'), '22caa402'], [Decimal.parse('1e3'), '040302'], [Decimal.parse('-1e-128'), '048001'], [Decimal.parse('5'), '200a'],
    [new Float(1.5), '053ff8000000000000'], ['é', '0602c3a9'], ['\ufeff', '0603efbbbf'], [new Uint8Array([255]), '0701ff'], [new Timestamp(-1, 5), '080105'],
  ];
  for (const [value, hex] of cases) {
    assert.equal(encode({ a: value }), `0161${hex}`);
    assert.deepEqual(decode(`0161${hex}`).get('a'), value);
  }
  assert.equal(encode({ a: [{ b: 1 }, {}], absent: undefined }), '016109050301628100');
  assert.equal(JSON.stringify(decode('016109050301628100')), '{"a":[{"b":1},{}]}');
});

test('integers are exact around every power of two', () => {
  for (let bits = 0n; bits < 63n; bits++) {
    for (const big of [-1n, 0n, 1n].flatMap((near) => [2n ** bits + near, -(2n ** bits) + near])) {
      const wanted = Number.isSafeInteger(Number(big)) ? Number(big) : big;
      const fields = decode(encode({ a: wanted, b: new Decimal(wanted, -4) }));
      assert.deepEqual(fields.values(), [wanted, new Decimal(wanted, -4)]);
    }
  }
});

test('decimals keep every digit', () => {
  for (const text of ['0', '0.00', '-0.05', '187.50', '0.00000001', '9007199254740993', '-922337203685477.5808']) {
    assert.equal(`${Decimal.parse(text)}`, text);
    assert.equal(Decimal.parse(text).toNumber(), Number(text));
  }
  const [a, b] = [Decimal.parse('0.1'), Decimal.parse('0.20')];
  assert.deepEqual([`${a.plus(b)}`, `${a.minus(b)}`, a.compare(b), b.compare(Decimal.parse('.2')), `${Decimal.parse('12e2')}`], ['0.30', '-0.10', -1, 0, '1200']);
  assert.throws(() => a < b, /no operators/);
  for (const bad of ['', '.', '1,5', '1e', ' 1', 'NaN']) assert.throws(() => Decimal.parse(bad), SyntaxError);
  for (const large of ['9223372036854775808', '1e128']) assert.throws(() => Decimal.parse(large), RangeError);
});

test('times keep their nanoseconds', () => {
  const times = [new Timestamp(10), Timestamp.fromNanoseconds(-1n), Timestamp.fromDate(new Date(1500))];
  assert.deepEqual(times.map(String), ['1970-01-01T00:00:10Z', '1969-12-31T23:59:59.999999999Z', '1970-01-01T00:00:01.5Z']);
});

test('a field may have any name', () => {
  const fields = decode(encode(new Map([['__proto__', 1], ['size', 2]])));
  assert.deepEqual(Object.entries(fields.toObject()), [['__proto__', 1], ['size', 2]]);
  assert.equal(fields.has('constructor'), false);
});

test('what cannot be published exactly is refused by name', () => {
  /** @type {any} */
  const circle = {};
  circle.a = [circle];
  /** @type {[any, RegExp][]} */
  const cases = [
    [{ fields: { bid: 187.25 } }, /field "bid": 187.25 is not an exact integer/], [{ fields: { a: 2 ** 53 } }, /not an exact integer/],
    [{ fields: { a: 2n ** 63n } }, /does not fit 64 bits/], [{ fields: { a: new Decimal(1.5, 0) } }, /not an exact integer/],
    [{ fields: { a: { b: 1 } } }, /goes in a list/], [{ fields: { a: [1] } }, /plain object/], [{ fields: circle }, /nest deeper/],
    [{ fields: { a: '\ud800' } }, /surrogate/], [{ fields: { '': 1 } }, /field name/], [{ fields: { a: new Date(NaN) } }, /years 0 to 9999/],
    [{ bid: 1 }, /a message has no "bid"/], [{ kind: 'trade' }, /kind must be/], [{ kind: 'update', data: 'x' }, /needs fields/],
    [{ kind: 'delete', fields: {} }, /no body/], [{ stale: 'source-down' }, /cannot be stale/], [{ fields: {}, data: '' }, /not both/],
    [{ headers: { a: 1 } }, /must be a string/],
  ];
  for (const [message, why] of cases) assert.throws(() => encodeEnvelope('a', message, 1), why);
});

test('bad records are malformed', () => {
  for (const hex of ['01', '0161', '0080', '01610a', '01610602c3', '01610601ff', '016103ffffffffffffffffff02', '0161080080a8d6b907']) {
    assert.throws(() => decode(hex), { code: 'malformed' }, hex);
  }
});

test('any text escapes to one segment and back', () => {
  const cases = { 'BRK.B': 'BRK%2EB', 'EUR/USD': 'EUR%2FUSD', '': '%', 'a b*>%': 'a%20b%2A%3E%25', 'é😀': 'é😀', '\u202e': '%E2%80%AE' };
  for (const [text, segment] of Object.entries(cases)) {
    assert.deepEqual([escapeSegment(text), unescapeSegment(segment)], [segment, text]);
    checkName('topic', `md.${segment}`);
  }
});

test('names are checked and compared as the server does', () => {
  for (const pattern of ['', 'a..b', 'a.>.b', 'a*', 'a b', 'é'.repeat(128)]) assert.throws(() => checkName('pattern', pattern), TypeError);
  assert.throws(() => checkName('topic', 'a.*'), /only a pattern/);
  const pairs = [['a.*', '*.b'], ['a.>', 'a.b.c'], ['a.>', 'a'], ['>', '_inbox.x'], ['a.b', 'a.c']];
  assert.deepEqual(pairs.map(([a, b]) => overlap(a, b)), [true, true, false, false, false]);
});

test('a source has a priority and a name', () => {
  assert.deepEqual(readExtensions(Uint8Array.of(9, 3, 200, 0x66, 0x78, 7, 0)), { source: 'fx', priority: 200, possibleDuplicate: true });
});
