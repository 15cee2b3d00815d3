package fanout_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/sim"
	"github.com/spillway/spillway/message"
)

// model is the naive account of a system: every write that there has been, in order.
type model struct {
	*rig
	random  *rand.Rand
	authors []*author
	writes  []*write // a write's number is its place here, and is in its body
}

type author struct {
	*sim.Publisher
	index  int
	alive  bool
	latest map[string]*write
}

type write struct {
	number int
	author *author
	topic  string
	kind   message.Kind
	value  value // whole; nil for a delete
	down   bool  // its author has marked it stale
}

func (m *model) newAuthor(index int) *author {
	a := &author{Publisher: m.network.Publisher(), index: index, alive: true, latest: map[string]*write{}}
	m.authors = append(m.authors, a)
	return a
}

// Topics under "own" have one author at a time, and those under "both" have several.
func (m *model) randomTopic(a *author) (topic string, event bool) {
	symbol := string(rune('a' + m.random.IntN(4)))
	switch m.random.IntN(5) {
	case 0:
		return "both.state." + symbol, false
	case 1:
		return "both.events." + symbol, true
	case 2:
		return fmt.Sprintf("own%d.events.%s", a.index, symbol), true
	}
	return fmt.Sprintf("own%d.state.%s", a.index, symbol), false
}

var patterns = []string{
	">", "*.state.>", "*.events.*", "both.>", "own0.>", "*.*.a", "own1.state.*",
	"own0.state.a", "own0.events.a", "both.state.b", "both.events.c", "own1.state.d", "nothing",
}

func (m *model) write(a *author) {
	topic, event := m.randomTopic(a)
	w := &write{number: len(m.writes), author: a, topic: topic}
	out := message.Message{Topic: topic, Kind: message.Update, Fields: message.Record{number("n", w.number)}}
	var held value
	if last := a.latest[topic]; last != nil {
		held = last.value
	}
	_, opaque := held[""]
	switch dice := m.random.IntN(20); {
	case event:
		out.Kind = message.Event
	case dice == 0 && held != nil:
		out.Kind, out.Fields = message.Delete, nil
	case dice == 1:
		out.Kind, out.Fields, out.Data = message.Image, nil, []byte(strconv.Itoa(w.number))
	case dice == 2 || opaque:
		out.Kind = message.Image
	}
	if out.Fields != nil {
		out.Fields = append(out.Fields, m.randomFields(out.Kind == message.Update)...)
	}
	switch w.kind = out.Kind; out.Kind {
	case message.Update:
		w.value, w.down = held.with(out.Fields), held != nil && a.latest[topic].down
	case message.Image, message.Event:
		w.value = valueOf(&out)
	}
	m.network.Run(time.Microsecond) // so that the later write has the later time
	require.NoError(m.t, a.Publish(&out))
	a.latest[topic], m.writes = w, append(m.writes, w)
}

func (m *model) randomFields(mayRemove bool) (fields message.Record) {
	// Many names that come and go make a table renumber its slots.
	names := []int{6, 6, 200}[m.random.IntN(3)]
	for _, name := range m.random.Perm(names)[:m.random.IntN(names/2)] {
		field := message.Field{Name: "f" + strconv.Itoa(name), Value: message.Dec(m.random.Int64N(3), -2)}
		switch dice := m.random.IntN(200); {
		case dice == 0:
			field.Value = message.String(strings.Repeat("x", m.random.IntN(4000)))
		case mayRemove && (dice < 50 || name >= 6 && dice < 180):
			field.Value = message.Null()
		}
		fields = append(fields, field)
	}
	return fields
}

func (m *model) writeOf(v value) *write {
	n, _ := v["n"].Int()
	if data, opaque := v[""].Bytes(); opaque {
		n, _ = strconv.ParseInt(string(data), 10, 64)
	}
	return m.writes[n]
}

// auditor holds one subscription to the promises.
type auditor struct {
	*view
	model     *model
	desk      *desk
	from      int // it is owed every event from this write on; -1 before its first mark
	last      map[strand]int
	got       map[int]bool
	counts    map[string]int // events that were reported missed, by topic; "" where there was none
	denied    bool
	regranted bool // so it has missed the events of a time when they were not allowed
	warned    bool // of a loss with no count
}

// strand is one author's part of one topic.
type strand struct {
	author *author
	topic  string
}

