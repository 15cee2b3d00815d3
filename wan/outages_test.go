package wan_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/wan"
)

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
		require.Zero(t, wires[1-leader].sentInASecond(), "a standby costs its link nothing")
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

func TestAHubReplaysMostOfItsWindowToSevenSitesAtOnce(t *testing.T) {
	const window = 1 << 20
	w, sites := newWorld(t, 1, "hub", "a", "b", "c", "d", "e", "f", "g")
	w.config.Window = window
	hub := sites[0].gateway()
	var desks []*desk
	for _, s := range sites[1:] {
		w.link(s.gateway(), hub)
		desks = append(desks, s.desk("trades.>"))
	}
	w.linked()
	m := sites[0].market(10)
	for _, wire := range w.wires {
		wire.cut = true
	}
	for ; hub.Stats().WindowBytes < window*85/100; w.run(step) {
		for range 100 {
			m.trade(m.topic("trades"))
		}
	}
	for _, wire := range w.wires {
		wire.cut = false
	}
	for _, d := range desks {
		d.settle(m)
		d.requireNoGap()
	}
}

func TestASmallWindowInTransitDoesNotShortenTheSources(t *testing.T) {
	w, sites := newWorld(t, 1, "a", "b", "c")
	a, c := sites[0].gateway(), sites[2].gateway()
	w.config.Window = 64 << 10
	b := sites[1].gateway()
	w.link(a, b).rate = 200_000
	upstream, d := w.link(b, c), sites[0].desk("trades.>")
	w.linked()
	m := sites[2].market(5).open(1)
	upstream.cut = true
	w.run(20 * time.Second)
	upstream.cut = false
	d.settle(m)
	d.requireNoGap()
}

func TestALongReplayRepeatsNothingToThoseWhoHadIt(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{}, "a", "b", "c")
	w.linked()
	end, middle, stalling := sites[0].desk(">"), sites[1].desk("trades.>"), sites[1].desk("*.c.>")
	w.run(time.Second)
	w.wires[0].cut = true
	m := sites[2].market(5).open(20)
	w.run(4 * time.Second)
	m.closed, m.books = true, nil
	m.Close()
	w.run(30 * time.Second)
	stalling.Pause()
	w.run(7 * time.Second)
	stalling.Resume()
	w.wires[0].cut = false
	w.run(3 * time.Second)
	middle.requireNoGap()
	require.Equal(t, []int{100, 100, 100}, []int{end.delivered, middle.delivered, stalling.delivered})
}

func TestAPublisherThatReturnsAfterAMinuteHasLostNothing(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{}, "a", "b")
	d, m := sites[0].desk(">"), sites[1].market(1)
	w.linked()
	m.trade("trades.b.x")
	w.run(time.Second)
	m.Pause()
	w.run(90 * time.Second)
	m.Resume()
	w.run(time.Second)
	m.trade("trades.b.x")
	d.settle(m)
	require.Zero(t, d.lost)
}

func TestAPathThatKeepsOutMoreSaysSo(t *testing.T) {
	for _, gateways := range []int{1, 2} {
		w, sites := newWorld(t, 1, "a", "b")
		near, far := sites[0].gateway(), sites[1].gateway()
		main, d := w.link(near, far), sites[0].desk(">")
		if w.linked(); gateways == 2 {
			near = sites[0].gateway()
		}
		w.link(near, far).ends[1].terms = wan.Terms{Cost: 5, Export: []string{"md.>"}}
		m := sites[1].market(1).open(50)
		w.linked()
		main.cut = true
		w.until("there is a notice", 2*time.Second, func() bool { return len(d.gaps) > 0 })
		w.run(20 * time.Second)
		main.cut, w.wires[1].cut = false, true
		w.run(2 * time.Second)
		d.settle(m)
	}
}

// pair returns the gateway of a site that forwards the other, and its standby.
func pair(t *testing.T) (w *world, sites []*site, leader, standby *gateway) {
	w, sites = newWorld(t, 1, "a", "b")
	leader, standby = sites[0].gateway(), sites[0].gateway()
	far := sites[1].gateway()
	w.link(leader, far)
	w.link(standby, far)
	if w.linked(); standby.forwards("b") {
		return w, sites, standby, leader
	}
	return w, sites, leader, standby
}

func TestASnapshotWaitsForATakeover(t *testing.T) {
	w, sites, leader, _ := pair(t)
	sites[1].market(1).set("md.b.x", "bid", 1)
	leader.kill()
	d := sites[0].desk("md.>")
	w.until("the snapshot ends", 3*time.Second, d.complete)
	require.Len(t, d.books, 1)
}

func TestAGatewayThatMissedItsSuccessorsWholeLifeBeginsAgain(t *testing.T) {
	w, sites, leader, standby := pair(t)
	d := sites[0].desk(">")
	w.run(time.Second)
	m, cut := sites[1].market(3).open(20), true
	always := func(medium.Packet) bool { return cut }
	fromLeader := func(p medium.Packet) bool { return cut && p.From == leader.port.Out.Address }
	leader.port.Feed.Drop, leader.port.Out.Drop, d.Drop, standby.port.Feed.Drop = always, always, fromLeader, fromLeader
	w.until("the standby takes over", 2*time.Second, func() bool { return standby.forwards("b") })
	w.run(500 * time.Millisecond)
	standby.kill()
	cut = false
	w.run(time.Second)
	d.settle(m)
	d.requireNoGap()
}

func TestARestartedGatewayIsPassedOverUntilItsWindowHasGrown(t *testing.T) {
	w, sites := newWorld(t, 1, "a", "b")
	elder := sites[1].gateway()
	w.run(time.Second)
	younger, d := sites[1].gateway(), sites[0].desk(">")
	between := w.link(younger, elder)
	w.link(sites[0].gateway(), younger)
	w.linked()
	m := sites[1].market(3).open(100)
	require.NotZero(t, between.sentInASecond())
	w.run(10 * time.Minute)
	require.Zero(t, between.sentInASecond())
	d.settle(m)
	d.requireNoGap()
}

func TestAReplayOutlastsTheHistoryThatItIsReadFrom(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{Window: 2 << 20}, "a", "b")
	w.wires[0].rate = 20_000
	d := sites[0].desk("trades.>")
	w.linked()
	m := sites[1].market(5).open(1)
	w.wires[0].cut = true
	w.run(16 * time.Second)
	m.closed, w.wires[0].cut = true, false
	w.until("the replay has begun", time.Second, func() bool { return d.delivered > 0 })
	for range 100 {
		require.NoError(t, m.Publish(&message.Message{Topic: "news", Kind: message.Event, Data: make([]byte, 30_000)}))
		w.run(step)
	}
	d.settle(m)
	d.requireNoGap()
}
