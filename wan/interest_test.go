package wan_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/wan"
)

func TestOnlyWhatIsWantedCrossesAndOnlyOnce(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{}, "a", "b", "c")
	w.linked()
	m, near, far := sites[2].market(1), w.wires[0], w.wires[1]
	w.each = append(w.each, func() {
		m.trade("trades.c.wanted")
		m.trade("trades.c.other")
	})
	require.Zero(t, far.sentInASecond())

	const perSecond = float64(time.Second / step)
	first, second, third := sites[0].desk("trades.*.wanted"), sites[0].desk("*.c.wanted", "trades.c.wanted"), sites[1].desk("*.*.wanted")
	w.run(time.Second)
	near.reset()
	w.run(time.Second)
	require.InDelta(t, perSecond, far.sentInASecond(), 2)
	first.Leave()
	require.InDelta(t, perSecond, near.sentInASecond(), 2)
	second.Leave()
	w.run(100 * time.Millisecond)
	require.Zero(t, near.sentInASecond())
	require.InDelta(t, perSecond, far.sentInASecond(), 2)
	third.Kill()
	w.run(6500 * time.Millisecond)
	require.Zero(t, far.sentInASecond())
	require.Zero(t, far.ends[1].Stats().PatternsIn)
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

func TestALateJoinerIsServedFromTheLocalGateway(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{}, "a", "b")
	m := sites[1].market(50).open(1)
	sites[0].desk(">")
	w.linked()
	m.closed = true
	w.run(time.Second)
	late := sites[0].desk("md.*.*", "trades.>")
	late.late = true
	require.Zero(t, w.wires[0].sentInASecond())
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

func TestAGapNamesNoTopicThatIsNotExported(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{Cache: cache.Config{Topics: 1}}, "a", "b")
	w.wires[0].ends[1].terms.Export = []string{"md.>"}
	var heard []byte
	sites[0].Tap = func(p medium.Packet) { heard = append(heard, p.Data...) }
	sites[0].desk(">")
	w.linked()
	m := sites[1].market(1)
	for _, topic := range []string{"md.x", "risk.takeover", "md.refused"} {
		m.set(topic, "n", 1)
	}
	w.run(3 * time.Second)
	require.Contains(t, string(heard), "md.refused")
	require.NotContains(t, string(heard), "risk.takeover")
}

func TestASubscriberFromBeforeTheFirstLinkGetsAllItsEvents(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{Dials: true}, "a", "b")
	w.wires[0].cut = true
	d, m := sites[0].desk(">"), sites[1].market(3).open(20)
	w.run(30 * time.Second)
	require.False(t, d.complete())
	w.wires[0].cut = false
	d.settle(m)
	d.requireNoGap()
}

func TestAnExportFurtherUpstreamIsAGapOnlyWhenItNarrows(t *testing.T) {
	w, sites, gateways := chain(t, wan.Config{}, "a", "b", "c")
	w.wires[1].ends[1].terms.Export = []string{"md.>", "trades.>"}
	d := sites[0].desk(">")
	w.linked()
	gateways[0].kill()
	gateways[0].start()
	w.linked()
	require.Empty(t, d.gapsIn)
	w.wires[1].ends[1].terms.Export = []string{"md.>"}
	w.wires[1].reset()
	w.linked()
	sites[0].desk("news.>")
	w.run(time.Second)
	require.Equal(t, []string{"trades.>"}, d.gapsIn)
}
