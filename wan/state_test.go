package wan_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/sim"
	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/wan"
)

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

// leave publishes lasting state as the command line does, from a publisher that then ends.
func (s *site) leave(topic string, kind message.Kind, fields ...message.Field) {
	p := s.Publisher()
	require.NoError(s.world.t, p.Publish(&message.Message{Topic: topic, Kind: kind, Fields: fields, Extensions: message.Extensions("").WithLasting()}))
	p.Close()
	s.world.run(time.Second)
}

func TestLastingStateThatWasReplacedHereDoesNotComeBackFromAfar(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{}, "a", "b")
	w.linked()
	for _, topic := range []string{"limit.replaced", "limit.deleted", "limit.kept"} {
		sites[1].leave(topic, message.Image, number("v", 1))
	}
	sites[0].leave("limit.replaced", message.Image, number("v", 2))
	sites[0].leave("limit.deleted", message.Delete)
	here, there := sites[0].desk(">"), sites[1].desk(">")
	w.run(time.Second)
	require.Equal(t, map[string]map[string]int64{"limit.kept": {"v": 1}}, here.books)
	require.Equal(t, map[string]map[string]int64{"limit.replaced": {"v": 2}}, there.books)
}

func TestLastingStateOutlivesItsSitesGatewayForAsLongAsItIsWanted(t *testing.T) {
	w, sites, gateways := chain(t, wan.Config{}, "a", "b", "c")
	d := sites[0].desk(">")
	w.linked()
	sites[2].leave("limit.x", message.Image, number("v", 1))
	gateways[2].stop()
	gateways[2].start()
	w.linked()
	require.Equal(t, map[string]map[string]int64{"limit.x": {"v": 1}}, d.books)
	require.Equal(t, message.Disconnected, d.stale["limit.x"], "it may have been deleted unseen")
	d.Unwant(">")
	w.until("it is evicted", time.Second, func() bool { return len(d.books) == 0 })
	w.run(time.Second)
	d.Want(">")
	w.run(time.Second)
	require.Empty(t, d.books)
}

func TestWhatWasDeletedInAnOutageGoesThoughTheCacheIsFull(t *testing.T) {
	w, sites := newWorld(t, 1, "a", "b")
	far := sites[1].gateway()
	w.config.Cache.Topics = 10
	wire, d := w.link(sites[0].gateway(), far), sites[0].desk(">")
	old, m := sites[1].market(1), sites[1].market(1)
	old.set("md.gone", "n", 1)
	w.linked()
	require.Contains(t, d.books, "md.gone")
	for i := range 20 {
		m.set(fmt.Sprint("md.s", i), "n", 1)
	}
	wire.cut = true
	old.send("md.gone", message.Delete)
	old.Close()
	w.run(2 * time.Second)
	wire.cut = false
	w.until("it has gone", 3*time.Second, func() bool { return d.books["md.gone"] == nil })
}

func TestARecordTooLargeForThisBusIsWithdrawnWithOneNotice(t *testing.T) {
	w, sites := newWorld(t, 1, "a", "b")
	sites[0].Settings.MaxMessage = 2000
	w.link(sites[0].gateway(), sites[1].gateway())
	d, m := sites[0].desk(">"), sites[1].market(1)
	m.set("md.x", "n", 1)
	w.linked()
	m.send("md.x", message.Update, message.Field{Name: "big", Value: message.Bytes(make([]byte, 5000))})
	for i := range 12 {
		m.set("md.x", "n", int64(i))
		w.run(time.Second)
	}
	require.Empty(t, d.books)
	require.Equal(t, []message.Cause{message.OverLimit}, d.gaps)
	m.send("md.x", message.Image, number("n", 11))
	d.settle(m)
}

func TestABackupThatHasGoneDoesNotHideAFarPrimarysLastingState(t *testing.T) {
	w, sites, _ := chain(t, wan.Config{}, "a", "b")
	primary, backup := sites[1].Standby("xnas", 2), sites[0].Standby("xnas", 1)
	w.linked()
	for _, p := range []*sim.Publisher{primary, backup} {
		require.NoError(t, p.Publish(&message.Message{Topic: "ref.x", Kind: message.Image, Extensions: message.Extensions("").WithLasting()}))
		w.run(10 * time.Millisecond)
	}
	backup.Close()
	w.run(time.Second)
	d := sites[0].desk(">")
	w.until("the snapshot ends", time.Second, d.complete)
	require.Contains(t, d.books, "ref.x")
}
