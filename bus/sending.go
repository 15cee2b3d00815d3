package bus

import (
	"cmp"
	"time"

	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/publisher"
	"github.com/spillway/spillway/message"
)

// A message is sent by one of three, all under the publisher's lock, so order is kept:
//
//	its own Publish, if the publisher was idle, which gives the least latency
//	the Publish that fills a batch, which gives the most throughput and needs no second core
//	the sending goroutine, for what is left at the end of a burst

const (
	// Messages further apart than this go out one by one. It is about what a send costs.
	burstGap = 3 * time.Microsecond
	// A message above either size may take a good part of burstGap to encode.
	quickFields, quickBytes = 8, 2048
)

func (p *Publisher) publish(a *publisher.Author, m *message.Message, now time.Duration) error {
	batches := p.core.Batches()
	if err := p.core.Publish(a, m, now); err != nil {
		return err
	}
	p.dispatch(now)
	// Time spent in here is not idleness.
	if len(m.Fields) > quickFields || len(m.Data) > quickBytes || p.core.Batches() != batches {
		p.busyUntil = p.now() + burstGap
	}
	return nil
}

// dispatch sees to it that what was just written gets sent.
func (p *Publisher) dispatch(now time.Duration) {
	if now < p.busyUntil || p.woken {
		p.wakeSender()
	} else {
		p.core.Flush(now)
		p.setTimer(now)
	}
	p.busyUntil = now + burstGap
}

// awaitBudget waits, without the lock, until the rate limit allows a write. It returns the instant.
func (p *Publisher) awaitBudget() time.Duration {
	now := p.now()
	for !p.core.Live.Allows(now) && !p.isClosing() {
		wait := time.After(p.core.Live.ResumeAt(now) - now)
		p.mu.Unlock()
		select {
		case <-wait:
		case <-p.closing:
		}
		p.mu.Lock()
		now = p.now()
	}
	return now
}

func (p *Publisher) wakeSender() {
	if !p.woken {
		p.woken = true
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}

// setTimer only ever brings the timer forward, since an early tick costs less than moving it each time.
func (p *Publisher) setTimer(now time.Duration) {
	if due := p.core.Deadline(now); due < p.timerDue || p.timerDue <= now {
		p.timerDue = due
		p.timer.Reset(due - now)
	}
}

func (p *Publisher) tick() {
	wall := time.Now()
	now, batches := wall.Sub(p.start), p.core.Batches()
	p.core.Epoch, p.woken = wall.UnixNano()-int64(now), false
	p.core.Tick(now)
	if p.setTimer(now); p.core.Batches() != batches {
		p.busyUntil = p.now() + burstGap // a writer may have been waiting for the lock
	}
}

func (p *Publisher) sendLoop() {
	for closed := false; !closed; {
		select {
		case <-p.wake:
		case <-p.timer.C:
		}
		p.mu.Lock()
		p.tick()
		closed = p.core.Closed()
		p.mu.Unlock()
	}
	p.timer.Stop()
	p.closeErr = p.conn.Close()
}

func (p *Publisher) serve(requests []medium.Packet) {
	var fault error
	p.mu.Lock()
	now := p.now()
	for _, packet := range requests {
		fault = cmp.Or(p.core.Receive(packet, now), fault)
	}
	p.tick()
	p.mu.Unlock()
	if fault != nil {
		p.report(fault)
	}
}
