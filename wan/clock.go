package wan

import "time"

// On a link a time is microseconds by its sender's clock, which begins far enough from 0 for any time that is asked for.
const (
	clockStart = 1 << 42
	maxClock   = 1 << 52
)

func (g *Gateway) clockAt(t time.Time) uint64 {
	return uint64(max(clockStart+t.Sub(g.began).Microseconds(), 1))
}

func (g *Gateway) timeAt(clock uint64) time.Time {
	return g.began.Add(time.Duration(int64(min(clock, maxClock))-clockStart) * time.Microsecond)
}

// peerClock bounds how far a peer's clock is ahead of this gateway's, from pings alone. Sites need not agree on the time of day.
type peerClock struct {
	g           *Gateway
	least, most int64
	measured    uint64 // 0 until the first pong
	roundTrip   time.Duration
}

// Two clocks are taken to drift apart by at most one part in this many.
const driftDivisor = 5000

func (c *peerClock) ponged(sent, peers uint64) {
	now := c.g.clockAt(c.g.now)
	sent, peers = min(sent, now), min(peers, maxClock)
	least, most, drift := int64(peers-now), int64(peers-sent), int64(now-c.measured)/driftDivisor
	if c.least, c.most = max(c.least-drift, least), min(c.most+drift, most); c.measured == 0 || c.least > c.most {
		c.least, c.most = least, most
	}
	c.measured, c.roundTrip = now, time.Duration(now-sent)*time.Microsecond
}

// shortest returns the round trip of the empty link.
func (c *peerClock) shortest() time.Duration { return time.Duration(c.most-c.least) * time.Microsecond }

// toPeer errs towards the past, as fromPeer does: more is then replayed, and less is claimed.
func (c *peerClock) toPeer(t time.Time) uint64 {
	drift := max(c.g.now.Sub(t).Microseconds(), 0) / driftDivisor
	return uint64(max(int64(c.g.clockAt(t))+c.least-drift, 1))
}

func (c *peerClock) fromPeer(clock uint64) time.Time {
	return c.g.timeAt(uint64(max(int64(min(clock, maxClock))-c.most, 1)))
}

// queued returns how much longer than on an empty link a frame has taken, which the peer sent at a time.
func (c *peerClock) queued(clock uint64) time.Duration {
	return c.g.now.Sub(c.fromPeer(clock)) - c.shortest()
}
