//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/pprof"
	"time"
)

// The subscriber's process writes a mark to a pipe when it is ready, and another for each
// block of messages. That bounds what is in flight in the same way for every system.
const (
	mark           = '.'
	blocksInFlight = 16
)

func (l *load) blockSize() int { return l.InFlight / blocksInFlight }

// serveBus is the subscriber's process. It runs until it fails or its parent ends.
func serveBus(t *trial) error {
	failed := make(chan error, 1)
	fail := func(err error) {
		if err != nil {
			failed <- err
		}
	}
	end, err := openBusEnd(t, echoes, outbound, fail)
	if err != nil {
		return err
	}
	if t.Profile != "" {
		if err := profileSelf(t.Profile + ".subscriber.prof"); err != nil {
			return err
		}
		time.AfterFunc(t.Duration, pprof.StopCPUProfile)
	}
	report := func() {
		_, err := os.Stdout.Write([]byte{mark})
		fail(err)
	}
	expected, left := newLedger(t.interests()[0], t.Topics), t.blockSize()
	receive := func(s stamp) {
		fail(expected.follow(s))
		if t.Method == busRoundTrip {
			fail(end.publish(s))
		} else if left--; left == 0 {
			left = t.blockSize()
			report()
		}
	}
	if err := end.listen(application{receive, fail}); err != nil {
		return err
	}
	report()
	return <-failed
}

// subscriber is the publisher's view of that process.
type subscriber struct{ marks *os.File }

// startSubscriber puts it on the servers' core where there is no server or that core is its site's, and otherwise beside the publisher.
func startSubscriber(t *trial) (subscriber, error) {
	marks, their, err := os.Pipe()
	if err != nil {
		return subscriber{}, err
	}
	defer their.Close()
	cmd, core := again(roleSubscriber, t.otherSite()), t.Cores.Load
	if cmd.Stdout = their; len(t.Servers) == 0 || t.BySite {
		core = t.Cores.Server
	}
	if err := startOn(cmd, t.coresFor(core)...); err != nil {
		return subscriber{}, err
	}
	if !t.Linked {
		t.Servers = append(t.Servers, cmd.Process.Pid)
	}
	s := subscriber{marks}
	return s, s.awaitMark()
}

func (s subscriber) awaitMark() error {
	var one [1]byte
	if err := s.marks.SetReadDeadline(time.Now().Add(silenceLimit)); err != nil {
		return err
	}
	switch _, err := s.marks.Read(one[:]); {
	case errors.Is(err, io.EOF):
		return errors.New("the subscriber failed")
	case err != nil:
		return fmt.Errorf("missing: the subscriber did not get all that was sent: %w", err)
	}
	return nil
}

// stream publishes for a time, and returns once the subscriber has had it all.
func (s subscriber) stream(l *load, end busEnd, sequence *sequencer, duration time.Duration) (messages int, err error) {
	for until, blocks := clock()+duration, 0; ; blocks-- {
		for now := clock(); now < until && blocks < blocksInFlight; blocks++ {
			for range l.blockSize() {
				if err := end.publish(sequence.next(now)); err != nil {
					return 0, err
				}
			}
		}
		if blocks == 0 {
			return messages, nil
		}
		if err := s.awaitMark(); err != nil {
			return 0, err
		}
		messages += l.blockSize()
	}
}

func measureBus(t *trial) (r result, err error) {
	end, err := openBusEnd(t, outbound, echoes, func(error) {}) // a broken connection fails the next publish
	if err != nil {
		return r, err
	}
	far, err := startSubscriber(t)
	if err != nil {
		return r, err
	}
	sequence := newSequencer(t.Topics)
	if _, err := far.stream(&t.load, end, sequence, cmp.Or(t.WarmUp, min(warmUp, t.Duration))); err != nil {
		return r, err
	}
	meter, err := startMeter(t)
	if err != nil {
		return r, err
	}
	messages, err := far.stream(&t.load, end, sequence, t.Duration)
	if err != nil {
		return r, err
	}
	return meter.stop(messages, new(histogram))
}
