package bus_test

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/message"
)

func TestSubscriberGetsImagesThenTheMarkThenLiveChanges(t *testing.T) {
	c := privateBus(t)
	p := newPublisher(t, c)
	require.NoError(t, p.Image("md.a", number("bid", 1)))
	require.NoError(t, p.Image("other", number("bid", 1)))
	in := newInbox(t, c, "md.>")
	in.expect(`image md.a {"bid":1}`, snapshotEnd)

	require.NoError(t, p.Update("md.a", number("ask", 2)))
	update := in.next()
	assert.Equal(t, `update md.a {"bid":1,"ask":2}`, describe(update))
	assert.Equal(t, number("ask", 2), update.Changed)

	require.NoError(t, p.MarkStale("md.*"))
	require.NoError(t, p.MarkLive("md.a"))
	require.NoError(t, p.Event("md.trade", number("size", 5)))
	require.NoError(t, p.Image("md.b", nil))
	require.NoError(t, p.Delete("md.b"))
	require.NoError(t, p.Close())
	in.expect(`{"notice":"stale","topic":"md.a","cause":"source-down"}`, `{"notice":"live","topic":"md.a"}`,
		`event md.trade {"size":5}`, `image md.b {}`, `delete md.b {}`, `{"notice":"stale","topic":"md.a","cause":"publisher-ended"}`)
}

func TestWhatComesDuringTheSnapshotFollowsTheMark(t *testing.T) {
	c := privateBus(t)
	in := newInbox(t, c, ">")
	p := newPublisher(t, c)
	require.NoError(t, p.Event("trade", number("n", 1)))
	require.NoError(t, p.Update("quote", number("bid", 1)))
	require.NoError(t, p.Update("quote", number("bid", 2)))
	require.NoError(t, p.Image("quote", number("ask", 3)))

	var got []string
	for range 5 {
		got = append(got, describe(in.next()))
	}
	image, event := `image quote {"bid":1}`, `event trade {"n":1}`
	rest := []string{`update quote {"bid":2}`, `image quote {"ask":3}`}
	// On a loaded machine the snapshot may have ended before the publisher began.
	assert.Contains(t, [][]string{append([]string{image, snapshotEnd, event}, rest...), append([]string{snapshotEnd, event, image}, rest...)}, got)
}

func TestCaughtUpFollowsWhatWasHeldBack(t *testing.T) {
	c := privateBus(t)
	p := newPublisher(t, c)
	require.NoError(t, p.Image("quote", number("bid", 1)))
	in := newInbox(t, c, ">")
	in.expect(`image quote {"bid":1}`)
	require.NoError(t, p.Update("quote", number("bid", 2)))
	eventually(t, func() bool { return in.Stats().Messages >= 2 })
	await(t, in.CaughtUp())
	assert.Len(t, in.deliveries, 2)
}

func TestEventsFromManyGoroutinesAllArriveInOrder(t *testing.T) {
	for _, noOffload := range []bool{false, true} {
		t.Run(fmt.Sprintf("NoOffload=%t", noOffload), func(t *testing.T) {
			const writers, each = 4, 5000
			c := privateBus(t)
			c.NoOffload = noOffload
			in := newInbox(t, c, ">")
			in.expect(snapshotEnd)
			p := newPublisher(t, c)
			var group sync.WaitGroup
			for writer := range writers {
				group.Go(func() {
					for n := range each {
						assert.NoError(t, p.Event(fmt.Sprint("t", writer), number("n", n)))
					}
				})
			}
			next := map[string]int{}
			for range writers * each {
				d := in.next()
				require.Equal(t, number("n", next[d.Topic]), d.Fields)
				next[d.Topic]++
			}
			group.Wait()
			assert.Less(t, p.Stats().Packets, uint64(writers*each), "bursts share packets")
		})
	}
}

