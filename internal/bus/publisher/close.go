package publisher

import (
	"time"

	"github.com/spillway/spillway/internal/bus/pace"
)

const (
	// Neither a refresh nor a receiver that keeps asking delays a close by more than this.
	maxCloseDelay = 5 * time.Second
	// Even a publisher that has long been idle repeats its end a few times.
	minLinger = 50 * time.Millisecond
)

type phase uint8

const (
	open      phase = iota
	finishing       // writes are refused; the refreshes already asked for go on
	lingering       // the sessions have ended; repairs go on
	closed
)

type closing struct {
	phase       phase
	since       time.Duration // the start of the phase
	lastRequest time.Duration
}

// Close refuses further writes. The driver goes on calling Receive and Tick until Closed.
func (p *Publisher) Close(now time.Duration) {
	if p.closing.phase == open {
		p.closing.phase, p.closing.since = finishing, now
		p.Tick(now)
	}
}

// Closed reports whether the publisher has nothing more to send.
func (p *Publisher) Closed() bool { return p.closing.phase == closed }

func (p *Publisher) continueClosing(now time.Duration) {
	if now < p.closeDeadline() {
		return
	}
	p.closing.since = now
	if p.closing.phase++; p.closing.phase == lingering {
		for _, g := range p.groups {
			g.End(now)
		}
	}
}

// closeDeadline returns when the present phase ends, as far as is known.
func (p *Publisher) closeDeadline() time.Duration {
	c, linger := &p.closing, p.settings.Linger
	switch {
	case c.phase == finishing && p.refreshing():
		return c.since + maxCloseDelay
	case c.phase == finishing:
		return c.since
	case c.phase != lingering:
		return pace.Never
	}
	lastActive := c.lastRequest
	for _, g := range p.groups {
		lastActive = max(lastActive, g.LastData())
	}
	return max(min(lastActive, c.since+maxCloseDelay)+linger, c.since+min(linger, minLinger))
}
