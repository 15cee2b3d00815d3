package sim_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/sim"
	"github.com/spillway/spillway/message"
)

// author is a publisher and a naive account of all that it has said.
type author struct {
	*sim.Publisher
	gone    bool
	values  map[string]map[string]message.Value
	stale   map[string]message.Cause
	existed map[string]bool             // each topic and value that it has ever held
	events  map[string][]message.Record // the first field of each is its index
}

func newAuthor(network *sim.Network) *author {
	return &author{
		Publisher: network.Publisher(), values: map[string]map[string]message.Value{}, stale: map[string]message.Cause{},
		existed: map[string]bool{}, events: map[string][]message.Record{},
	}
}

// randomFields sometimes returns a record that takes several packets.
func randomFields(random *rand.Rand) (fields message.Record) {
	names := random.Perm(4)[:1+random.IntN(4)]
	if random.IntN(4) > 0 {
		slices.Sort(names) // as a feed handler keeps them, which a publisher has a quick path for
	}
	for _, name := range names {
		value := message.Int(random.Int64())
		switch random.IntN(20) {
		case 0:
			value = message.String(strings.Repeat(fmt.Sprint(random.IntN(1000)), random.IntN(1500)))
		case 1, 2:
			value = message.Null()
		}
		fields = append(fields, message.Field{Name: fmt.Sprint("f", name), Value: value})
	}
	return fields
}

func (a *author) publish(t *testing.T, kind message.Kind, topic string, fields message.Record) {
	switch kind {
	case message.Event:
		fields = append(numbered(int64(len(a.events[topic]))), fields...)
		a.events[topic] = append(a.events[topic], fields)
	case message.Delete:
		fields = nil
		delete(a.values, topic)
	default:
		if kind == message.Image || a.values[topic] == nil {
			a.values[topic], a.stale[topic] = map[string]message.Value{}, message.Live
		}
		for _, field := range fields {
			a.values[topic][field.Name] = field.Value
		}
		a.existed[topic+a.value(topic)] = true
	}
	require.NoError(t, a.Publish(&message.Message{Topic: topic, Kind: kind, Fields: fields}))
}

func (a *author) mark(t *testing.T, pattern string, stale bool) {
	mark, cause := a.MarkLive, message.Live
	if stale {
		mark, cause = a.MarkStale, message.SourceDown
	}
	require.NoError(t, mark(pattern))
	for topic := range a.values {
		if message.Match(pattern, topic) {
			a.stale[topic] = cause
		}
	}
}

func (a *author) value(topic string) string {
	var fields message.Record
	for name, value := range a.values[topic] {
		if !value.IsNull() {
			fields = append(fields, message.Field{Name: name, Value: value})
		}
	}
	return canonical(fields)
}

func canonical(fields message.Record) string {
	byName := func(a, b message.Field) int { return strings.Compare(a.Name, b.Name) }
	return string(message.Record(slices.SortedFunc(slices.Values(fields), byName)).Append(nil))
}

type (
	authorTopic struct {
		origin message.Origin
		topic  string
	}
	authorGroup struct {
		address medium.Address
		group   int
	}
	// place is how far a reader has come in one author's events on one topic.
	place struct {
		next int // the first that is neither delivered nor older than the reader
		last int // one more than the last delivered
		at   int // the reader's count of inputs then
	}
)

// reader is a watcher that checks all it gets against the authors' accounts.
type reader struct {
	*watcher
	world    *world
	patterns []string
	paused   bool

	inputs  int
	places  map[authorTopic]place
	seqs    map[authorTopic]uint64
	heard   map[authorGroup]bool
	sources map[input.Source]authorGroup // as far as their messages have shown
	lastGap map[input.Source]int         // in the count of inputs
}

