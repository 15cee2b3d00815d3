//go:build linux

package main

import (
	"errors"
	"runtime"
	"strings"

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

// echoPrefix takes the place of topicPrefix in echoes between sites, where both directions share each site's bus.
const echoPrefix = "echo."

// prefix begins the topics that go this way.
func (d direction) prefix(t *trial) string {
	if t.Linked && d == echoes {
		return echoPrefix
	}
	return topicPrefix
}

func (d direction) bodies(t *trial) *bodies {
	b := newBodies(&t.load)
	for i, name := range b.names {
		b.names[i] = d.prefix(t) + strings.TrimPrefix(name, topicPrefix)
	}
	return b
}

func busConfig(t *trial, d direction) bus.Config {
	if t.Linked {
		d = direction(t.SiteBus())
	}
	return bus.Config{URL: string(d), Rate: unlimitedRate, NoOffload: t.NoOffload, NoSpin: t.NoSpin}
}

type busPublisher struct {
	*bus.Publisher
	bodies *bodies
}

func openBusPublisher(t *trial, d direction) (*busPublisher, error) {
	p, err := bus.NewPublisher(busConfig(t, d))
	return &busPublisher{p, d.bodies(t)}, err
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
	pattern  string
}

func (e spillwayEnd) listen(app application) error {
	return subscribeOnBus(e.incoming, []string{e.pattern}, app)
}

func subscribeOnBus(c bus.Config, patterns []string, app application) error {
	end := make(chan struct{}, 1)
	if _, err := bus.Subscribe(c, patterns, app.handler(end)); err != nil {
		return err
	}
	return awaitSnapshots(end)
}

type natsEnd struct {
	trial   *trial
	conn    *natsgo.Conn
	bodies  *bodies
	pattern string
}

func (e natsEnd) publish(s stamp) error { return e.conn.Publish(e.bodies.forPeer(s)) }

func (e natsEnd) listen(app application) error {
	fields := map[string]float64{}
	subscription, err := e.conn.Subscribe(e.pattern, func(m *natsgo.Msg) {
		if e.trial.Decoding {
			if err := json.Unmarshal(m.Data, &fields); err != nil {
				app.fail(err)
			}
		}
		app.receive(peerStamp(m.Data, e.trial.Fields > 0))
	})
	if err != nil {
		return err
	}
	return errors.Join(subscription.SetPendingLimits(-1, -1), e.conn.Flush(), awaitLeafInterest(e.trial, e.pattern))
}

func openBusEnd(t *trial, to, from direction, fail func(error)) (busEnd, error) {
	pattern := from.prefix(t) + ">"
	if t.System == nats {
		conn, err := dialNATS(t, fail)
		return natsEnd{t, conn, to.bodies(t), pattern}, err
	}
	p, err := openBusPublisher(t, to)
	return spillwayEnd{p, busConfig(t, from), pattern}, err
}
