package sim_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/mold"
	"github.com/spillway/spillway/internal/bus/sim"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/message"
)

// watcher is a receiver and a cache, as a subscriber has them.
type watcher struct {
	*sim.Receiver
	cache     *cache.Cache
	presenter cache.Presenter
	topics    map[string]*cache.Topic

	log     []string // all that a subscriber would be told, but for events
	events  []int64  // their numbers
	lost    uint64
	onInput func(input.Input)
	onState func(*message.Delivery)
	onEvent func(*message.Delivery)
	onGap   func(patterns []string, cause message.Cause)
}

func watch(t *testing.T, network *sim.Network, patterns ...string) *watcher {
	w := &watcher{topics: map[string]*cache.Topic{}}
	wanted := func(topic string) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool { return message.Match(pattern, topic) })
	}
	w.cache = cache.New(cache.Config{Wanted: wanted}, w)
	w.Receiver = network.Receiver(patterns, func(in input.Input) {
		if w.onInput != nil {
			w.onInput(in)
		}
		require.NoError(t, w.cache.Apply(in, network.Now()))
	})
	return w
}

func (w *watcher) Added(topic *cache.Topic)                           { w.topics[topic.Name] = topic }
func (w *watcher) Vacated(topic *cache.Topic)                         { delete(w.topics, topic.Name) }
func (w *watcher) Lost(_ *cache.Topic, count uint64, _ message.Cause) { w.lost += count }
func (w *watcher) Synced()                                            { w.note("synced, complete: %t", w.cache.Complete()) }

func (w *watcher) Gap(patterns []string, cause message.Cause) {
	if w.note("gap %s %s", patterns, cause); w.onGap != nil {
		w.onGap(patterns, cause)
	}
}

func (w *watcher) Changed(change *cache.Change) {
	w.presenter.Present(change, func(d *message.Delivery) {
		switch {
		case d.Notice != 0:
			w.note("%s is %s", d.Topic, status(d.Cause))
		case d.Kind == message.Event:
			n, _ := d.Fields.Get("n").Int()
			if w.events = append(w.events, n); w.onEvent != nil {
				w.onEvent(d)
			}
		case w.onState != nil:
			w.onState(d)
		default:
			w.note("%s %s %s", d.Kind, d.Topic, d.Fields)
		}
	})
}

func status(cause message.Cause) string {
	if cause == message.Live {
		return "live"
	}
	return cause.String()
}

func (w *watcher) note(format string, args ...any) {
	w.log = append(w.log, fmt.Sprintf(format, args...))
}

// news returns what has been logged since the last call.
func (w *watcher) news() []string {
	news := w.log
	w.log = nil
	return news
}

const synced = "synced, complete: true"

// pair returns a publisher and a watcher that know each other and have gone quiet.
func pair(t *testing.T, network *sim.Network) (*sim.Publisher, *watcher) {
	w, p := watch(t, network, ">"), network.Publisher()
	network.Run(time.Second)
	require.Equal(t, []string{synced}, w.news())
	return p, w
}

func numbered(n int64) message.Record { return message.Record{{Name: "n", Value: message.Int(n)}} }

func publish(t *testing.T, p *sim.Publisher, kind message.Kind, topic string, n int64) {
	t.Helper()
	m := message.Message{Topic: topic, Kind: kind}
	if kind != message.Delete {
		m.Fields = numbered(n)
	}
	require.NoError(t, p.Publish(&m))
}

// sendEvents publishes the events numbered from first up to end, each in a large packet of its own.
func sendEvents(t *testing.T, p *sim.Publisher, first, end int64) {
	filler := message.Field{Name: "filler", Value: message.Bytes(make([]byte, 1200))}
	for n := first; n < end; n++ {
		require.NoError(t, p.Publish(&message.Message{Topic: "trades", Kind: message.Event, Fields: append(numbered(n), filler)}))
		p.Flush()
	}
}

func upTo(end int64) (numbers []int64) {
	for n := range end {
		numbers = append(numbers, n)
	}
	return numbers
}

func isMulticast(packet medium.Packet) bool { return packet.Group != medium.Unicast }

func isHeartbeat(packet medium.Packet) bool {
	return isMulticast(packet) && len(packet.Data) == mold.HeaderSize
}

func isData(packet medium.Packet) bool { return isMulticast(packet) && !isHeartbeat(packet) }

func always(medium.Packet) bool { return true }

// dropFirst loses the first packets that pass a test.
func dropFirst(count int, passes func(medium.Packet) bool) func(medium.Packet) bool {
	return func(packet medium.Packet) bool {
		if count == 0 || !passes(packet) {
			return false
		}
		count--
		return true
	}
}