func (a *auditor) allowed(topic string) bool { return a.desk.rights.Subscribe.Grant(topic) != "" }

func (m *model) audit(d *desk, v *view) *auditor {
	a := &auditor{view: v, desk: d, model: m, from: -1, last: map[strand]int{}, got: map[int]bool{}, counts: map[string]int{}}
	v.observe = a.observe
	return a
}

func (a *auditor) observe(d *message.Delivery) {
	switch {
	case d.Notice == message.NoticeSnapshotEnd && a.from < 0:
		a.from = len(a.model.writes)
	case d.Notice == message.NoticeGap:
		a.counts[d.Topic] += int(d.Lost)
		a.warned = a.warned || d.Lost == 0 && !strings.Contains(d.Topic, "state")
	case d.Notice == message.NoticeDenied:
		a.denied = true
	case d.Notice == 0 && d.Kind != message.Delete:
		v := valueOf(&d.Message)
		w := a.model.writeOf(v)
		a.must(w.topic == d.Topic && w.author.Origin() == d.Origin &&
			slices.ContainsFunc(a.selections, func(fields []string) bool { return maps.Equal(w.value.only(fields), v) }), d, "a record that did not exist")
		last, known := a.last[strand{w.author, w.topic}]
		// A record shows again for a new selection or grant, on a server that was behind, and for an origin that wins again.
		again := w.number == last && d.Kind == message.Image && (a.breaks > 0 || a.denied || len(a.selections) > 1 || a.model.contested(w.topic))
		a.must(!known || w.number > last || again, d, "twice, or backwards")
		a.last[strand{w.author, w.topic}], a.got[w.number] = w.number, true
	}
}

func (m *model) contested(topic string) bool {
	count := 0
	for _, a := range m.authors {
		if a.latest[topic] != nil {
			count++
		}
	}
	return count > 1
}

// checkEvents requires that each event owed has come or been reported, and that no more were reported than missed.
func (a *auditor) checkEvents() {
	owed, missed := map[string]int{}, map[string]int{}
	for _, w := range a.model.writes {
		if a.wants(w.topic) && !a.got[w.number] {
			if missed[w.topic]++; w.kind == message.Event && w.number >= a.from && a.allowed(w.topic) {
				owed[w.topic]++
			}
		}
	}
	unreported := 0
	for topic, count := range missed {
		if a.breaks == 0 && strings.Contains(topic, "events") {
			require.LessOrEqual(a.model.t, a.counts[topic], count, "more were reported than missed on %s", topic)
		}
		unreported += max(0, owed[topic]-a.counts[topic])
	}
	if !a.warned && !a.regranted {
		require.LessOrEqual(a.model.t, unreported, a.counts[""], "silent loss in %v: %v, reported %v", a.request, owed, a.counts)
	}
}

// checkState compares the view with the truth, once all is quiet.
func (a *auditor) checkState() {
	topics := map[string]bool{}
	for _, w := range a.model.writes {
		topics[w.topic] = topics[w.topic] || w.kind != message.Event && a.wants(w.topic)
	}
	for topic, isState := range topics {
		if !isState {
			continue
		}
		t, held := a.model.t, a.values[topic]
		switch live, down, dead := a.model.contenders(topic); {
		case !a.allowed(topic):
			require.Nil(t, held, "%s is not allowed", topic)
		case live != nil:
			require.Equal(t, fmt.Sprint(live.value.only(a.request.Fields)), fmt.Sprint(held), "%s in %v", topic, a.request)
			require.Equal(t, message.Live, a.stale[topic], topic)
		case !dead && down.value != nil:
			require.Equal(t, fmt.Sprint(down.value.only(a.request.Fields)), fmt.Sprint(held), "%s in %v", topic, a.request)
			require.Equal(t, message.SourceDown, a.stale[topic], topic)
		case held != nil:
			require.NotEqual(t, message.Live, a.stale[topic], "%s has no live author", topic)
		}
	}
}

// contenders returns the newest write among the authors that are live and among those that are down.
func (m *model) contenders(topic string) (live, down *write, dead bool) {
	for _, a := range m.authors {
		w, newest := a.latest[topic], &live
		if w != nil && w.down {
			newest = &down
		}
		switch {
		case w == nil:
		case !a.alive:
			dead = true
		case *newest == nil || w.number > (*newest).number:
			*newest = w
		}
	}
	return live, down, dead
}
