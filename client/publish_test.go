//go:build unix

package client_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/internal/testbed"
	"github.com/spillway/spillway/message"
)

// eachTier runs a test with a client on a server of the bus, and with one behind a relay.
func eachTier(t *testing.T, test func(t *testing.T, bed *testbed.Bed, root *testbed.Server, edge string)) {
	t.Parallel()
	for _, tier := range []string{"direct", "relayed"} {
		t.Run(tier, func(t *testing.T) {
			t.Parallel()
			bed := testbed.New(t)
			bed.Settings.Limits.PublishedBytes = 1 << 20
			root := bed.Server()
			edge := root
			if tier == "relayed" {
				edge = bed.Relay(root.URLs()[0])
				edge.Await("upstream_connected", 1)
			}
			test(t, bed, root, edge.URLs()[0])
		})
	}
}

func state(topic string, kind message.Kind, name string, n int) *message.Message {
	return &message.Message{Topic: topic, Kind: kind, Fields: testbed.Number(name, n)}
}

func TestStateGoesStaleWithItsAuthorAndNeverMixes(t *testing.T) {
	eachTier(t, func(t *testing.T, _ *testbed.Bed, root *testbed.Server, edge string) {
		feed := testbed.Subscribe(t, root.Dial(client.Options{}), ">")
		feed.Expect("snapshot-end")
		first, second := testbed.Dial(t, edge, client.Options{}), testbed.Dial(t, edge, client.Options{})
		lasting := state("calendar", message.Image, "n", 1)
		lasting.Extensions = lasting.Extensions.WithLasting()
		require.NoError(t, first.Publish(t.Context(), lasting))
		require.NoError(t, first.Publish(t.Context(), state("a", message.Update, "first", 1)))
		require.NoError(t, second.Publish(t.Context(), state("a", message.Update, "second", 1)))
		feed.Expect(`image calendar {"n":1}`, `image a {"first":1}`, `image a {"second":1}`)
		second.Close()
		feed.Expect(`image a {"first":1}`)
		first.Close()
		feed.Expect("stale a disconnected")

		late := testbed.Subscribe(t, root.Dial(client.Options{}), "calendar")
		late.Expect(`image calendar {"n":1}`)
	})
}

func TestARefusedMessageHarmsNoOther(t *testing.T) {
	eachTier(t, func(t *testing.T, _ *testbed.Bed, _ *testbed.Server, edge string) {
		c := testbed.Dial(t, edge, client.Options{})
		require.NoError(t, c.Publish(t.Context(), state("a", message.Image, "n", 1)))
		require.ErrorContains(t, c.Publish(t.Context(), state("a", message.Event, "n", 1)), "it carries state")
		require.ErrorContains(t, c.Publish(t.Context(), state("_sys.a", message.Event, "n", 1)), "not entitled")
		require.ErrorContains(t, c.Publish(t.Context(), state("b", message.Event, "", 1)), "field name")
		require.ErrorContains(t, c.Publish(t.Context(), &message.Message{Topic: "b", Kind: message.Event, Data: make([]byte, 2<<20)}), "limit")
		var err error
		for n := 0; err == nil && n < 100; n++ {
			err = c.Publish(t.Context(), &message.Message{Topic: fmt.Sprint("large.", n), Kind: message.Image, Data: make([]byte, 100_000)})
		}
		require.ErrorContains(t, err, "limits.published_bytes")
		require.NoError(t, c.Publish(t.Context(), state("a", message.Update, "n", 2)))
	})
}

