package sim_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/sim"
	"github.com/spillway/spillway/message"
)

var tradeTopics = []string{"a.trades", "b.trades", "c.trades"}

// handler publishes the exchange's trades, each after its own delay, and the last price.
type handler struct {
	*sim.Publisher
	priority     uint8
	delay        time.Duration
	next         int
	paused, down bool
}

// exchange is one random history of a feed with three handlers. Trade n is on topic n % 3.
type exchange struct {
	*world
	keyed     bool
	trades    []time.Time
	handlers  [3]*handler
	listeners [3]*listener
}

// listener checks each trade against the notices that it has had.
type listener struct {
	*watcher
	seen             map[int64]bool
	last             map[string]int64
	switches         map[string][]time.Time
	origins          map[message.Origin]bool
	repeats, skipped int
}

// A notice of a switch answers for this long: a skip may come to light only with the new leader's next trade.
const noticeReach = 20 * time.Second

func (x *exchange) startListener(seat int) {
	l := &listener{
		watcher: watch(x.t, x.network, []string{">", "a.>", "*.trades"}[seat]),
		seen:    map[int64]bool{}, last: map[string]int64{}, switches: map[string][]time.Time{}, origins: map[message.Origin]bool{},
	}
	l.onState = func(*message.Delivery) {}
	l.onGap = func(patterns []string, cause message.Cause) {
		for _, topic := range tradeTopics {
			if cause == message.Switched && block.Patterns(patterns).Match(topic) {
				l.switches[topic] = append(l.switches[topic], x.network.Now())
			}
		}
	}
	l.onEvent = func(d *message.Delivery) {
		n := l.events[len(l.events)-1]
		told := slices.ContainsFunc(l.switches[d.Topic], func(at time.Time) bool { return x.network.Now().Sub(at) < noticeReach })
		if l.seen[n] {
			l.repeats++
			require.False(x.t, x.keyed, "trade %d came twice in spite of its key", n)
			require.True(x.t, told && isMarked(d), "trade %d came twice without a word", n)
		}
		if last, begun := l.last[d.Topic]; begun && n > last+int64(len(tradeTopics)) {
			l.skipped++
			require.True(x.t, told, "the trades between %d and %d were skipped without a word", last, n)
		}
		l.seen[n], l.last[d.Topic], l.origins[d.Origin] = true, max(n, l.last[d.Topic]), true
	}
	x.listeners[seat] = l
}

func (x *exchange) startHandler(seat int, priority uint8) {
	x.handlers[seat] = &handler{Publisher: x.network.Standby("feed", priority), priority: priority, delay: x.upTo(300 * time.Millisecond), next: len(x.trades)}
}

func newExchange(w *world, priorities [3]uint8) *exchange {
	x := &exchange{world: w, keyed: w.chance(2)}
	for seat, priority := range priorities {
		x.startHandler(seat, priority)
		x.startListener(seat)
	}
	x.run(2*time.Second, false)
	return x
}

func (x *exchange) run(duration time.Duration, trading bool) {
	const step = 20 * time.Millisecond
	for range duration / step {
		if trading && x.chance(2) {
			x.trades = append(x.trades, x.network.Now())
		}
		for _, h := range x.handlers {
			for ; !h.paused && h.next < len(x.trades) && x.network.Now().Sub(x.trades[h.next]) >= h.delay; h.next++ {
				if !h.down {
					require.NoError(x.t, h.Publish(trade(tradeTopics[h.next%len(tradeTopics)], int64(h.next), x.keyed)))
					publish(x.t, h.Publisher, message.Update, "a.price", int64(h.next))
				}
			}
		}
		runTicking(x.network, step, x.listeners[0].watcher, x.listeners[1].watcher, x.listeners[2].watcher)
	}
}

