//go:build unix

package gateway_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/testbed"
	"github.com/spillway/spillway/message"
)

// noise is a field that does not compress.
func noise(size int) message.Field {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return message.Field{Name: "noise", Value: message.Bytes(data)}
}

func TestFlowResumesAlongAChainAfterEachRestartAndReset(t *testing.T) {
	t.Parallel()
	a, b, c := newSite(t, "a"), newSite(t, "b"), newSite(t, "c")
	atC := c.gateway().reaches()
	toC := testbed.NewProxy(t, atC.url)
	atB := b.gateway(dial(toC.URL))
	toB := testbed.NewProxy(t, atB.url)
	atA := a.gateway(dial(toB.URL)).reaches("b", "c")
	feed, w := c.source(), a.watch("trades.>", "md.>")
	feed.flows("trades.X", w)

	for _, proxy := range []*testbed.Proxy{toB, toC} {
		proxy.Cut()
		feed.trade("trades.X")
		proxy.Mend()
		feed.flows("trades.X", w)
	}
	atA.Shutdown()
	feed.trade("trades.X")
	atA.restart()
	feed.flows("trades.X", w)

	// A site's window goes with its only gateway, so there may be gap notices from here on.
	atB.Shutdown()
	feed.trade("trades.X")
	atB.restart()
	w.hasAll("trades.X", feed.trade("trades.X"))

	atC.Shutdown()
	feed.quote("md.X")
	atC.restart()
	w.sees("md.X", 1)
	w.hasAll("trades.X", feed.trade("trades.X"))
}

func TestALinkGoesQuietWhenTheLastSubscriberLeaves(t *testing.T) {
	t.Parallel()
	a, b := newSite(t, "a"), newSite(t, "b")
	atB := b.gateway().reaches()
	proxy := testbed.NewProxy(t, atB.url)
	a.gateway(dial(proxy.URL)).reaches("b")
	feed, first, second := b.source(), a.watch("trades.>"), a.watch("trades.>")
	sent := func() float64 { return atB.Metric(of("a", "link_sent_messages_total")) }
	feed.flows("trades.X", first, second)
	assert.Equal(t, 1.0, sent(), "a message crosses once")

	proxy.Cut()
	proxy.Mend()
	feed.flows("trades.X", first, second)
	require.NoError(t, first.Close())
	feed.flows("trades.X", second)

	require.NoError(t, second.Close())
	atB.Await(of("a", "link_export_patterns"), 0)
	other, before := a.watch("other"), sent()
	for range 100 {
		feed.trade("trades.X")
	}
	feed.flows("other", other)
	assert.Equal(t, before+1, sent())
}

func TestALinkThatDiscardsIsDeclaredDeadByItsDeadline(t *testing.T) {
	t.Parallel()
	const silence = 2 * time.Second
	setting := fmt.Sprintf("silence = '%v'", silence)
	a, b := newSite(t, "a"), newSite(t, "b")
	atB := b.gateway(setting).reaches()
	proxy := testbed.NewProxy(t, atB.url)
	atA := a.gateway(setting, dial(proxy.URL)).reaches("b")
	feed, w := b.source(), a.watch("trades.>", "md.>")
	w.sees("md.X", feed.quote("md.X"))

	proxy.Discard()
	began := time.Now()
	testbed.Until(t, func() bool {
		feed.trade("trades.X")
		return atA.Metric(of("b", "link_up"))+atB.Metric(of("a", "link_up")) == 0
	})
	assert.Less(t, time.Since(began), silence+time.Second)
	w.until(func() bool { return w.stale["md.X"] == message.Disconnected })

	proxy.Mend()
	feed.flows("trades.X", w)
	w.sees("md.X", 1)
}

func TestAPeerThatSaysNothingIsDialledAgain(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"wan", "wan+tls"} {
		mute, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer mute.Close()
		require.NoError(t, mute.(*net.TCPListener).SetDeadline(time.Now().Add(testbed.Patience)))
		url := scheme + "://" + mute.Addr().String()
		at := newSite(t, "a").gateway("silence = '1s'", dial(url))
		for range 2 {
			conn, err := mute.Accept()
			require.NoError(t, err)
			defer conn.Close()
			require.NoError(t, conn.SetDeadline(time.Now().Add(testbed.Patience)))
			_, err = io.Copy(io.Discard, conn)
			require.NoError(t, err, "the gateway gives up")
		}
		at.exceeds(fmt.Sprintf("dial_failures_total{url=%q}", url), 1)
		assert.Equal(t, 1, at.log.count("cannot link.*1s"), "the reason is logged once")
		status, _ := at.reaches().Get("/readyz")
		assert.Equal(t, 200, status)
	}
}

