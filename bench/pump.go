//go:build linux

package main

import (
	"fmt"
	"time"
)

const (
	// warmUp lets buffers grow and each client meet its topics before anything is measured.
	warmUp = 400 * time.Millisecond
	// burst is the most messages published before the clients get a turn.
	burst = 1024
	// retry is the wait for a publisher's full socket.
	retry = 200 * time.Microsecond
	// lagLimit is how long after a paced load's end its last delivery may come, if the pace was held.
	lagLimit = 500 * time.Millisecond
	// silenceLimit is how long nothing may arrive before what is outstanding counts as lost.
	silenceLimit = 5 * time.Second
)

// pump publishes a load and lets its clients read, on one goroutine.
type pump struct {
	*load
	out      publisher
	clients  audience
	sequence *sequencer
	patience time.Duration
	owed     int // deliveries that all messages so far should make

	wholeBursts bool
}

func newPump(l *load, out publisher, clients audience) *pump {
	return &pump{load: l, out: out, clients: clients, sequence: newSequencer(l.Topics), patience: silenceLimit}
}

func (p *pump) warmAndMeasure(t *trial) (result, error) {
	p.wholeBursts = t.Transactions
	if _, err := p.run(min(warmUp, p.Duration)); err != nil {
		return result{}, err
	}
	p.clients.takeLatency()
	return p.measure(t, p.Duration)
}

// measure times a run from its first message to its last delivery.
func (p *pump) measure(t *trial, duration time.Duration) (result, error) {
	before := p.clients.received()
	meter, err := startMeter(t)
	if err != nil {
		return result{}, err
	}
	behind, err := p.run(duration)
	if err != nil {
		return result{}, err
	}
	r, err := meter.stop(p.clients.received()-before, p.clients.takeLatency())
	r.Behind = behind
	return r, err
}

// run publishes for a time and then waits for every delivery. It leaves a
// paced load early, as behind, if deliveries are still coming after lagLimit.
func (p *pump) run(duration time.Duration) (behind bool, err error) {
	start := clock()
	end, due, heard := start+duration, start, start
	for received, flushed := p.clients.received(), true; ; {
		now := clock()
		if p.Pace == 0 {
			due = now
		}
		for room := p.room(received); flushed && room > 0 && due <= now && due < end; room-- {
			if err := p.out.publish(p.sequence.next(due)); err != nil {
				return false, err
			}
			if p.owed += p.fanOut(); p.Pace > 0 {
				due += time.Second / time.Duration(p.Pace)
			}
		}
		if flushed, err = p.out.flush(); err != nil {
			return false, err
		}

		until := now + p.patience/10
		switch {
		case !flushed:
			until = now + retry
		case due >= end && received == p.owed:
			return false, nil
		case due < end && p.room(received) > 0:
			until = due
		}
		if err := p.clients.wait(until); err != nil {
			return false, err
		}

		before := received
		switch received, now = p.clients.received(), clock(); {
		case received > before && p.Pace > 0 && now > end+lagLimit:
			return true, nil
		case received > before:
			heard = now
		case now > heard+p.patience:
			return false, fmt.Errorf("missing: %d of %d deliveries never came", p.owed-received, p.owed)
		}
	}
}

// room is how many messages may be published before the clients' next turn.
func (p *pump) room(received int) int {
	fit := (p.InFlight*p.Clients - (p.owed - received)) / p.fanOut()
	switch {
	case p.Pace > 0 || fit >= burst:
		return burst
	case p.wholeBursts:
		return 0
	}
	return fit
}
