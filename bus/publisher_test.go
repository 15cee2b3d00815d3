package bus_test

import (
	"fmt"
	"net"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/message"
)

func TestAnIdlePublisherHasSentWhenPublishReturns(t *testing.T) {
	p := newPublisher(t, privateBus(t))
	for n := range uint64(20) {
		time.Sleep(100 * time.Microsecond) // the idleness under test
		require.NoError(t, p.Event("a", nil))
		require.Equal(t, n+1, p.Stats().Packets)
	}
}

func TestAtTheRateLimitPublishWaitsAndTryPublishDoesNot(t *testing.T) {
	c := privateBus(t)
	c.Rate = 10_000
	p := newPublisher(t, c)
	m := &message.Message{Topic: "a", Kind: message.Event, Data: make([]byte, 1000)}
	began := time.Now()
	require.NoError(t, p.Publish(m))
	require.NoError(t, p.Publish(m))
	assert.Greater(t, time.Since(began), 90*time.Millisecond)

	m.Data = make([]byte, 1_000_000) // over a minute's worth
	require.NoError(t, p.Publish(m))
	require.ErrorIs(t, p.TryPublish(m), bus.ErrWouldBlock)
	waiting := make(chan error)
	go func() { waiting <- p.Publish(m) }()
	require.NoError(t, p.Close())
	assert.ErrorIs(t, await(t, waiting), bus.ErrClosed)
	assert.ErrorIs(t, p.TryPublish(m), bus.ErrClosed)
	assert.ErrorIs(t, p.MarkStale(">"), bus.ErrClosed)
	assert.Equal(t, uint64(3), p.Stats().Messages)
}

func TestAllThatIsAcceptedArrivesThoughWritersRaceWithClose(t *testing.T) {
	c := privateBus(t)
	in := newInbox(t, c, ">")
	in.expect(snapshotEnd)
	p := newPublisher(t, c)
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for n := 0; n < 300 && p.Event("a", nil) == nil; n++ {
				runtime.Gosched()
			}
		})
	}
	require.Equal(t, uint64(1), in.next().Seq)
	require.NoError(t, p.Close())
	writers.Wait()
	for seq := uint64(2); seq <= p.Stats().Messages; seq++ {
		require.Equal(t, seq, in.next().Seq)
	}
}

func TestLastingStateOutlivesItsPublisher(t *testing.T) {
	c := privateBus(t)
	in := newInbox(t, c, ">")
	in.expect(snapshotEnd)
	p := newPublisher(t, c)
	require.NoError(t, p.Publish(&message.Message{Topic: "ref", Kind: message.Image, Extensions: message.Extensions("").WithLasting()}))
	require.NoError(t, p.Image("quote", nil))
	require.NoError(t, p.Close())
	in.expect("image ref {}", "image quote {}", `{"notice":"stale","topic":"quote","cause":"publisher-ended"}`)
}

func TestAPublisherCountsMalformedRequestsAndGoesOn(t *testing.T) {
	c := privateBus(t)
	var log lockedBuffer
	c.Logger = log.logger()
	listener := listenToGroup(t, c)
	p := newPublisher(t, c)
	conn, err := net.DialUDP("udp4", nil, net.UDPAddrFromAddrPort(nextPacket(t, listener).From))
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Write([]byte("hello"))
	require.NoError(t, err)
	eventually(t, func() bool { return log.String() != "" })
	assert.Contains(t, log.String(), fmt.Sprintf("packet from %s: packet header at byte 5: cut short", conn.LocalAddr()))
	assert.Equal(t, uint64(1), p.Stats().Malformed)
	require.NoError(t, p.Image("a", nil))
	newInbox(t, c, ">").expect("image a {}")
}

func TestTheWholeWayFromPublishToAHandlerAllocatesNothing(t *testing.T) {
	c := privateBus(t)
	c.Window = 64 << 10 // which is soon full, and then reused
	arrived := make(chan struct{}, 1000)
	subscribe(t, c, func(*message.Delivery) { arrived <- struct{}{} }, ">")
	await(t, arrived)
	p := newPublisher(t, c)
	var book message.Record
	for n := range 300 {
		book = append(book, number(fmt.Sprint("size", n), n)...)
	}
	messages := []*message.Message{
		{Topic: "opaque", Kind: message.Event, Data: make([]byte, 100)},
		{Topic: "trade", Kind: message.Event, Fields: book[:3]},
		{Topic: "blob", Kind: message.Image, Data: make([]byte, 100)},
		{Topic: "book", Kind: message.Image, Fields: book},
		{Topic: "book", Kind: message.Update, Fields: book},
		{Topic: "book", Kind: message.Update, Fields: book[7:9]},
	}
	round := func() {
		for _, m := range messages {
			if err := p.Publish(m); err != nil {
				t.Fatal(err)
			}
		}
		for range messages {
			<-arrived
		}
	}
	for range 100 {
		round()
	}
	assert.Zero(t, testing.AllocsPerRun(200, round))
}

// kindSink passes on the kind of each input.
type kindSink chan input.Kind

func (s kindSink) Receive(in input.Input) { s <- in.Kind }
func (s kindSink) Flush()                 {}

func TestAFeedYieldsARefreshWhenAsked(t *testing.T) {
	c := privateBus(t)
	sink := make(kindSink, 100)
	feed, err := bus.OpenFeed(c, []string{">"}, sink)
	require.NoError(t, err)
	expect := func(kinds ...input.Kind) {
		for _, kind := range kinds {
			require.Equal(t, kind, await(t, sink))
		}
	}
	expect(input.Synced)
	p := newPublisher(t, c)
	require.NoError(t, p.Event("a", nil))
	expect(input.Opened, input.Message)
	feed.Refresh()
	expect(input.RefreshStart, input.Position, input.RefreshEnd)
	require.NoError(t, p.Close())
	expect(input.Ended)
	assert.NoError(t, feed.Close())
	assert.NoError(t, feed.Close())
}