// upset does something to one handler, and lets its consequences play out.
func (x *exchange) upset(seat int) {
	h, duration := x.handlers[seat], x.upTo(8*time.Second)
	switch x.random.IntN(4) {
	case 0:
		h.Kill()
		h.paused = true
		x.run(duration, true)
		x.startHandler(seat, h.priority)
	case 1:
		h.Close()
		h.paused = true
		x.run(duration, true)
		x.startHandler(seat, h.priority)
	case 2:
		h.Pause()
		h.paused = true
		x.run(duration, true)
		h.Resume()
		h.paused = false
	case 3:
		require.NoError(x.t, h.MarkStale(">"))
		h.down = true
		x.run(duration, true)
		require.NoError(x.t, h.MarkLive(">"))
		h.down = false
	}
}

func (x *exchange) replaceListener() {
	seat := x.random.IntN(len(x.listeners))
	x.listeners[seat].Kill()
	x.startListener(seat)
}

// finish checks that all listeners end on the best handler, and let go of everything when the feed has gone.
func (x *exchange) finish() {
	x.run(10*time.Second, true)
	best := slices.MaxFunc(x.handlers[:], func(a, b *handler) int {
		if a.priority == b.priority && a.Origin() < b.Origin() || a.priority > b.priority {
			return 1
		}
		return -1
	})
	x.network.Faults.Loss = 0
	x.run(time.Second, false)
	for seat, l := range x.listeners {
		require.Zero(x.t, l.lost)
		if seat < 2 {
			require.Equal(x.t, best.Origin(), l.topics["a.price"].State().Origin)
		}
	}
	for _, h := range x.handlers {
		publish(x.t, h.Publisher, message.Event, "a.trades", int64(h.Origin()>>1))
	}
	for _, l := range x.listeners {
		l.onEvent, l.events = nil, nil
	}
	x.run(time.Second, false)
	for _, h := range x.handlers {
		h.Close()
	}
	for _, l := range x.listeners {
		require.Equal(x.t, []int64{int64(best.Origin() >> 1)}, l.events)
	}
	x.run(70*time.Second, false)
	for _, l := range x.listeners {
		l.cache.Tick(x.network.Now().Add(25 * time.Hour))
		require.Zero(x.t, l.cache.Stats().Names)
	}
}

func TestWhileTheLeaderIsHealthyNothingThatBefallsItsStandbysShows(t *testing.T) {
	forEachSeed(t, func(w *world) {
		w.changeFaults(0.05)
		x := newExchange(w, [3]uint8{2, 1, uint8(w.random.IntN(2))})
		for range 8 {
			x.upset(1 + w.random.IntN(2))
			x.replaceListener()
			x.run(w.upTo(3*time.Second), true)
			for _, l := range x.listeners {
				require.Empty(w.t, l.switches)
				require.Zero(w.t, l.repeats+l.skipped)
				require.Subset(w.t, []message.Origin{x.handlers[0].Origin()}, slices.Collect(maps.Keys(l.origins)))
			}
		}
		x.finish()
	})
}

func TestNoSwitchSkipsOrRepeatsATradeUntold(t *testing.T) {
	var switches, repeats int
	forEachSeed(t, func(w *world) {
		w.changeFaults(0.05)
		x := newExchange(w, [3]uint8{2, uint8(w.random.IntN(3)), 0})
		for range 10 {
			if x.upset(w.random.IntN(2)); w.chance(4) {
				x.replaceListener()
			}
			x.run(w.upTo(4*time.Second), true)
		}
		x.finish()
		for _, l := range x.listeners {
			switches, repeats = switches+len(l.switches["a.trades"]), repeats+l.repeats
		}
	})
	require.NotZero(t, switches*repeats, "the histories are too mild to show anything")
}

func TestWithKeysOneFailureAtATimeLosesNoTrade(t *testing.T) {
	forEachSeed(t, func(w *world) {
		w.changeFaults(0.05)
		x := newExchange(w, [3]uint8{2, 1, 0})
		x.keyed = true
		for range 6 {
			x.upset(w.random.IntN(2))
			x.run(6*time.Second, true)
		}
		x.finish()
		for n := range x.trades {
			require.True(w.t, x.listeners[0].seen[int64(n)], fmt.Sprint("trade ", n))
		}
	})
}
