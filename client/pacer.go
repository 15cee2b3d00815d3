package client

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/internal/stream"
)

// pacer times the handlers and gives credit to match. A timer watches a long batch
// from outside, so that credit is taken back even while a handler is stuck.
type pacer struct {
	consumed atomic.Uint64 // bytes of data frames whose handlers have returned
	grant    func(limit uint64)

	mutex     sync.Mutex
	window    stream.Window
	busySince time.Time // zero between batches
	timer     *time.Timer
	armed     bool
}

func (p *pacer) init(roundTrip time.Duration, grant func(limit uint64)) {
	p.window, p.grant = stream.NewWindow(roundTrip), grant
	p.timer = time.AfterFunc(time.Hour, p.review)
	p.timer.Stop()
}

// sawRoundTrip keeps the least, since the others include time spent in queues.
func (p *pacer) sawRoundTrip(roundTrip time.Duration) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.window.RoundTrip = max(0, min(p.window.RoundTrip, roundTrip))
}

func (p *pacer) sawPath(delay time.Duration, arrived uint64, elapsed time.Duration) (narrowed bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	narrowed = p.window.SawPath(delay, arrived, elapsed)
	p.advance(0)
	return narrowed
}

func (p *pacer) begin() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.busySince = time.Now(); !p.armed {
		p.armed = true
		p.timer.Reset(stream.Review)
	}
}

func (p *pacer) end() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.advance(time.Since(p.busySince))
	p.busySince = time.Time{}
}

func (p *pacer) review() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.armed = !p.busySince.IsZero(); p.armed {
		now := time.Now()
		p.advance(now.Sub(p.busySince))
		p.busySince = now
		p.timer.Reset(stream.Review)
	}
}

func (p *pacer) advance(busy time.Duration) {
	if limit, due := p.window.Advance(p.consumed.Load(), busy); due {
		p.grant(limit)
	}
}
