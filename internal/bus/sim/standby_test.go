package sim_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/settings"
	"github.com/spillway/spillway/internal/bus/sim"
	"github.com/spillway/spillway/message"
)

const switched = "gap [trades] switched"

// hotPair is a primary, its backup and a watcher, which know each other.
type hotPair struct {
	*watcher
	t               *testing.T
	network         *sim.Network
	primary, backup *sim.Publisher
	keyed           bool
	marked          []int64 // the events that came as possible duplicates
}

func newHotPair(t *testing.T, network *sim.Network) *hotPair {
	h := &hotPair{t: t, network: network, backup: network.Standby("xnas", 1), primary: network.Standby("xnas", 2)}
	h.listen(">")
	h.run(2 * time.Second)
	require.Equal(t, []string{synced}, h.news())
	return h
}

func (h *hotPair) listen(pattern string) {
	h.watcher = watch(h.t, h.network, pattern)
	h.onEvent = func(d *message.Delivery) {
		if isMarked(d) {
			h.marked = append(h.marked, h.events[len(h.events)-1])
		}
	}
}

func isMarked(d *message.Delivery) bool {
	_, marked := d.Extensions.Get(message.TagPossibleDuplicate)
	return marked
}

// runTicking lets time pass, and ticks the caches on each whole second.
func runTicking(network *sim.Network, duration time.Duration, watchers ...*watcher) {
	for end := network.Now().Add(duration); network.Now().Before(end); {
		second := network.Now().Truncate(time.Second).Add(time.Second)
		if network.Run(min(end.Sub(network.Now()), second.Sub(network.Now()))); network.Now().Equal(second) {
			for _, w := range watchers {
				w.cache.Tick(second)
			}
		}
	}
}

func (h *hotPair) run(duration time.Duration) { runTicking(h.network, duration, h.watcher) }

func trade(topic string, n int64, keyed bool) *message.Message {
	m := &message.Message{Topic: topic, Kind: message.Event, Fields: numbered(n)}
	if keyed {
		m.Extensions = m.Extensions.With(message.TagKey, strconv.FormatInt(n, 10))
	}
	return m
}

// trade has some publishers send the trades from first up to end, ten a second, each a millisecond after the one before it.
func (h *hotPair) trade(first, end int64, publishers ...*sim.Publisher) {
	for n := first; n < end; n++ {
		for _, p := range publishers {
			require.NoError(h.t, p.Publish(trade("trades", n, h.keyed)))
			h.run(time.Millisecond)
		}
		h.run(time.Duration(100-len(publishers)) * time.Millisecond)
	}
}

func TestABackupDoublesNothingAndItsLossesAreNotCounted(t *testing.T) {
	network := sim.New(1)
	network.Settings.Window = 64 << 10
	h := newHotPair(t, network)
	h.trade(0, 100, h.backup, h.primary)
	require.Empty(t, h.news())

	h.Drop = func(p medium.Packet) bool { return p.From == h.backup.Address }
	sendEvents(t, h.backup, 0, 200)
	h.run(100 * time.Millisecond)
	h.Drop = nil
	h.trade(100, 200, h.primary, h.backup)
	require.Equal(t, []string{"gap [>] bus-loss"}, h.news())
	require.Equal(t, upTo(200), h.events)
	require.Zero(t, h.lost)
	require.Empty(t, h.marked)
	require.Len(t, h.topics, 1, "the announcements are hidden")
}

func TestTheBackupTakesOverWithWhatThePrimaryNeverSent(t *testing.T) {
	for name, fail := range map[string]func(*sim.Publisher){
		"killed": (*sim.Publisher).Kill, "closed": (*sim.Publisher).Close, "cut off": func(p *sim.Publisher) { _ = p.MarkStale(">") },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHotPair(t, sim.New(1))
			h.trade(0, 70, h.backup, h.primary)
			fail(h.primary)
			h.trade(70, 200, h.backup)
			require.Equal(t, []string{switched}, h.news())
			require.Equal(t, upTo(200), h.events)
			require.Equal(t, int64(70), h.marked[0])
			require.Less(t, len(h.marked), 65, "the doubt ends")
			require.Zero(t, h.lost)
		})
	}
}

func TestALaggingBackupRepeatsATradeOnlyWithoutKeysAndThenSaysSo(t *testing.T) {
	for keyed, want := range map[bool][]int64{false: {0, 1, 2, 1, 2, 3}, true: {0, 1, 2, 3}} {
		h := newHotPair(t, sim.New(1))
		h.keyed = keyed
		h.trade(0, 1, h.backup)
		h.trade(0, 3, h.primary)
		h.primary.Close()
		h.trade(1, 4, h.backup)
		require.Equal(t, []string{switched}, h.news())
		require.Equal(t, want, h.events)
		require.Equal(t, want[3:], h.marked)
	}
}

