// The types of value that JavaScript has no exact form for.
import { narrow } from './wire.js';

/** The powers of ten that a float holds exactly, so that a division by one rounds only once. */
const POWERS = Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));

/** The exact number mantissa × 10^exponent. It keeps trailing zeros. */
export class Decimal {
  /**
   * @param {number | bigint} mantissa a whole number of up to 64 bits
   * @param {number} exponent from -128 to 127
   */
  constructor(mantissa, exponent) {
    /** @readonly */
    this.mantissa = mantissa;
    /** @readonly */
    this.exponent = exponent;
  }

  /**
   * Reads a number such as 187.25 or 1e-8, keeping every digit.
   * @param {string} text
   */
  static parse(text) {
    const parts = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i.exec(text);
    if (!parts) throw new SyntaxError(`${JSON.stringify(text)} is not a number`);
    const [, sign, whole, places = '', power = '0'] = parts;
    const mantissa = BigInt(sign + whole + places);
    const exponent = Number(power) - places.length;
    if (BigInt.asIntN(64, mantissa) !== mantissa || !isExponent(exponent)) {
      throw new RangeError(`${text} does not fit an exact number, which has 18 digits and an exponent from -128 to 127`);
    }
    return new Decimal(narrow(mantissa), exponent | 0);
  }

  /**
   * A decimal or an integer as a decimal, since a round price is often published as an integer.
   * @param {unknown} value
   * @returns {Decimal | undefined} undefined for any other value
   */
  static from(value) {
    if (value instanceof Decimal) return value;
    return typeof value === 'bigint' || Number.isSafeInteger(value) ? new Decimal(/** @type {number | bigint} */ (value), 0) : undefined;
  }

  /**
   * @param {Decimal} other
   * @returns {Decimal}
   */
  plus(other) {
    const exponent = Math.min(this.exponent, other.exponent);
    /** @param {Decimal} term */
    const scaled = (term) => BigInt(term.mantissa) * 10n ** BigInt(term.exponent - exponent);
    return new Decimal(narrow(scaled(this) + scaled(other)), exponent);
  }

  /** @param {Decimal} other */
  minus(other) {
    return this.plus(new Decimal(-other.mantissa, other.exponent));
  }

  /**
   * Returns -1, 0 or 1 as this is less than, equal to or greater than the other.
   * @param {Decimal} other
   */
  compare(other) {
    const [a, b] = this.exponent === other.exponent ? [this.mantissa, other.mantissa] : [this.minus(other).mantissa, 0];
    return a < b ? -1 : Number(a > b);
  }

  /** The nearest float. */
  toNumber() {
    const { mantissa, exponent } = this;
    const exactly = typeof mantissa === 'number' && exponent <= 0 && exponent > -POWERS.length;
    return exactly ? mantissa / POWERS[0 - exponent] : Number(`${mantissa}e${exponent}`);
  }

  /** Every digit, never with an exponent. */
  toString() {
    const sign = this.mantissa < 0 ? '-' : '';
    const digits = String(this.mantissa).slice(sign.length);
    if (this.exponent >= 0) return digits === '0' ? digits : sign + digits + '0'.repeat(this.exponent);
    const padded = digits.padStart(1 - this.exponent, '0');
    return `${sign}${padded.slice(0, this.exponent)}.${padded.slice(this.exponent)}`;
  }

  toJSON() {
    return this.toString();
  }

  /**
   * Without this, `+` would join two prices and `<` would compare their spelling.
   * @param {string} hint
   */
  [Symbol.toPrimitive](hint) {
    if (hint !== 'string') throw new TypeError('a Decimal has no operators: use plus, minus, compare, toNumber or toString');
    return this.toString();
  }
}

/** @param {number} exponent */
export const isExponent = (exponent) => Number.isInteger(exponent) && exponent >= -128 && exponent <= 127;

/** A floating-point value. It has a class so that a plain number always means an exact integer. */
export class Float {
  /** @param {number} value */
  constructor(value) {
    /** @readonly */
    this.value = value;
  }

  valueOf() {
    return this.value;
  }

  toString() {
    return String(this.value);
  }

  toJSON() {
    return this.value;
  }
}

/** A time, to the nanosecond. */
export class Timestamp {
  /**
   * @param {number} seconds since 1970
   * @param {number} nanoseconds
   */
  constructor(seconds, nanoseconds = 0) {
    /** @readonly */
    this.seconds = seconds;
    /** @readonly */
    this.nanoseconds = nanoseconds;
  }

  /** @param {Date} date */
  static fromDate(date) {
    const seconds = Math.floor(date.getTime() / 1000);
    return new Timestamp(seconds, (date.getTime() - seconds * 1000) * 1e6);
  }

  /** @param {bigint} nanoseconds since 1970 */
  static fromNanoseconds(nanoseconds) {
    const second = 1_000_000_000n;
    const fraction = ((nanoseconds % second) + second) % second;
    return new Timestamp(Number((nanoseconds - fraction) / second), Number(fraction));
  }

  toDate() {
    return new Date(this.seconds * 1000 + Math.floor(this.nanoseconds / 1e6));
  }

  /** RFC 3339, in UTC. */
  toString() {
    const fraction = `.${String(this.nanoseconds).padStart(9, '0')}`.replace(/\.?0*$/, '');
    return this.toDate().toISOString().replace(/\.\d+/, fraction);
  }

  toJSON() {
    return this.toString();
  }
}
