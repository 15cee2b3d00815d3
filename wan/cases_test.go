package wan_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/wan"
)

// chain links sites in a row, each dialling the next.
func chain(t *testing.T, config wan.Config, names ...string) (*world, []*site, []*gateway) {
	w, sites := newWorld(t, 1, names...)
	w.config = config
	var gateways []*gateway
	for i, s := range sites {
		if gateways = append(gateways, s.gateway()); i > 0 {
			w.link(gateways[i-1], gateways[i])
		}
	}
	return w, sites, gateways
}

// sent returns the messages that a wire carries towards its dialler in some time.
func (w *wire) sent(duration time.Duration) uint64 {
	before := w.ends[1].Stats().Sent
	w.world.run(duration)
	return w.ends[1].Stats().Sent - before
}

func TestFlowResumesAfterEachGatewayRestartsAndEachLinkIsReset(t *testing.T) {
	w, sites, gateways := chain(t, wan.Config{}, "a", "b", "c")
	d := sites[0].desk(">")
	w.linked()
	m := sites[2].market(10).open(5)
	for _, wire := range w.wires {
		w.run(time.Second)
		wire.reset()
	}
	for i, g := range gateways {
		w.run(2 * time.Second)
		require.Zero(t, d.lost)
		require.Len(t, d.gaps, max(i-1, 0), "only the window of the gateway's own site goes with it")
		g.kill()
		w.run(4 * time.Second)
		require.Len(t, d.stale, len(d.books))
		g.start()
	}
	w.run(2 * time.Second)
	d.settle(m)
	require.Equal(t, []message.Cause{message.LinkLoss, message.LinkLoss}, d.gaps)
	require.NotZero(t, d.lost)
}

func TestOnlyWhatIsWantedCrossesAndOnlyOnce(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{}, "a", "b", "c")
	w.linked()
	m, near, far := sites[2].market(1), w.wires[0], w.wires[1]
	w.each = append(w.each, func() {
		m.trade("trades.c.wanted")
		m.trade("trades.c.other")
	})
	require.Zero(t, far.sent(time.Second))

	const perSecond = float64(time.Second / step)
	first, second, third := sites[0].desk("trades.*.wanted"), sites[0].desk("*.c.wanted", "trades.c.wanted"), sites[1].desk("*.*.wanted")
	w.run(time.Second)
	near.reset()
	w.run(time.Second)
	require.InDelta(t, perSecond, far.sent(time.Second), 2)
	first.Leave()
	require.InDelta(t, perSecond, near.sent(time.Second), 2)
	second.Leave()
	w.run(100 * time.Millisecond)
	require.Zero(t, near.sent(time.Second))
	require.InDelta(t, perSecond, far.sent(time.Second), 2)
	third.Kill()
	w.run(6500 * time.Millisecond)
	require.Zero(t, far.sent(time.Second))
	require.Zero(t, far.ends[1].Stats().PatternsIn)
}

func TestStateThatIsNoLongerCarriedIsEvicted(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{}, "a", "b")
	m, wanter, bystander := sites[1].market(1), sites[0].desk("md.>"), sites[0].desk("md.>")
	bystander.Unwant("md.>") // as a cache that wants nothing of its own
	m.set("md.b.x", "bid", 1)
	w.linked()
	require.Len(t, bystander.books, 1)
	wanter.Leave()
	w.until("the cache evicts it", time.Second, func() bool { return len(bystander.books) == 0 })
}

func TestExportImportAndPush(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{}, "a", "b")
	w.wires[0].ends[0].terms = wan.Terms{Import: []string{"*.b.x", "*.b.y", "news.>"}}
	w.wires[0].ends[1].terms = wan.Terms{Export: []string{"md.>", "news.>"}, Push: []string{"news.>"}}
	m, d := sites[1].market(1), sites[0].desk(">")
	d.Unwant(">")
	for _, topic := range []string{"md.b.x", "md.b.z", "secret.b.y", "news.b.z"} {
		m.set(topic, "n", 1)
	}
	w.linked()
	require.Equal(t, map[string]map[string]int64{"news.b.z": {"n": 1}}, d.books)
	d.Want(">")
	w.run(time.Second)
	require.Equal(t, map[string]map[string]int64{"news.b.z": {"n": 1}, "md.b.x": {"n": 1}}, d.books)
}

