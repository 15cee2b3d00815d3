//go:build linux

package main

import (
	"errors"
	"time"
)

const (
	// slowdown is how many times faster the feed is than the slow handler.
	slowdown = 10
	// catchUp is how much oversleeping the handler may make up for, so that its rate is exact.
	catchUp = 5 * time.Millisecond
)

// slowHandler is slow for a stretch of time, and records the age of each price that it
// is given then. Afterwards it is fast, so that the pump sees it end on the newest prices.
type slowHandler struct {
	crowd
	each        time.Duration // the work of one message
	from, until time.Duration
	free        time.Duration // when the work in hand is done
	handled     int
}

func (h *slowHandler) receive(expected *ledger, s stamp) {
	covered, err := expected.advance(s)
	if err != nil {
		h.fail(err)
	}
	now := clock()
	h.mutex.Lock()
	h.tally.deliveries += covered
	slow := h.from <= now && now < h.until
	if slow {
		h.tally.latency.add(now - s.due)
		h.handled++
	}
	h.mutex.Unlock()
	if slow {
		h.free = max(h.free, now-catchUp) + h.each
		time.Sleep(h.free - now)
	}
}

func measureSlow(t *trial) (result, error) {
	h := &slowHandler{each: slowdown * time.Second / time.Duration(t.Pace)}
	out, err := openPublisher(t)
	if err := errors.Join(err, h.connect(t, h.receive)); err != nil {
		return result{}, err
	}
	h.mutex.Lock()
	h.from = clock() + t.FastFor
	h.until = h.from + t.Duration
	h.mutex.Unlock()

	r, err := newPump(&t.load, out, h).measure(t, t.FastFor+t.Duration)
	if err == nil && r.Behind {
		err = errors.New("the reader did not end on the newest prices in time")
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	r.Rate, r.ServerNanos = float64(h.handled)/t.Duration.Seconds(), 0 // the pump counts merged messages too
	return r, err
}
