//go:build unix

package testbed

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/message"
)

// Feed is a subscription whose deliveries a test reads. Its handler waits once 1,000 are unread.
type Feed struct {
	*client.Subscription
	Deliveries chan *message.Delivery
	t          testing.TB
}

// Subscribe starts a feed.
func Subscribe(t testing.TB, c *client.Client, patterns ...string) *Feed {
	return SubscribeWith(t, c, client.Request{Patterns: patterns})
}

// SubscribeWith starts a feed.
func SubscribeWith(t testing.TB, c *client.Client, request client.Request) *Feed {
	f := &Feed{Deliveries: make(chan *message.Delivery, 1000), t: t}
	var err error
	f.Subscription, err = c.Subscribe(request, func(d *message.Delivery) {
		select {
		case f.Deliveries <- d.Clone():
		case <-t.Context().Done():
		}
	})
	require.NoError(t, err)
	return f
}

// Next waits for a delivery.
func (f *Feed) Next() *message.Delivery {
	f.t.Helper()
	return Receive(f.t, f.Deliveries)
}

// Expect requires the next deliveries, in the form of [Brief].
func (f *Feed) Expect(lines ...string) {
	f.t.Helper()
	for _, line := range lines {
		require.Equal(f.t, line, Brief(f.Next()))
	}
}

// Brief gives a delivery's kind or notice, its topic, its cause and its fields.
func Brief(d *message.Delivery) string {
	words := []string{d.Notice.String(), d.Kind.String(), d.Topic, d.Cause.String(), d.Stale.String()}
	if len(d.Fields) > 0 {
		words = append(words, d.Fields.String())
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

// Number makes a record of one integer.
func Number(name string, n int) message.Record {
	return message.Record{{Name: name, Value: message.Int(int64(n))}}
}

// MoveWithoutLoss stops a client's server while events flow, and requires each in turn, with no gap notice.
func MoveWithoutLoss(t testing.TB, p *bus.Publisher, topic string, from, to *Server) {
	c := Dial(t, from.URLs()[0]+","+to.URLs()[0], client.Options{})
	defer c.Close()
	feed := Subscribe(t, c, topic)
	feed.Expect("snapshot-end")
	go from.Shutdown()
	for n, afterwards := 1, 0; afterwards < 100; n++ {
		require.NoError(t, p.Event(topic, Number("n", n)))
		d := feed.Next()
		if d.Notice == message.NoticeSnapshotEnd {
			d = feed.Next()
		}
		require.Equal(t, Number("n", n), d.Fields, Brief(d))
		if c.Status().Server == to.URLs()[0] {
			afterwards++
		}
	}
}