func TestManyMessagesGoInOrderOnCredit(t *testing.T) {
	eachTier(t, func(t *testing.T, _ *testbed.Bed, root *testbed.Server, edge string) {
		const count = 5000
		feed := testbed.Subscribe(t, root.Dial(client.Options{}), "orders")
		feed.Expect("snapshot-end")
		c := testbed.Dial(t, edge, client.Options{})
		var confirmed atomic.Int64
		for range count {
			require.NoError(t, c.Send(t.Context(), &message.Message{Topic: "orders", Kind: message.Event, Data: make([]byte, 500)}, func(err error) {
				if err == nil {
					confirmed.Add(1)
				}
			}))
		}
		for seq := range count {
			require.EqualValues(t, seq+1, feed.Next().Seq)
		}
		testbed.Until(t, func() bool { return confirmed.Load() == count })
	})
}

func TestAReplyReachesOnlyTheAsker(t *testing.T) {
	eachTier(t, func(t *testing.T, _ *testbed.Bed, root *testbed.Server, edge string) {
		responder, ready := testbed.Dial(t, edge, client.Options{}), make(chan struct{})
		_, err := responder.Subscribe(client.Request{Patterns: []string{"echo"}}, func(d *message.Delivery) {
			if to, asks := d.Extensions.Get(message.TagReplyTo); asks { // waiting in a handler must not block the answer
				require.NoError(t, responder.Publish(context.Background(), &message.Message{Topic: to, Kind: message.Event, Fields: d.Fields}))
			} else if d.Notice == message.NoticeSnapshotEnd {
				close(ready)
			}
		})
		require.NoError(t, err)
		testbed.Receive(t, ready)
		spy := testbed.Subscribe(t, root.Dial(client.Options{}), ">", "_inbox.>")
		spy.Expect("denied _inbox.>", "snapshot-end")

		askers := []*client.Client{testbed.Dial(t, edge, client.Options{}), testbed.Dial(t, edge, client.Options{})}
		for n := range 6 {
			reply, err := askers[n%2].Request(t.Context(), state("echo", message.Event, "n", n))
			require.NoError(t, err)
			require.Equal(t, testbed.Number("n", n), reply.Fields)
			spy.Expect(fmt.Sprintf(`event echo {"n":%d}`, n))
		}
	})
}

func TestNothingIsKeptForALaterConnection(t *testing.T) {
	t.Parallel()
	s := testbed.New(t).Server()
	network, connection := testbed.NewProxy(t, s.URLs()[0]), make(chan error, 100)
	c := testbed.Dial(t, network.URL, client.Options{OnConnection: func(err error) { connection <- err }})
	require.NoError(t, c.Publish(t.Context(), state("a", message.Image, "n", 1)))
	network.Cut()
	require.Error(t, testbed.Receive(t, connection))
	require.ErrorIs(t, c.Publish(t.Context(), state("orders", message.Event, "n", 1)), client.ErrDisconnected)
	network.Mend()
	testbed.Until(t, func() bool { return c.Status().Server != "" })
	require.ErrorIs(t, c.Publish(t.Context(), state("a", message.Update, "n", 2)), client.ErrNeedsImage)
	require.NoError(t, c.Publish(t.Context(), state("a", message.Image, "n", 2)))
	require.NoError(t, c.Publish(t.Context(), state("a", message.Update, "n", 3)))
}

func TestARefusedImageLeavesItsTopicInNeedOfOne(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Settings.Limits.PublishedBytes = 4096
	s := bed.Server()
	network := testbed.NewProxy(t, s.URLs()[0])
	back := make(chan error, 100)
	c := testbed.Dial(t, network.URL, client.Options{OnConnection: func(err error) { back <- err }})
	require.NoError(t, c.Publish(t.Context(), &message.Message{Topic: "q", Kind: message.Image, Fields: testbed.Number("bid", 1)}))
	network.Cut()
	network.Mend()
	testbed.Until(t, func() bool { return testbed.Receive(t, back) == nil })
	require.Error(t, c.Publish(t.Context(), &message.Message{Topic: "q", Kind: message.Image, Data: make([]byte, 8000)}))
	require.ErrorIs(t, c.Publish(t.Context(), &message.Message{Topic: "q", Kind: message.Update, Fields: testbed.Number("ask", 1)}), client.ErrNeedsImage)
}