func newReader(w *world, patterns []string) *reader {
	r := &reader{
		watcher: watch(w.t, w.network, patterns...), world: w, patterns: patterns,
		places: map[authorTopic]place{}, seqs: map[authorTopic]uint64{}, heard: map[authorGroup]bool{},
		sources: map[input.Source]authorGroup{}, lastGap: map[input.Source]int{},
	}
	for origin, a := range w.authors {
		for topic, events := range a.events {
			r.places[authorTopic{origin, topic}] = place{next: len(events)}
		}
	}
	r.onInput, r.onState = r.checkInput, r.checkState
	r.Drop = func(packet medium.Packet) bool {
		if !r.paused {
			r.heard[authorGroup{packet.From, packet.Group}] = true
		}
		return false
	}
	return r
}

func (r *reader) sessionOf(key authorTopic) authorGroup {
	return authorGroup{r.world.authors[key.origin].Address, r.world.network.Settings.Groups.Of(key.topic)}
}

func (r *reader) checkInput(in input.Input) {
	t := r.world.t
	r.inputs++
	switch in.Kind {
	case input.Gap, input.Abandoned:
		r.lastGap[in.Source] = r.inputs
	case input.Message:
		var e message.Envelope
		require.NoError(t, e.Decode(in.Payload))
		key := authorTopic{e.Origin, string(e.Topic)}
		if r.sources[in.Source] = r.sessionOf(key); e.Kind != message.Event {
			return
		}
		fields := message.DecodeRecord(nil, e.Body)
		n, _ := fields.Get("n").Int()
		require.True(t, slices.Equal(r.world.authors[e.Origin].events[key.topic][n], fields), "%v: event %d is damaged", key, n)
		require.GreaterOrEqual(t, int(n), r.places[key].last, "%v: an event is repeated or late", key)
		r.checkNoSilentLoss(key, int(n))
		r.places[key] = place{max(int(n)+1, r.places[key].next), int(n) + 1, r.inputs}
	}
}

// checkNoSilentLoss requires the events before one to have been delivered, or their session to have had a gap since the last.
func (r *reader) checkNoSilentLoss(key authorTopic, before int) {
	p := r.places[key]
	if before <= p.next {
		return
	}
	for source, at := range r.lastGap {
		if session, known := r.sources[source]; at > p.at && (!known || session == r.sessionOf(key)) {
			return
		}
	}
	require.Fail(r.world.t, "silent loss", "%v: events %d to %d", key, p.next, before-1)
}

func (r *reader) checkState(d *message.Delivery) {
	if d.Kind == message.Delete {
		return
	}
	key := authorTopic{d.Origin, d.Topic}
	require.True(r.world.t, r.world.authors[d.Origin].existed[d.Topic+canonical(d.Fields)], "%v never held %s", key, d.Fields)
	require.GreaterOrEqual(r.world.t, d.Seq, r.seqs[key], "%v went backwards", key)
	r.seqs[key] = d.Seq
}

// checkSettled is for when the network has long been sound and quiet.
func (r *reader) checkSettled() {
	t := r.world.t
	unowned := maps.Clone(r.topics)
	for origin, a := range r.world.authors {
		for topic, events := range a.events {
			if key := (authorTopic{origin, topic}); r.heard[r.sessionOf(key)] { // nobody can miss a stranger
				r.checkNoSilentLoss(key, len(events))
			}
		}
		for topic := range a.values {
			if a.gone || !slices.ContainsFunc(r.patterns, func(p string) bool { return message.Match(p, topic) }) {
				continue
			}
			require.Contains(t, r.topics, topic)
			state := r.topics[topic].State()
			require.NotNil(t, state, topic)
			require.Equal(t, origin, state.Origin, topic)
			require.Equal(t, a.value(topic), canonical(state.AppendFields(nil)), topic)
			require.Equal(t, a.stale[topic], state.Stale, topic)
			delete(unowned, topic)
		}
	}
	for name, topic := range unowned {
		if state := topic.State(); state != nil {
			// A delete that was released while its session was given up is never heard of, so the value stays stale.
			require.True(t, r.world.authors[state.Origin].gone || state.Stale == message.PublisherSilent, "%s was deleted", name)
			require.NotEqual(t, message.Live, state.Stale, "%s has no publisher", name)
		}
	}
	require.True(t, r.cache.Complete())
	require.Empty(t, r.Errors)
}
