//go:build linux

package main

import (
	"errors"
	"sync"
	"time"
)

// rally sends each message from the handler of the echo before it, so that no hand-over of its own is timed.
type rally struct {
	end      busEnd
	sequence *sequencer
	done     chan error

	mutex sync.Mutex
	until time.Duration
	sent  stamp
	tally tally
}

func (r *rally) fail(err error) {
	if err != nil {
		select {
		case r.done <- err:
		default:
		}
	}
}

func (r *rally) serve() {
	r.sent = r.sequence.next(clock())
	r.fail(r.end.publish(r.sent))
}

func (r *rally) receive(echo stamp) {
	now := clock()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.tally.deliveries++
	r.tally.latency.add(now - echo.due)
	switch {
	case echo != r.sent:
		r.fail(errors.New("out of order: an echo is not of the last message sent"))
	case now < r.until:
		r.serve()
	default:
		r.done <- nil
	}
}

func (r *rally) play(duration time.Duration) error {
	r.mutex.Lock()
	r.until, r.tally = clock()+duration, tally{}
	r.serve()
	r.mutex.Unlock()
	select {
	case err := <-r.done:
		return err
	case <-time.After(duration + silenceLimit):
		return errors.New("missing: a message was not echoed")
	}
}

func measureRoundTrip(t *trial) (r result, err error) {
	game := &rally{sequence: newSequencer(t.Topics), done: make(chan error, 1)}
	if game.end, err = openBusEnd(t, outbound, echoes, game.fail); err != nil {
		return r, err
	}
	if _, err := startSubscriber(t); err != nil {
		return r, err
	}
	if err := game.end.listen(application{game.receive, game.fail}); err != nil {
		return r, err
	}
	if err := game.play(min(warmUp, t.Duration)); err != nil {
		return r, err
	}
	meter, err := startMeter(t)
	if err != nil {
		return r, err
	}
	if err := game.play(t.Duration); err != nil {
		return r, err
	}
	return meter.stop(game.tally.deliveries, &game.tally.latency)
}
