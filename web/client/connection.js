import { malformed, readReason, SpillwayError, throwLater } from './errors.js';
import { Intake } from './intake.js';
import { Mirror } from './mirror.js';
import { frame, numberFrame, skipUnknown, Splitter, Type, VERSION } from './protocol.js';
import { Publisher } from './publisher.js';
import { Pulse } from './pulse.js';
import { Socket } from './socket.js';
import { CreditWindow, FIRST_WINDOW } from './window.js';
import { Writer } from './wire.js';

/** @typedef {import('./wire.js').Reader} Reader */

/**
 * What a connection has once the server has welcomed it.
 * @typedef {{user: string, inbox: string, pulse: Pulse, window: CreditWindow, publisher: Publisher}} Session
 */

/**
 * @typedef {object} ConnectionOwner
 * @property {(session: Session) => void} welcomed
 * @property {(id: number, reason: SpillwayError) => void} ended of one subscription
 * @property {() => void} lagChanged
 * @property {(error: SpillwayError) => void} broke at once
 * @property {(error: SpillwayError) => void} finished once the handlers have had all that had arrived
 */

/** One attempt to connect and, if that succeeds, the connection. */
export class Connection {
  /** @type {Session | null} */
  session = null;
  /** @type {SpillwayError | null} */
  error = null;
  mirror = new Mirror((token) => {
    this.session?.pulse.checkpoint(token);
  });

  #options;
  #owner;
  #socket;
  #intake;
  #splitter = new Splitter((type, payload) => this.#control(type, payload));
  #deadline;
  #helloAt = 0;
  #expiresAt = Infinity;
  #renewAt = Infinity;
  /** @type {SpillwayError | null} */
  #goodbye = null;
  /** A frame could not be read, though the connection may already have ended for another reason. */
  #misread = false;