func TestKeysLoseNothingOfABackupThatIsAhead(t *testing.T) {
	h := newHotPair(t, sim.New(1))
	h.keyed = true
	h.trade(0, 10, h.backup)
	h.trade(0, 5, h.primary)
	h.primary.Kill()
	h.run(5 * time.Second)
	require.Equal(t, upTo(10), h.events)
}

func TestASwitchBringsNoTradeFromBeforeTheLastThatWasDelivered(t *testing.T) {
	h := newHotPair(t, sim.New(1))
	h.keyed = true
	h.trade(0, 1, h.backup)
	h.trade(1, 3, h.primary, h.backup)
	h.primary.Close()
	h.trade(3, 5, h.backup)
	require.Equal(t, upTo(5)[1:], h.events)
}

func TestAPrimaryThatComesBackIsPassedOverWhileItCatchesUp(t *testing.T) {
	h := newHotPair(t, sim.New(1))
	h.trade(0, 10, h.backup, h.primary)
	h.primary.Pause()
	h.trade(10, 100, h.backup)
	h.primary.Resume()
	sendEvents(t, h.primary, 10, 100)
	h.trade(100, 200, h.primary, h.backup)
	require.Equal(t, []string{switched, switched}, h.news())
	require.Equal(t, upTo(200), h.events)
	require.Zero(t, h.lost)

	h.trade(200, 201, h.primary)
	require.Equal(t, upTo(201), h.events)
}

func TestTheBackupBridgesAQuickRestartOfThePrimary(t *testing.T) {
	h := newHotPair(t, sim.New(1))
	h.trade(0, 10, h.backup, h.primary)
	h.primary.Kill()
	h.trade(10, 15, h.backup)
	h.trade(15, 100, h.network.Standby("xnas", 2), h.backup)
	require.Equal(t, []string{switched, switched}, h.news())
	require.Equal(t, upTo(100), h.events)
}

func TestOfEqualsTheOlderLeads(t *testing.T) {
	for seed := range uint64(8) {
		h := newHotPair(t, sim.New(seed))
		h.trade(0, 1, h.primary)
		h.trade(1, 50, h.network.Standby("xnas", 2), h.primary)
		require.Empty(t, h.news())
		require.Equal(t, upTo(50), h.events)
	}
}

func TestALateJoinerWaitsToHearOfAQuietPrimaryOnItsOwnGroup(t *testing.T) {
	network := sim.New(1)
	network.Settings.Groups = settings.Groups{{"trades"}, block.Everything()}
	h := newHotPair(t, network)
	h.listen("trades")
	h.Drop = func(p medium.Packet) bool { return p.From == h.primary.Address }
	h.trade(0, 2, h.backup)
	h.Drop = nil
	h.run(time.Second)
	require.Empty(t, h.events)
	h.trade(0, 2, h.primary)
	h.run(10 * time.Second)
	require.Equal(t, []string{synced}, h.news())
	require.Equal(t, upTo(2), h.events)
}

func TestABackupStandsInOnATopicThatThePrimaryDoesNotWrite(t *testing.T) {
	h := newHotPair(t, sim.New(1))
	h.trade(0, 100, h.network.Standby("xnas", 0), h.backup)
	require.Empty(t, h.news())
	require.Equal(t, upTo(100), h.events)

	h.trade(100, 200, h.primary, h.backup)
	require.Equal(t, []string{switched}, h.news())
	require.Equal(t, upTo(200), h.events)
}

func TestTheEventsOfABackupThatHasGoneStillStandIn(t *testing.T) {
	h := newHotPair(t, sim.New(1))
	h.trade(0, 3, h.backup)
	h.backup.Close()
	h.run(7 * time.Second)
	require.Equal(t, upTo(3), h.events)
	require.Empty(t, h.topics)
}

func TestAPrimaryThatHangsOnATopicIsReported(t *testing.T) {
	h := newHotPair(t, sim.New(1))
	h.trade(0, 10, h.backup, h.primary)
	h.trade(10, 130, h.backup)
	require.Equal(t, []string{switched}, h.news())
	require.Equal(t, upTo(10), h.events)
}

