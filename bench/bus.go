//go:build linux

package main

import (
	"errors"
	"runtime"

	"github.com/go-json-experiment/json"
	natsgo "github.com/nats-io/nats.go"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/message"
)

// direction is the group that messages go to. Echoes have their own, so that neither end hears itself.
type direction string

const (
	outbound direction = "" // the default group, which the server joins
	echoes   direction = "udp://239.255.77.2:7702"
)

// unlimitedRate, in bytes a second, is beyond what a core can publish.
const unlimitedRate = 10 << 30

func busConfig(t *trial, d direction) bus.Config {
	return bus.Config{URL: string(d), Rate: unlimitedRate, NoOffload: t.NoOffload, NoSpin: t.NoSpin}
}

type busPublisher struct {
	*bus.Publisher
	bodies *bodies
}

func openBusPublisher(t *trial, d direction) (*busPublisher, error) {
	p, err := bus.NewPublisher(busConfig(t, d))
	return &busPublisher{p, newBodies(&t.load)}, err
}

func (p *busPublisher) publish(s stamp) error { return p.Publish(p.bodies.forSpillway(s)) }

func (p *busPublisher) publishLine(line *message.Delivery) error { return p.Publish(&line.Message) }

// flush lets the publisher's goroutines have the core.
func (p *busPublisher) flush() (done bool, err error) {
	runtime.Gosched()
	return true, nil
}

// busEnd is one process of a bus load, on the system's public library.
type busEnd interface {
	publish(stamp) error
	// listen returns once what the other end publishes will reach the application.
	listen(application) error
}

type spillwayEnd struct {
	*busPublisher
	incoming bus.Config
}

func (e spillwayEnd) listen(app application) error {
	end := make(chan struct{}, 1)
	if _, err := bus.Subscribe(e.incoming, []string{everyTopic}, app.handler(end)); err != nil {
		return err
	}
	return awaitSnapshots(end)
}

type natsEnd struct {
	conn     *natsgo.Conn
	bodies   *bodies
	records  bool
	decoding bool
}

func (e natsEnd) publish(s stamp) error { return e.conn.Publish(e.bodies.forPeer(s)) }

func (e natsEnd) listen(app application) error {
	fields := map[string]float64{}
	subscription, err := e.conn.Subscribe(everyTopic, func(m *natsgo.Msg) {
		if e.decoding {
			if err := json.Unmarshal(m.Data, &fields); err != nil {
				app.fail(err)
			}
		}
		app.receive(peerStamp(m.Data, e.records))
	})
	if err != nil {
		return err
	}
	return errors.Join(subscription.SetPendingLimits(-1, -1), e.conn.Flush())
}

func openBusEnd(t *trial, to, from direction, fail func(error)) (busEnd, error) {
	if t.System == nats {
		conn, err := dialNATS(t, fail)
		return natsEnd{conn, newBodies(&t.load), t.Fields > 0, t.Decoding}, err
	}
	p, err := openBusPublisher(t, to)
	return spillwayEnd{p, busConfig(t, from)}, err
}
