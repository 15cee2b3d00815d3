//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/bus"
)

const (
	// probeInterval is the pause between rounds of probes, and so the precision of the time to settle.
	probeInterval = 20 * time.Millisecond
	// calmDown lets the work of settling end, such as collecting its garbage.
	calmDown = time.Second
)

// interestPatterns are half topics and half wildcards, and none covers another. The load's topics are spread evenly among them.
func interestPatterns(l *load) []string {
	patterns, stride := make([]string, l.Patterns), l.Patterns/l.Topics
	for i := range patterns {
		switch {
		case (i+1)%stride == 0:
			patterns[i] = topicName(i / stride)
		case i%2 == 0:
			patterns[i] = fmt.Sprintf("md.y.S%06d.>", i)
		default:
			patterns[i] = fmt.Sprintf("md.y.S%06d", i)
		}
	}
	return patterns
}

// measureInterest times a subscription from its first call until a message has come on each of the
// load's topics, which are a sample of the patterns. Then it measures what is spent while nothing happens.
func measureInterest(t *trial) (r result, err error) {
	out, err := openPublisher(t)
	if err != nil {
		return r, err
	}
	var client crowd
	heard := make([]atomic.Bool, t.Topics)
	app := application{func(s stamp) { heard[s.topic()].Store(true) }, client.fail}
	patterns, far, start := interestPatterns(&t.load), t.otherSite(), clock()
	if t.System == nats {
		err = connectNATS(far, patterns, app)
	} else {
		_, err = bus.Subscribe(busConfig(far, outbound), patterns, app.handler(make(chan struct{}, 1)))
	}
	if err := errors.Join(err, probe(out, heard)); err != nil {
		return r, err
	}
	settled := clock() - start

	time.Sleep(calmDown)
	rate, err := linkRate(t, func() error {
		meter, err := startMeter(t)
		if err == nil {
			time.Sleep(t.Duration)
			r, err = meter.stop(t.Topics, new(histogram))
		}
		return err
	})
	r.Settled, r.LinkRate = settled, rate
	return r, cmp.Or(err, client.wait(0))
}

// probe publishes on each topic again and again until it has been heard.
func probe(out publisher, heard []atomic.Bool) error {
	for round, deadline := uint32(1), clock()+startLimit; ; round++ {
		unheard := 0
		for topic := range heard {
			if !heard[topic].Load() {
				unheard++
				if err := out.publish(newStamp(topic, round, 0)); err != nil {
					return err
				}
			}
		}
		if _, err := out.flush(); err != nil || unheard == 0 {
			return err
		}
		if clock() > deadline {
			return fmt.Errorf("missing: %d of %d topics had not come within %v", unheard, len(heard), startLimit)
		}
		time.Sleep(probeInterval)
	}
}
