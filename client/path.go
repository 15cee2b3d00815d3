package client

import (
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/internal/stream"
)

// pathMeter looks for a network that is slower than the feed, where data would grow old in its buffers.
// A ping waits behind data there and nowhere else, since the server and the reader answer at once.
type pathMeter struct {
	received  atomic.Uint64 // bytes
	pong      atomic.Uint64 // the token of the last
	roundTrip atomic.Int64  // of that one

	// The writer's:
	ping   uint64 // the token of the oldest that may be unanswered
	looked time.Time
	before uint64 // received by then
}

func (m *pathMeter) ponged(token uint64, roundTrip time.Duration) {
	m.roundTrip.Store(int64(roundTrip))
	m.pong.Store(token)
}

// begin starts a look, after a probe.
func (m *pathMeter) begin() { m.ping, m.looked, m.before = 0, time.Now(), m.received.Load() }

// lookAtPath runs again and again while it returns true. A quick path costs no
// ping while the lag is low, and one for each probe while it is high.
func (c *connection) lookAtPath() (again bool) {
	m, now, received := &c.path, time.Now(), c.path.received.Load()
	elapsed, arrived := now.Sub(m.looked), received-m.before
	m.looked, m.before = now, received
	delay, answered := time.Duration(m.roundTrip.Load()), m.pong.Load() >= m.ping
	if !answered {
		delay = max(delay, c.client.since(m.ping))
	}
	if m.ping == 0 && c.lag.current() < stream.PathReview/2 {
		return false
	}
	if m.ping != 0 && !c.pacer.sawPath(delay, arrived, elapsed) && answered {
		return false
	}
	token := c.client.age()
	if c.send(stream.TypePing, token); answered {
		m.ping = token
	}
	return true
}