func TestTheLargestMessageArrivesWhole(t *testing.T) {
	c := privateBus(t)
	in := newInbox(t, c, ">")
	in.expect(snapshotEnd)
	p := newPublisher(t, c)
	data := bytes.Repeat([]byte("0123456789abcdef"), message.DefaultMaxSize/16)
	require.ErrorContains(t, p.Publish(&message.Message{Topic: "a", Kind: message.Image, Data: data}), "MaxMessage")
	const header = 1 + 2 + 8 + 8 + 1
	require.NoError(t, p.Publish(&message.Message{Topic: "a", Kind: message.Image, Data: data[header:]}))
	assert.True(t, bytes.Equal(data[header:], in.next().Data))
	assert.True(t, bytes.Equal(data[header:], newInbox(t, c, "a").next().Data))
}

func TestGroupsOnOnePortDoNotMix(t *testing.T) {
	c := privateBus(t)
	port := netip.MustParseAddrPort(c.URL[len("udp://"):]).Port()
	c.Groups = []bus.Group{{URL: fmt.Sprintf("udp://239.255.77.10:%d", port), Topics: []string{"fx.>"}}}
	fx, all := newInbox(t, c, "fx.eur"), newInbox(t, c, ">")
	fx.expect(snapshotEnd)
	all.expect(snapshotEnd)
	p := newPublisher(t, c)
	require.NoError(t, p.Event("news", nil))
	all.expect("event news {}")
	require.NoError(t, p.Event("fx.eur", nil))
	all.expect("event fx.eur {}")
	fx.expect("event fx.eur {}")
	eventually(t, func() bool { return fx.Stats().Messages > 0 && all.Stats().Messages == 2 })
	assert.Equal(t, uint64(1), fx.Stats().Messages)
	assert.Equal(t, []int{1, 2}, []int{fx.Stats().LiveSources, all.Stats().LiveSources})
}

func TestHandlerMayCloseItsSubscription(t *testing.T) {
	c := privateBus(t)
	p := newPublisher(t, c)
	for n := range 100 {
		require.NoError(t, p.Image(fmt.Sprint("t", n), nil))
	}
	self, calls := make(chan *bus.Subscription, 1), 0
	s := subscribe(t, c, func(*message.Delivery) {
		if calls++; calls == 1 {
			assert.NoError(t, (<-self).Close())
		}
	}, ">")
	self <- s
	await(t, s.Done())
	assert.Equal(t, 1, calls)
}

func TestMalformedPacketsAreCountedAndHarmNothing(t *testing.T) {
	c := privateBus(t)
	var log lockedBuffer
	c.Logger = log.logger()
	in := newInbox(t, c, ">")
	in.expect(snapshotEnd)
	conn, err := net.DialUDP("udp4", nil, net.UDPAddrFromAddrPort(in.Stats().Address))
	require.NoError(t, err)
	defer conn.Close()
	const count = 20
	for size := range count {
		_, err := conn.Write(make([]byte, size))
		require.NoError(t, err)
	}
	eventually(t, func() bool { return in.Stats().Malformed == count })
	require.NoError(t, newPublisher(t, c).Event("a", nil))
	in.expect("event a {}")
	assert.Contains(t, log.String(), "packet header at byte 0: cut short")
	assert.Less(t, bytes.Count([]byte(log.String()), []byte("cut short")), count/2)
}

func TestSubscribeRefusesBadArguments(t *testing.T) {
	ignore := func(*message.Delivery) {}
	_, err := bus.Subscribe(privateBus(t), []string{"md.>.a"}, ignore)
	require.ErrorContains(t, err, "misplaced wildcard")
	_, err = bus.Subscribe(privateBus(t), nil, ignore)
	require.ErrorContains(t, err, "at least one pattern")
	_, err = bus.Subscribe(privateBus(t), []string{">"}, nil)
	require.ErrorContains(t, err, "needs a handler")
	_, err = bus.OpenFeed(privateBus(t), []string{">"}, nil)
	require.ErrorContains(t, err, "needs a sink")
}
