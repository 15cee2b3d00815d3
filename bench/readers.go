//go:build linux

package main

import (
	"errors"
	"fmt"
	"time"
)

// dialect is the least that a reader must know of a system's protocol.
type dialect interface {
	// greet queues a subscription for each pattern, and sets how many confirmations to await.
	greet(r *reader, patterns []string)
	// parse takes the whole frames at the front of data, and returns their length.
	parse(r *reader, data []byte) (int, error)
	// beat queues a sign of life, if this reader should give one.
	beat(r *reader)
}

// tally is what all of a load's clients have received.
type tally struct {
	now        time.Duration // when the bytes in hand were read
	deliveries int
	bytes      uint64
	latency    histogram
	unstamped  bool // the bodies are a tape's, and can only be counted
}

func (t *tally) received() int { return t.deliveries }

func (t *tally) takeLatency() *histogram {
	taken := t.latency
	t.latency = histogram{}
	return &taken
}

// reader is one thin client.
type reader struct {
	*tally
	ledger  ledger
	link    *link
	partial []byte // the start of a frame
	out     []byte // not yet written
	awaited int    // confirmations of subscriptions
	stalled bool
	closed  bool

	consumed, limit uint64 // bytes of credit, where the protocol has it
}

func (r *reader) deliver(s stamp) error {
	r.deliveries++
	if r.unstamped {
		return nil
	}
	r.latency.add(r.now - s.due)
	return r.ledger.follow(s)
}

const (
	// readSize takes all that a client has in flight in one read, and still fits a core's cache.
	readSize = 256 << 10
	// joinBatch is how many clients connect before the server must have answered them.
	joinBatch = 200
	// Each reader beats once a second. They do so in groups, at a tick that is no multiple of
	// any load's pace: otherwise the same messages would always queue behind a heartbeat.
	beatInterval, beatTick = time.Second, 7321 * time.Microsecond
)

// readers is the audience of thin clients: one loop and one buffer for them all.
type readers struct {
	tally
	dialect      dialect
	trial        *trial
	poller       *poller
	all          []*reader
	confirmed    int // so many of all have their subscriptions
	buffer       []byte
	lastBeat     time.Duration
	disconnected int // of the stalled
}

func newReaders(t *trial) (*readers, error) {
	records := t.Fields > 0
	dialects := map[string]dialect{
		spillway: newStreamDialect(&t.load), nats: natsDialect{records}, redis: redisDialect{records}, centrifugo: centrifugoDialect{records},
	}
	poller, err := newPoller()
	return &readers{dialect: dialects[t.System], trial: t, poller: poller, buffer: make([]byte, readSize)}, err
}

func (rs *readers) join(patterns []string, expected ledger) error {
	return rs.connect(&reader{ledger: expected}, patterns)
}

func (rs *readers) connect(r *reader, patterns []string) (err error) {
	r.tally = &rs.tally
	if r.link, err = dialLink(rs.trial); err != nil {
		return fmt.Errorf("connecting client %d: %w", len(rs.all)+1, err)
	}
	rs.dialect.greet(r, patterns)
	if err := errors.Join(rs.poller.add(r.link.fd, len(rs.all)), r.flush()); err != nil {
		return err
	}
	if rs.all = append(rs.all, r); len(rs.all)-rs.confirmed < joinBatch {
		return nil
	}
	return rs.settle()
}

// settle waits until the server has confirmed every subscription.
func (rs *readers) settle() error {
	for deadline := clock() + startLimit; rs.confirmed < len(rs.all); {
		switch r := rs.all[rs.confirmed]; {
		case r.awaited == 0:
			rs.confirmed++
		case clock() > deadline:
			return fmt.Errorf("the subscriptions of client %d were not confirmed within %v", rs.confirmed+1, startLimit)
		default:
			if err := errors.Join(r.flush(), rs.wait(deadline)); err != nil {
				return err
			}
		}
	}
	return nil
}

// stall adds clients that take every topic and, once subscribed, never read again.
func (rs *readers) stall(count int) error {
	for range count {
		if err := rs.connect(&reader{stalled: true}, []string{everyTopic}); err != nil {
			return err
		}
	}
	if err := rs.settle(); err != nil {
		return err
	}
	for _, r := range rs.all[len(rs.all)-count:] {
		if err := rs.poller.remove(r.link.fd); err != nil {
			return err
		}
	}
	return nil
}

func (rs *readers) wait(until time.Duration) error {
	ready, err := rs.poller.wait(min(until, rs.lastBeat+beatTick))
	if err != nil {
		return err
	}
	for _, event := range ready {
		if event.Fd == alarmTag {
			continue
		}
		if err := rs.read(rs.all[event.Fd]); err != nil {
			return fmt.Errorf("client %d: %w", event.Fd+1, err)
		}
	}
	return rs.beat()
}

func (rs *readers) read(r *reader) (err error) {
	held := copy(rs.buffer, r.partial)
	for count, more := 0, true; more; {
		if held == len(rs.buffer) {
			return fmt.Errorf("a frame is larger than %d bytes", len(rs.buffer))
		}
		if count, more, err = r.link.read(rs.buffer[held:]); err != nil {
			return err
		}
		if count == 0 {
			break
		}
		rs.now = clock()
		rs.bytes += uint64(count)
		data := rs.buffer[:held+count]
		used, err := rs.dialect.parse(r, data)
		if err != nil {
			return err
		}
		held = copy(rs.buffer, data[used:])
	}
	r.partial = append(r.partial[:0], rs.buffer[:held]...)
	return r.flush()
}

func (r *reader) flush() error {
	err := r.link.write(r.out)
	r.out = r.out[:0]
	return err
}

// beat serves the readers whose turn has come since the last tick.
func (rs *readers) beat() error {
	now := clock()
	if now < rs.lastBeat+beatTick {
		return nil
	}
	turn := func(at time.Duration) int { return int(at * time.Duration(len(rs.all)) / beatInterval) }
	for i := turn(max(rs.lastBeat, now-beatInterval)); i < turn(now); i++ {
		r := rs.all[i%len(rs.all)]
		if r.closed {
			continue
		}
		rs.dialect.beat(r)
		switch err := r.flush(); {
		case err != nil && r.stalled:
			r.closed = true
			rs.disconnected++
		case err != nil:
			return fmt.Errorf("client %d: %w", i%len(rs.all)+1, err)
		}
	}
	rs.lastBeat = now
	return nil
}
