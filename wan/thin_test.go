package wan_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/wan"
)

// thin returns a link with a tenth of the bandwidth that its feed needs, and the age of the oldest price since the last call.
func thin(t *testing.T, narrow func(*wire), tradesPerStep int) (w *world, m *market, d *desk, oldest func() time.Duration) {
	w, sites, _ := chain(t, wan.Config{Window: 1 << 20}, "a", "b")
	narrow(w.wires[0])
	m, d = sites[1].market(100), sites[0].desk("md.>", "trades.>")
	w.linked()
	var age time.Duration
	shown := map[string]time.Time{}
	d.onDelivery = func(delivery *message.Delivery) {
		if delivery.Kind == message.Image || delivery.Kind == message.Update {
			shown[delivery.Topic] = delivery.Time
		}
	}
	w.each = append(w.each, func() {
		if m.closed {
			return
		}
		for range 60 {
			m.set(m.topic("md"), fmt.Sprint("f", m.random.IntN(4)), m.random.Int64N(1e9))
		}
		for range tradesPerStep {
			m.trade(m.topic("trades"))
		}
		for _, at := range shown {
			age = max(age, w.now().Sub(at))
		}
	})
	return w, m, d, func() (oldest time.Duration) { oldest, age = age, 0; return oldest }
}

var thinnings = map[string]func(*wire){
	"pipe": func(w *wire) { w.rate = 30_000 },
	"cap":  func(w *wire) { w.ends[0].terms.Bandwidth = 30_000 },
}

func TestOnAThinLinkPricesStayYoungAndNoEventIsLost(t *testing.T) {
	for name, narrow := range thinnings {
		t.Run(name, func(t *testing.T) {
			w, m, d, oldest := thin(t, narrow, 1)
			before := w.wires[0].ends[1].bytes
			w.run(10 * time.Second)
			require.Less(t, oldest(), time.Second)
			require.InDelta(t, 300_000, w.wires[0].ends[1].bytes-before, 30_000)
			stats := w.wires[0].ends[1].Stats()
			require.Greater(t, stats.Merged, 5*stats.Sent)
			require.Less(t, stats.SentWireBytes, stats.SentBytes)
			d.settle(m)
			d.requireNoGap()
			require.Empty(t, w.wires[0].errors)
		})
	}
}

func TestTenTimesALinksCapacityInEventsLeavesItUpAndBounded(t *testing.T) {
	for name, narrow := range thinnings {
		t.Run(name, func(t *testing.T) {
			w, m, d, _ := thin(t, narrow, 60)
			wire := w.wires[0]
			w.run(5 * time.Second)
			require.Equal(t, message.Lagging, d.stale["md.b.s1"])
			m.set("news.b", "n", 1)
			late := d.site.desk("news.>")
			w.until("a new interest is served", 5*time.Second, func() bool { return len(late.books) == 1 })
			require.LessOrEqual(t, wire.ends[1].Stats().QueuedBytes, int64(3<<20))
			require.NotZero(t, wire.ends[1].Stats().Lost)
			d.settle(m)
			require.Equal(t, wire.ends[1].Stats().Lost, d.lost)
			require.Empty(t, wire.errors)
		})
	}
}

func TestAnEveryTickLinkMergesNothing(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{}, "a", "b")
	w.wires[0].rate, w.wires[0].ends[0].terms.EveryTick = 100_000, true
	m, d, ticks := sites[1].market(1), sites[0].desk("md.>"), 0
	d.onDelivery = func(delivery *message.Delivery) {
		if delivery.Notice == 0 {
			ticks++
		}
	}
	w.linked()
	for i := range 20_000 {
		m.set("md.b.x", "n", int64(i))
	}
	d.settle(m)
	require.Equal(t, 20_000, ticks)
}

func TestOneSitesStateDoesNotHoldUpAnothersEvents(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{}, "a", "b", "c")
	w.wires[0].rate = 30_000
	d, quotes, trades, oldest := sites[0].desk(">"), sites[1].market(300), sites[2].market(10), time.Duration(0)
	d.onDelivery = func(delivery *message.Delivery) {
		if delivery.Kind == message.Event {
			oldest = max(oldest, w.now().Sub(delivery.Time))
		}
	}
	w.linked()
	for range 5000 {
		for range 20 {
			quotes.set(quotes.topic("md"), "bid", quotes.random.Int64())
		}
		trades.trade(trades.topic("trades"))
		trades.trade(trades.topic("trades"))
		w.run(step)
	}
	require.Less(t, oldest, 700*time.Millisecond)
	d.settle(quotes, trades)
}

func TestAStalledPeerDoesNotAffectAnother(t *testing.T) {
	w, sites, gateways := chain(t, wan.Config{}, "a", "b", "c")
	healthy, stalled, oldest := sites[0].desk(">"), sites[2].desk(">"), time.Duration(0)
	w.linked()
	healthy.onDelivery = func(delivery *message.Delivery) { oldest = max(oldest, w.now().Sub(delivery.Time)) }
	m := sites[1].market(10).open(1)
	gateways[2].pause(true)
	w.run(5 * time.Second)
	gateways[2].pause(false)
	require.Less(t, oldest, 20*time.Millisecond)
	stalled.settle(m)
	stalled.requireNoGap()
}

func TestALargeSnapshotHoldsUpNeitherNewTopicsNorReplies(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{}, "a", "b", "c")
	w.wires[0].rate = 20_000
	m, d := sites[2].market(1), sites[0].desk("md.>", "_inbox.>")
	for i := range 6000 * 8 {
		m.set(fmt.Sprint("ref.s", i/8), fmt.Sprint("f", i%8), m.random.Int64())
	}
	w.linked()
	greedy := sites[0].desk("ref.>")
	w.until("its first images come", time.Second, func() bool { return len(greedy.books) > 0 })
	for i := range 70 {
		d.Want(fmt.Sprintf("_inbox.r%d.>", i))
		m.trade(fmt.Sprintf("_inbox.r%d.1", i))
		m.set(fmt.Sprint("md.new", i), "n", 1)
		w.until("the reply and the new topic come", time.Second, func() bool { return d.delivered > i && len(d.books) > i })
	}
	require.Less(t, len(greedy.books), 6000)
}