func TestASilentLinkIsDeadByItsDeadlineAndOnlyChangesFollow(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{}, "a", "b", "c")
	m, d := sites[2].market(10), sites[0].desk(">")
	for i := range 2000 {
		for field := range 8 {
			m.set(fmt.Sprint("md.c.quiet", i), fmt.Sprint("f", field), m.random.Int64())
		}
	}
	w.linked()
	w.until("the snapshot has come", 5*time.Second, func() bool { return d.differs(m) == "" })
	snapshot, images := w.wires[0].ends[1].bytes, 0
	d.onDelivery = func(delivery *message.Delivery) {
		if delivery.Kind == message.Image && strings.Contains(delivery.Topic, "quiet") {
			images++
		}
	}
	for _, wire := range w.wires {
		m.closed = false
		m.open(50)
		before := wire.ends[1].bytes
		wire.stall(true)
		w.run(wan.DefaultSilence + 350*time.Millisecond)
		require.ErrorContains(t, wire.errors[0], "nothing heard")
		require.Len(t, d.stale, len(d.books))
		require.Equal(t, message.Disconnected, d.stale["md.c.quiet1"])
		require.False(t, d.complete())
		wire.stall(false)
		d.settle(m)
		require.Less(t, wire.ends[1].bytes-before, snapshot/4)
	}
	d.requireNoGap()
	require.Zero(t, images)
}

func TestAnOutageLongerThanTheWindowIsCountedExactly(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{Window: 128 << 10}, "a", "b")
	d := sites[0].desk(">")
	w.linked()
	m := sites[1].market(50).open(1)
	w.run(time.Second)
	w.wires[0].cut = true
	m.trade("trades.b.once") // nothing follows that could show its loss
	w.run(10 * time.Second)
	w.wires[0].cut = false
	d.settle(m)
	require.Equal(t, []message.Cause{message.LinkLoss}, d.gaps)
	require.Greater(t, d.lost, uint64(3000))
}

func TestAPeerThatSaysNothingIsGivenUpAndDialledAgain(t *testing.T) {
	w, _, _ := chain(t, wan.Config{}, "a", "b")
	w.wires[0].stall(true)
	w.until("it is dialled again", 4*time.Second, func() bool { return len(w.wires[0].errors) > 0 })
	require.ErrorContains(t, w.wires[0].errors[0], "no handshake")
}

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

func TestGatewaysThatDialEachOtherKeepOneLinkWithBothTerms(t *testing.T) {
	for seed := range uint64(4) { // either may be the one to go
		w, sites := newWorld(t, seed, "a", "b")
		a, b := sites[0].gateway(), sites[1].gateway()
		forth, back := w.link(a, b), w.link(b, a)
		forth.ends[0].terms.Import, back.ends[0].terms.Export = []string{"*.b.x"}, []string{"md.>"}
		w.run(2 * time.Second)
		m, d := sites[1].market(1), sites[0].desk(">")
		for _, topic := range []string{"md.b.x", "md.b.y", "secret.b.x"} {
			m.set(topic, "n", 1)
		}
		tries := len(forth.errors) + len(back.errors)
		w.run(5 * time.Second)
		require.NotEqual(t, forth.up(), back.up())
		require.Equal(t, tries, len(forth.errors)+len(back.errors))
		require.Equal(t, map[string]map[string]int64{"md.b.x": {"n": 1}}, d.books)
	}
}

func TestWrongLinksAreRefusedWithTheReason(t *testing.T) {
	w, sites := newWorld(t, 1, "a", "a", "b")
	a := sites[0].gateway()
	self, namesake, stranger := w.link(a, a), w.link(a, sites[1].gateway()), w.link(a, sites[2].gateway())
	stranger.ends[0].terms.Site = "c"
	w.run(6 * time.Second)
	require.ErrorContains(t, self.errors[0], "leads back to this very gateway")
	require.ErrorContains(t, namesake.errors[0], "same site name")
	require.ErrorContains(t, stranger.errors[0], `for site "c", not "b"`)

	hello := stream.Hello{Version: stream.Version}.Append(nil)
	for text, frames := range map[string][]byte{
		"speaks version 0":        stream.Hello{}.Append(nil),
		"speaks version 9":        (&stream.Peer{Version: 9}).Append(hello[:len(hello):len(hello)]),
		"not a gateway":           stream.AppendNumber(hello[:len(hello):len(hello)], stream.TypeProbe, 1),
		"not the stream protocol": []byte("GET / HTTP/1.1\r\n"),
	} {
		l := a.Accept(func(string, string) (wan.Terms, error) { return wan.Terms{}, nil }, func() {}, w.now())
		l.Receive(frames, w.now())
		require.ErrorContains(t, l.Err(), text)
		require.Contains(t, l.Goodbye().Text, text)
	}
}

func TestALateJoinerIsServedFromTheLocalGateway(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{}, "a", "b")
	m := sites[1].market(50).open(1)
	sites[0].desk(">")
	w.linked()
	m.closed = true
	w.run(time.Second)
	late := sites[0].desk("md.*.*", "trades.>")
	late.late = true
	require.Zero(t, w.wires[0].sent(time.Second))
	require.Empty(t, late.differs(m))
	late.requireNoGap()
}