  /**
   * @param {string} url
   * @param {string} token
   * @param {import('./options.js').Settings} options
   * @param {import('./dispatcher.js').Dispatcher} dispatcher
   * @param {ConnectionOwner} owner
   */
  constructor(url, token, options, dispatcher, owner) {
    this.url = url;
    this.#options = options;
    this.#owner = owner;
    this.#intake = new Intake(dispatcher, {
      apply: (channel, type, payload) => {
        if (type === Type.ENDED) owner.ended(payload.number(), readReason(payload));
        else this.mirror.apply(channel, type, payload);
      },
      progress: (consumed, busy, now) => this.#grant(this.session?.window.advance(consumed, busy, now)),
      fault: (error, offset) => this.#fault(error, offset),
    });
    dispatcher.onIdle = () => this.#intake.drain();
    const { name, user, password, timeout } = options;
    const hello = new Writer().text('spillway').number(VERSION).number(FIRST_WINDOW).text(name).text(user).text(password).text(token);
    this.#socket = new Socket(url, options, {
      open: () => {
        this.#helloAt = performance.now();
        this.send(frame(Type.HELLO, hello));
      },
      bytes: (bytes) => this.#receive(bytes),
      end: (error) => this.#end(error),
    });
    this.#deadline = setTimeout(() => this.#end(new SpillwayError('timeout', `no welcome from ${url} within ${timeout} ms`)), timeout);
  }

  /** @param {Uint8Array} bytes */
  send(bytes) {
    this.#socket.send(bytes);
  }

  /** @param {SpillwayError} why */
  close(why) {
    this.#intake.discard();
    this.#end(why);
  }

  /** @param {Uint8Array} bytes */
  #receive(bytes) {
    let frames;
    try {
      frames = this.#splitter.push(bytes);
      if (frames.length > 0 && !this.session && !this.#goodbye) throw malformed('the first frame is not a welcome');
    } catch (error) {
      return this.#fault(error, this.#splitter.offset);
    }
    this.#intake.push(frames);
    if (this.#goodbye) this.#end(this.#goodbye);
    else if (!this.error) this.session?.pulse.heard();
  }

  /**
   * Control frames do not wait for the handlers, so one of them may await a publish.
   * @param {number} type
   * @param {Reader} payload
   */
  #control(type, payload) {
    const { session } = this;
    if (type === Type.GOODBYE) return void (this.#goodbye = readReason(payload));
    if (!session) return this.#welcome(type, payload);
    switch (type) {
      case Type.PING: {
        const token = payload.number();
        return token === 0 ? undefined : this.send(numberFrame(Type.PONG, token));
      }
      case Type.PONG:
        return session.window.sawRoundTrip(session.pulse.since(payload.number()));
      case Type.CREDIT:
        return session.publisher.credit(payload.number());
      case Type.HANDLED:
        return session.publisher.handled(payload.number());
      case Type.REJECTED:
        return session.publisher.rejected(payload.number(), readReason(payload));
      case Type.RENEWED:
        return this.#readLife(payload);
      case Type.ENDED:
        return; // it takes its turn behind the subscription's data
      default:
        return skipUnknown(type);
    }
  }

  /**
   * @param {number} type
   * @param {Reader} payload
   */
  #welcome(type, payload) {
    if (type !== Type.WELCOME) throw malformed('the first frame is not a welcome');
    const version = payload.number();
    if (version !== VERSION) throw malformed(`the server speaks version ${version}, and this client only ${VERSION}`);
    const [credit, heartbeat, maxFrame, maxMessage] = [payload.number(), payload.number() / 1000, payload.number(), payload.number()];
    const [user, inbox] = [payload.text(), payload.text()];
    this.#readLife(payload);
    if (heartbeat === 0) throw malformed('the heartbeat is 0');
    clearTimeout(this.#deadline);
    this.#splitter.limit = maxFrame;
    const send = this.send.bind(this);
    const pulse = new Pulse(heartbeat, this.#options.maxLag, {
      send,
      beat: (now) => void this.#renewIfDue(now),
      lagging: (lagging) => {
        this.mirror.setLagging(lagging);
        this.#owner.lagChanged();
      },
      silent: (time) => this.#end(new SpillwayError('timeout', `${this.url} has been silent for ${time} ms`)),
    });
    const window = new CreditWindow(performance.now() - this.#helloAt);
    this.session = { user, inbox, pulse, window, publisher: new Publisher({ credit, maxMessage }, send) };
    this.#owner.welcomed(this.session);
  }

  /** @param {Reader} payload */
  #readLife(payload) {
    const life = payload.number() / 1000 || Infinity;
    this.#expiresAt = performance.now() + life;
    this.#renewAt = performance.now() + life / 2;
  }

  /** @param {number} now */
  async #renewIfDue(now) {
    const { token } = this.#options;
    if (now < this.#renewAt || typeof token !== 'function') return;
    this.#renewAt = (now + this.#expiresAt) / 2; // for another try, if this one fails or hangs
    try {
      this.send(frame(Type.RENEW, new Writer().text(await token())));
    } catch {
      // If every try fails the log-in expires, and connecting again reports the callback's error.
    }
  }

  /** @param {number | undefined} limit */
  #grant(limit) {
    if (!limit || this.error) return;
    this.send(numberFrame(Type.CREDIT, limit));
    this.#socket.flush();
  }

  /**
   * @param {unknown} error
   * @param {number} offset
   */
  #fault(error, offset) {
    if (!(error instanceof SpillwayError)) throwLater(error);
    this.#misread = true;
    this.#end(malformed(`malformed frame at byte ${offset} from ${this.url}: ${/** @type {Error} */ (error).message}`));
  }

  /** @param {SpillwayError} error */
  #end(error) {
    if (this.error) return;
    this.error = error;
    clearTimeout(this.#deadline);
    this.session?.pulse.stop();
    this.session?.publisher.disconnect(error);
    this.#socket.close(error.code === 'closed');
    this.#owner.broke(error);
    queueMicrotask(() => this.#intake.finish(() => {
      this.mirror.disconnect(this.#misread ? 'malformed' : error.code);
      this.#owner.finished(error);
    }));
  }
}