func TestAFullReserveLosesItsOldestAndTheSwitchSaysSo(t *testing.T) {
	network := sim.New(1)
	network.Settings.PacketSize = 8000
	h := newHotPair(t, network)
	h.trade(0, 1, h.backup, h.primary)
	h.primary.Kill()
	for n := range int64(80) {
		m := trade("trades", n+1, false)
		m.Fields = append(m.Fields, message.Field{Name: "filler", Value: message.Bytes(make([]byte, 500_000))})
		require.NoError(t, h.backup.Publish(m))
		h.run(time.Millisecond)
	}
	h.run(4 * time.Second)
	require.Equal(t, []string{switched}, h.news())
	require.InDelta(t, 32<<20/500_000, len(h.events), 2)
	require.Equal(t, upTo(81)[82-len(h.events):], h.events[1:])
}

func TestASwitchIsReportedOnlyUnderTheFeedsTopics(t *testing.T) {
	h := newHotPair(t, sim.New(1))
	for n := range 100 {
		publish(t, h.primary, message.Event, fmt.Sprint("trades.xnas.", n), 0)
	}
	publish(t, h.backup, message.Event, "status", 0)
	h.run(time.Millisecond)
	h.primary.Close()
	h.run(time.Second)
	require.Equal(t, []string{"gap [status trades.xnas.>] switched"}, h.news())
}

func TestStateFollowsPriorityAndNotTime(t *testing.T) {
	h := newHotPair(t, sim.New(1))
	step := func(p *sim.Publisher, kind message.Kind, n int64, want ...string) {
		t.Helper()
		publish(t, p, kind, "md", n)
		h.run(time.Millisecond)
		require.Equal(t, want, h.news())
	}
	step(h.backup, message.Image, 1, `image md {"n":1}`)
	step(h.primary, message.Image, 2, `image md {"n":2}`)
	step(h.backup, message.Update, 3)
	step(h.network.Publisher(), message.Image, 4)
	step(h.primary, message.Delete, 0, "delete md {}")
	step(h.backup, message.Update, 5)
	step(h.primary, message.Image, 6, `image md {"n":6}`)
	require.NoError(t, h.primary.MarkStale("md"))
	step(h.primary, message.Update, 7, `image md {"n":5}`)
	step(h.primary, message.Image, 8, `image md {"n":8}`)
}

func TestLastingStateKeepsItsPriorityOnlyWhileItsPublisherLives(t *testing.T) {
	h := newHotPair(t, sim.New(1))
	for n, p := range []*sim.Publisher{h.primary, h.backup} {
		require.NoError(t, p.Publish(&message.Message{Topic: "ref", Kind: message.Image, Fields: numbered(int64(n)), Extensions: message.Extensions("").WithLasting()}))
		h.run(time.Millisecond)
	}
	require.Equal(t, []string{`image ref {"n":0}`}, h.news())
	h.primary.Pause()
	h.run(4 * time.Second)
	require.Equal(t, []string{`image ref {"n":1}`, "gap [ref] switched"}, h.news())
	h.primary.Resume()
	h.run(3 * time.Second)
	require.Equal(t, []string{`image ref {"n":0}`, "gap [ref] switched"}, h.news())
}

func TestOnlyAPublishersSettingsGiveItsMessagesASource(t *testing.T) {
	h := newHotPair(t, sim.New(1))
	var sources []string
	h.onEvent = func(d *message.Delivery) {
		name, priority, _ := d.Extensions.Source()
		sources = append(sources, fmt.Sprint(name, priority))
	}
	m := trade("trades", 0, true)
	m.Extensions = m.Extensions.WithSource("xnas", 255)
	for _, p := range []*sim.Publisher{h.network.Publisher(), h.backup, h.primary} {
		require.NoError(t, p.Publish(m))
		h.run(time.Second)
	}
	require.Equal(t, []string{"0", "xnas2"}, sources)
}

func TestEveryStandbysRepliesArrive(t *testing.T) {
	h := newHotPair(t, sim.New(1))
	h.listen("_inbox.>")
	h.run(time.Second)
	publish(t, h.backup, message.Event, "_inbox.a.1", 1)
	h.run(time.Millisecond)
	require.Equal(t, []int64{1}, h.events)
}

func TestAnnouncementsOfPublishersThatHaveGoneDoNotPileUp(t *testing.T) {
	h := newHotPair(t, sim.New(1))
	for n := range 20 {
		p := h.network.Standby("xnas", 0)
		h.run(10 * time.Millisecond)
		[]func(){p.Close, p.Kill}[n%2]()
	}
	h.run(70 * time.Second)
	require.Equal(t, 2, h.cache.Stats().Names)
	require.Zero(t, h.cache.Stats().StaleTopics)
	require.False(t, slices.Contains(h.news(), switched))
}