func TestAReplyComesThoughItsInboxWasOnlyJustWanted(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{}, "a", "b", "c")
	w.wires[0].delay = 100 * time.Millisecond
	w.linked()
	m, asker := sites[2].market(1), sites[0].desk("_inbox.a1.>")
	m.trade("_inbox.a1.1")
	m.trade("_inbox.another.1")
	w.until("the reply has come", time.Second, func() bool { return asker.delivered == 1 })
	w.wires[1].reset()
	w.run(3 * time.Second)
	require.Equal(t, 1, asker.delivered)
	require.EqualValues(t, 1, w.wires[0].ends[1].Stats().Sent)
}

func TestTheLastWriterWinsAcrossSitesAndSoDoesADelete(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{}, "a", "b", "c")
	early, first, second, third := sites[1].desk("md.>"), sites[0].market(1), sites[0].market(1), sites[2].market(1)
	w.linked()
	for i, m := range []*market{first, third, second} {
		m.set("md.x", fmt.Sprint("f", i), 1)
		w.run(100 * time.Millisecond)
		require.Equal(t, m.books, early.books)
	}
	second.Kill()
	w.until("the next newest shows", 4*time.Second, func() bool { return early.differs(third) == "" })
	first.send("md.x", message.Delete)
	late := sites[2].desk("md.>")
	w.run(time.Second)
	require.Empty(t, early.books)
	require.Empty(t, late.books)
}

func TestManyPatternsSettleAndThenCostNothing(t *testing.T) {
	const count = 20_000
	w, sites, gateways := chain(t, wan.Config{}, "a", "b", "c")
	sites[0].Faults.Loss = 0.01
	w.linked()
	idle := func() int {
		before := w.wires[1].ends[0].bytes + w.wires[1].ends[1].bytes
		w.run(3 * time.Second)
		return w.wires[1].ends[0].bytes + w.wires[1].ends[1].bytes - before
	}
	without, patterns := idle(), make([]string, count)
	for i := range patterns {
		patterns[i] = fmt.Sprint("md.*.s", i)
	}
	d := sites[0].desk(patterns...)
	w.until("the interest has settled", 5*time.Second, func() bool { return d.complete() })
	require.Equal(t, count, gateways[0].Stats().Patterns)
	require.Equal(t, count, w.wires[1].ends[1].Stats().PatternsIn)
	require.InDelta(t, without, idle(), float64(without)/5)
}

func TestPatternsPastTheLimitLeaveTheSnapshotIncomplete(t *testing.T) {
	w, sites, gateways := chain(t, wan.Config{Patterns: 2}, "a", "b")
	w.linked()
	modest := sites[0].desk("md.a")
	w.run(time.Second)
	greedy := sites[0].desk("md.a", "md.b", "md.c")
	w.run(6 * time.Second)
	require.True(t, modest.complete())
	require.False(t, greedy.complete())
	require.Equal(t, 2, gateways[0].Stats().Patterns)
}

func TestAReceiverThatWasTakenForDeadIsToldOfTheGap(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{}, "a", "b")
	d := sites[0].desk(">")
	w.linked()
	m := sites[1].market(5).open(20)
	w.run(time.Second)
	d.Pause()
	w.run(8 * time.Second)
	d.Resume()
	w.run(time.Second)
	d.settle(m)
	require.Contains(t, d.gaps, message.LinkLoss)
}

func TestTheOtherGatewayTakesOverWhenOnlyItHasAPath(t *testing.T) {
	w, sites := newWorld(t, 1, "a", "b")
	pair, source := []*gateway{sites[0].gateway(), sites[0].gateway()}, sites[1].gateway()
	wires := []*wire{w.link(pair[0], source), w.link(pair[1], source)}
	d := sites[0].desk(">")
	w.linked()
	m := sites[1].market(10).open(5)
	for range 2 {
		leader := 0
		if pair[1].forwards("b") {
			leader = 1
		}
		require.False(t, pair[1-leader].forwards("b"))
		require.Zero(t, wires[1-leader].sent(time.Second), "a standby costs its link nothing")
		wires[leader].cut = true
		w.until("the other forwards", 500*time.Millisecond, func() bool { return pair[1-leader].forwards("b") && !pair[leader].forwards("b") })
		wires[leader].cut = false
		w.linked()
	}
	d.settle(m)
	d.requireNoGap()
}

func TestASiteThatStaysAwayIsForgotten(t *testing.T) {
	var config wan.Config
	config.Cache.StaleRetention = 10 * time.Second
	w, sites, gateways := chain(t, config, "a", "b")
	d := sites[0].desk(">")
	w.linked()
	gateways[1].kill()
	w.run(11 * time.Second)
	require.Empty(t, gateways[0].Stats().Sites)
	w.until("the receiver gives it up", 62*time.Second, func() bool { return len(d.gaps) > 0 })
}
