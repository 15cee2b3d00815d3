//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	natsgo "github.com/nats-io/nats.go"

	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/message"
)

// application is what a real client calls. Its first error ends the trial.
type application struct {
	receive func(stamp)
	fail    func(error)
}

// handler passes on messages and counts the ends of snapshots. Any other notice is a failure.
func (a application) handler(snapshotEnds chan<- struct{}) message.Handler {
	return func(d *message.Delivery) {
		switch d.Notice {
		case 0:
			a.receive(deliveryStamp(d))
		case message.NoticeSnapshotEnd:
			snapshotEnds <- struct{}{}
		default:
			a.fail(fmt.Errorf("a client got %s", d.AppendJSON(nil)))
		}
	}
}

func awaitSnapshots(ends <-chan struct{}) error {
	limit := time.After(startLimit)
	for range cap(ends) {
		select {
		case <-ends:
		case <-limit:
			return fmt.Errorf("a snapshot did not end within %v", startLimit)
		}
	}
	return nil
}

func connectSpillway(t *trial, topics []string, app application) error {
	c, err := client.Dial(context.Background(), "tcp://"+t.address(), client.Options{OnConnection: app.fail})
	if err != nil {
		return err
	}
	ends := make(chan struct{}, len(topics))
	for _, topic := range topics {
		if _, err := c.Subscribe(client.Request{Patterns: []string{topic}}, app.handler(ends)); err != nil {
			return err
		}
	}
	return awaitSnapshots(ends)
}

func dialNATS(t *trial, fail func(error)) (*natsgo.Conn, error) {
	return natsgo.Connect("nats://"+t.address(), natsgo.NoReconnect(), natsgo.NoEcho(),
		natsgo.ErrorHandler(func(_ *natsgo.Conn, _ *natsgo.Subscription, err error) { fail(err) }),
		natsgo.DisconnectErrHandler(func(_ *natsgo.Conn, err error) { fail(err) }))
}

// connectNATS feeds all subscriptions to one channel: callbacks would cost a goroutine for each.
func connectNATS(t *trial, topics []string, app application) error {
	conn, err := dialNATS(t, app.fail)
	if err != nil {
		return err
	}
	// nats.go drops what does not fit, so there is room for all that a slow reader leaves, and for an unlucky fast one.
	const unluckiest = 10
	queue := make(chan *natsgo.Msg, unluckiest*t.InFlight+int(t.Duration.Seconds()*float64(t.Pace)))
	go func() {
		for m := range queue {
			app.receive(peerStamp(m.Data, t.Fields > 0))
		}
	}()
	for _, topic := range topics {
		if _, err := conn.ChanSubscribe(topic, queue); err != nil {
			return err
		}
	}
	return conn.Flush()
}

// crowd is the audience of real clients, whose handlers run on their own goroutines.
type crowd struct {
	mutex sync.Mutex
	tally tally
	err   error
}

// connect gives each of the load's clients a ledger, and calls receive with it for each message.
func (c *crowd) connect(t *trial, receive func(*ledger, stamp)) error {
	connect := connectSpillway
	if t.System == nats {
		connect = connectNATS
	}
	for _, topics := range t.interests() {
		expected := newLedger(topics, t.Topics)
		if err := connect(t, topicNames(topics), application{func(s stamp) { receive(&expected, s) }, c.fail}); err != nil {
			return err
		}
	}
	return nil
}

func (c *crowd) fail(err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.err = cmp.Or(c.err, err)
}

func (c *crowd) wait(until time.Duration) error {
	time.Sleep(min(until-clock(), time.Millisecond))
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.err
}

func (c *crowd) received() int {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.tally.received()
}

func (c *crowd) takeLatency() *histogram {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.tally.takeLatency()
}

func (c *crowd) count(stamp) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.tally.deliveries++
}

// follow checks every message and times one in 16, since the clock costs as much as a delivery.
func (c *crowd) follow(expected *ledger, s stamp) {
	if err := expected.follow(s); err != nil {
		c.fail(err)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.tally.deliveries++; c.tally.deliveries%16 == 0 {
		c.tally.latency.add(clock() - s.due)
	}
}

func measureReal(t *trial) (result, error) {
	var clients crowd
	out, err := openPublisher(t)
	if err := errors.Join(err, clients.connect(t, clients.follow)); err != nil {
		return result{}, err
	}
	return newPump(&t.load, out, &clients).warmAndMeasure(t)
}
