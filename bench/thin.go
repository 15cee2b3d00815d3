//go:build linux

package main

import (
	"errors"
	"fmt"
	"time"
)

// thinning is how many times more the feed needs than a thin link carries.
const thinning = 10

// screen notes how old each price gets before a newer one replaces it. The age of a price
// as it arrives would flatter a link that merges: it is fresh, however long its topic has waited.
type screen struct {
	crowd
	expected    ledger
	eventTopics int
	shown       []time.Duration // when each topic's price was due
	events      int
}

func (s *screen) receive(got stamp) {
	covered, err := s.expected.advance(got)
	if err != nil {
		s.fail(err)
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.tally.deliveries += covered
	if got.topic() < s.eventTopics {
		s.events++
		return
	}
	s.age(got.topic())
	s.shown[got.topic()] = got.due
}

func (s *screen) age(topic int) {
	if due := s.shown[topic]; due != 0 {
		s.tally.latency.add(clock() - due)
	}
}

// takeAges includes the prices that are still shown, if the link is behind with their successors.
func (s *screen) takeAges(behind bool) *histogram {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for topic := range s.shown {
		if behind {
			s.age(topic)
		}
	}
	return s.tally.takeLatency()
}

// missing returns how many events have been published, and how many of them have not come.
func (s *screen) missing(sequence *sequencer) (published, missing int) {
	for _, count := range sequence.last[:s.eventTopics] {
		published += int(count)
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return published, published - s.events
}

// measureThinLink finds what the feed needs of this system's link, and then leaves it a part of that.
func measureThinLink(t *trial) (r result, err error) {
	s := &screen{expected: newLedger(t.interests()[0], t.Topics), eventTopics: t.Events, shown: make([]time.Duration, t.Topics)}
	out, err := openPublisher(t)
	if err := errors.Join(err, listenFar(t, everyTopic, application{s.receive, s.fail})); err != nil {
		return r, err
	}
	feed := newPump(&t.load, out, s)
	feed.patience += t.Duration // a link that is this full may stand still for long
	play := func(duration time.Duration) (float64, error) {
		return linkRate(t, func() (err error) {
			r.Behind, err = feed.run(duration)
			return err
		})
	}
	if r.Needed, err = play(t.Duration / 3); err != nil {
		return r, err
	}
	if err = narrowLink(t, r.Needed/thinning); err == nil {
		s.takeLatency()
		r.LinkRate, err = play(t.Duration)
	}
	ages := s.takeAges(r.Behind)
	r.P50, r.P99, r.Max = ages.percentile(50), ages.percentile(99), ages.percentile(100)
	if err := errors.Join(err, widenLink()); err != nil {
		return r, err
	}
	// An event that is only late is not lost.
	_ = await("", func() bool {
		r.Events, r.Lost = s.missing(feed.sequence)
		return r.Lost == 0
	})
	return r, s.wait(0)
}

// narrowLink sends what the near site writes to the link through a token bucket, in packets of Ethernet's size.
// The rate counts their headers too. Other traffic on loopback matches no filter, and goes by.
func narrowLink(t *trial, bytesPerSecond float64) error {
	return runTools(
		"tc qdisc add dev lo root handle 1: htb",
		"tc class add dev lo parent 1: classid 1:1 htb rate 10gbit quantum 1514",
		fmt.Sprintf("tc qdisc add dev lo parent 1:1 tbf rate %.0fbps burst 3028 latency 100ms", bytesPerSecond),
		"ip link set lo mtu 1500",
		fmt.Sprintf("tc filter add dev lo parent 1: protocol ip u32 match ip protocol 6 0xff match ip sport %d 0xffff flowid 1:1", t.LinkPort()),
	)
}

func widenLink() error { return runTools("ip link set lo mtu 65536", "tc qdisc del dev lo root") }

func runTools(commandLines ...string) error {
	for _, line := range commandLines {
		if _, err := runTool(line); err != nil {
			return err
		}
	}
	return nil
}