func TestTenTimesALinksCapacity(t *testing.T) {
	t.Parallel()
	const capacity, size, topics = 100_000, 500, 20
	for name, limit := range map[string]func(*testbed.Proxy) string{
		"by its bandwidth": func(*testbed.Proxy) string { return fmt.Sprint("bandwidth = ", capacity) },
		"by a full pipe":   func(p *testbed.Proxy) string { p.Limit(capacity); return "" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := newSite(t, "a"), newSite(t, "b")
			atB := b.gateway().reaches()
			proxy := testbed.NewProxy(t, atB.url)
			a.gateway(dial(proxy.URL, limit(proxy))).reaches("b")
			feed, w := b.source(), a.watch("md.>", "trades.>")
			feed.quote("late.X")

			var late *watcher
			subscribed := make(chan *watcher, 1)
			began, offered, mostQueued := time.Now(), 0, 0.0
			testbed.Until(t, func() bool {
				for ; offered < int(time.Since(began).Seconds()*10*capacity/size); offered++ {
					if feed.send(message.Update, fmt.Sprint("md.", offered%topics), noise(size)); offered%100 == 0 {
						feed.trade("trades.X")
					}
					if offered == 10*capacity/size { // a second in
						go func() { subscribed <- a.watch("late.>") }()
					}
				}
				mostQueued = max(mostQueued, float64(atB.Links().Figures()["a"].QueuedBytes))
				if len(subscribed) > 0 {
					late = <-subscribed
				}
				return late != nil && late.has("late.X") && time.Since(began) > 3*time.Second
			})

			assert.Less(t, mostQueued, float64(capacity))
			assert.Less(t, atB.Metric(of("a", "link_sent_wire_bytes_total")), 2*capacity*time.Since(began).Seconds())
			assert.Greater(t, atB.Metric(of("a", "link_merged_total")), float64(offered/2))
			feed.flows("trades.X", w)
			for topic := range topics {
				w.sees(fmt.Sprint("md.", topic), feed.sent[fmt.Sprint("md.", topic)])
			}
			assert.Zero(t, atB.log.count("link down"))
		})
	}
}

func TestAStalledPeerHoldsUpNobodyElse(t *testing.T) {
	t.Parallel()
	hub, healthy, stalled := newSite(t, "hub"), newSite(t, "healthy"), newSite(t, "stalled")
	atHub := hub.gateway("silence = '1m'").reaches()
	proxy := testbed.NewProxy(t, atHub.url)
	healthy.gateway(dial(atHub.url)).reaches("hub")
	stalled.gateway("silence = '1m'", dial(proxy.URL)).reaches("hub")
	feed, local, far, late := hub.source(), hub.watch("trades.>"), healthy.watch("trades.>"), stalled.watch("trades.>")
	feed.flows("trades.X", local, far, late)

	proxy.Stall()
	for range 20 { // more than the sockets hold
		for range 100 {
			feed.send(message.Event, "trades.X", noise(8000))
		}
		feed.flows("trades.X", local, far)
	}
	assert.Equal(t, 1.0, atHub.Metric(of("stalled", "link_up")))
	assert.True(t, late.holds(func() bool { return late.last["trades.X"] == 1 }))

	proxy.Mend()
	feed.flows("trades.X", local, far, late)

	// A writer that is stuck on its peer must not hold up a stop either.
	proxy.Stall()
	for range 500 {
		feed.send(message.Event, "trades.X", noise(8000))
	}
	feed.flows("trades.X", far)
	began := time.Now()
	atHub.Shutdown()
	assert.Less(t, time.Since(began), 6*time.Second)
}

func TestTwoThatDialEachOtherKeepOneLink(t *testing.T) {
	t.Parallel()
	a, b := newSite(t, "a"), newSite(t, "b")
	atA, atB := a.gateway().reaches(), b.gateway().reaches()
	atA.reload(dial(atB.url, "site = 'b'", "export = ['trades.>']")) // the name gives the terms to the link that b dials too
	atB.reload(dial(atA.url))
	settled := func() {
		for near, far := range map[*node]*node{atA: atB, atB: atA} {
			near.Await(fmt.Sprintf("dial_up{url=%q}", far.url), 1)
			near.Await(of(far.site.name, "link_connections"), 1)
		}
	}
	atA.logs("one link stays")
	settled()
	feed := a.source()
	feed.quote("md.X")
	w := b.watch(">")
	feed.flows("trades.X", w)
	assert.False(t, w.has("md.X"), "the terms hold on whichever link stays")
	assert.Equal(t, 1, atA.log.count("one link stays"), "neither dials again")

	// Whichever link has stayed, a reload reaches the terms of both.
	for i, settings := range [][]string{{dial(atB.url, "export = ['trades.>', 'md.0']")}, {admit("b", "export = ['trades.>', 'md.1']"), dial(atB.url)}, {admit("b"), dial(atB.url)}} {
		topic := fmt.Sprint("md.", i)
		atA.reload(settings...)
		w.sees(topic, feed.quote(topic))
		settled()
		w.hasAll("trades.X", feed.trade("trades.X"))
	}
	assert.LessOrEqual(t, w.gaps(), atB.log.count("now keep out topics"), "only terms that narrow give a gap notice")
}

func TestAGatewayPointedAtItselfSaysSo(t *testing.T) {
	t.Parallel()
	at := newSite(t, "a").gateway()
	at.reload(dial(at.url))
	at.logs("cannot link.*back to this very gateway")
	assert.Zero(t, at.log.count("link up"))
}
