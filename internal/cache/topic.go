package cache

import (
	"unsafe"

	"github.com/spillway/spillway/internal/table"
	"github.com/spillway/spillway/message"
)

// topicOverhead is the heap that a topic takes beside its record: itself, its name,
// and its entries in the maps and indexes of the cache and of its listener.
const topicOverhead = 336

// Topic is one name in the cache.
type Topic struct {
	Name string
	// Index is unique among the topics in the cache and stays small, so
	// that a listener can keep its own part of each topic in a slice.
	Index uint32

	pins    int32
	stale   message.Cause // as last told to the listener
	records *record       // of state, one for each origin
	shown   *record       // nil if there is no value
	// Of events, which thousands of clients may send to one topic: one origin's, and those of any others.
	speaker  *record
	speakers map[message.Origin]*record
}

// State returns the topic's current value, or nil if it has none.
func (t *Topic) State() *State {
	if t.shown == nil {
		return nil
	}
	return &t.shown.State
}

// Deletion returns the identity of the newest delete of a topic that has no value.
// It is zero if no publisher wrote one, as when stale state expires.
func (t *Topic) Deletion() State {
	var newest State
	for r := t.records; r != nil; r = r.next {
		if r.kind == message.Delete && r.Time >= newest.Time {
			newest = State{Origin: r.Origin, Seq: r.Seq, Time: r.Time, Extensions: r.Extensions}
		}
	}
	return newest
}

// Vacant reports whether no origin holds the topic.
func (t *Topic) Vacant() bool { return t.records == nil && t.speaker == nil && t.speakers == nil }

// State is a value and the identity of its last change.
type State struct {
	Origin     message.Origin
	Seq        uint64
	Time       int64
	Extensions message.Extensions
	Stale      message.Cause
	table.Table
}

// record is one origin's part of a topic: its value, its delete, or only the number of its last event.
// All that an event needs lies in its first cache line.
type record struct {
	topic  *Topic
	source *source // nil once dropped

	seen     uint32        // the source's refresh count when it last spoke of this
	kind     message.Kind  // Event, Image or Delete
	declared message.Cause // what the publisher says
	broken   message.Cause // why a change may have been missed
	lasting  bool
	State
	next     *record
	place    int32 // in source.records
	memory   int32 // as last counted
	released bool  // a delete that its publisher no longer repeats
}

func (r *record) cause() message.Cause {
	switch {
	case r.released:
		return message.Live
	case r.source.absent != message.Live && !r.lasting:
		return r.source.absent
	case r.broken != message.Live:
		return r.broken
	}
	return r.declared
}

// orphan reports whether nobody will speak of r again.
func (r *record) orphan() bool { return r.released || r.source.gone }

func (r *record) beats(other *record) bool {
	if live := r.Stale == message.Live; live != (other.Stale == message.Live) {
		return live
	}
	return r.newer(other)
}

func (r *record) newer(other *record) bool {
	return r.Time > other.Time || r.Time == other.Time && r.Origin > other.Origin
}

// spent reports whether r is a released delete that a later write has overtaken. Nothing
// can make such a delete stale, so it would otherwise hide that write whenever the write is.
func (r *record) spent() bool {
	if !r.released {
		return false
	}
	for other := r.topic.records; other != nil; other = other.next {
		if other.newer(r) {
			return true
		}
	}
	return false
}

func (t *Topic) recordOf(origin message.Origin) *record {
	if t.speaker != nil && t.speaker.Origin == origin {
		return t.speaker
	}
	for r := t.records; r != nil; r = r.next {
		if r.Origin == origin {
			return r
		}
	}
	return t.speakers[origin]
}

func (t *Topic) link(r *record) {
	switch {
	case r.kind != message.Event:
		r.next, t.records = t.records, r
	case t.speaker == nil:
		t.speaker = r
	case t.speakers == nil:
		t.speakers = map[message.Origin]*record{r.Origin: r}
	default:
		t.speakers[r.Origin] = r
	}
}

func (t *Topic) unlink(r *record) {
	switch {
	case r.kind != message.Event:
		link := &t.records
		for *link != r {
			link = &(*link).next
		}
		*link = r.next
	case t.speaker == r:
		t.speaker = nil
	default:
		if delete(t.speakers, r.Origin); len(t.speakers) == 0 {
			t.speakers = nil
		}
	}
}

// Pin returns the named topic, making it if need be, and keeps it until [Cache.Unpin].
func (c *Cache) Pin(name string) *Topic {
	t := c.topics[name]
	if t == nil {
		t = &Topic{Name: name, Index: uint32(len(c.topics))}
		if last := len(c.freeIndex) - 1; last >= 0 {
			t.Index, c.freeIndex = c.freeIndex[last], c.freeIndex[:last]
		}
		c.topics[name] = t
	}
	t.pins++
	return t
}

// Unpin undoes one [Cache.Pin].
func (c *Cache) Unpin(t *Topic) {
	if t.pins--; t.pins == 0 {
		delete(c.topics, t.Name)
		c.freeIndex = append(c.freeIndex, t.Index)
	}
}

func (c *Cache) add(name string, origin message.Origin, kind message.Kind, from *source) *record {
	t := c.Pin(name)
	first := t.Vacant()
	r := &record{topic: t, kind: kind}
	r.Origin = origin
	t.link(r)
	from.carry(r)
	c.stats.Topics++
	c.recount(r)
	if first {
		c.listener.Added(t)
	}
	return r
}

func (c *Cache) recount(r *record) {
	memory := int32(topicOverhead + int(unsafe.Sizeof(*r)) + len(r.topic.Name) + len(r.Extensions) + r.Memory())
	c.stats.Bytes += int64(memory - r.memory)
	r.memory = memory
}

// drop forgets a record, and shows whatever is left of its topic.
func (c *Cache) drop(r *record) {
	c.unlink(r)
	c.settle(r.topic, nil, 0)
	c.Unpin(r.topic)
}

// unlink takes a record off its topic, but leaves the pin that it held.
func (c *Cache) unlink(r *record) {
	r.topic.unlink(r)
	r.source.forget(r)
	c.stats.Topics--
	c.stats.Bytes -= int64(r.memory)
}

// settle shows the best record of a topic after any has changed. If written is not
// nil, it has just had a change of the given kind.
func (c *Cache) settle(t *Topic, written *record, kind message.Kind) {
	var best *record
	for r := t.records; r != nil; r = r.next {
		if r.Stale = r.cause(); !r.spent() && (best == nil || r.beats(best)) {
			best = r
		}
	}
	c.show(t, best, written, kind)

	// A departed origin that has lost must not come back, and its delete matters only while it hides something.
	unlinked := 0
	for r := t.records; r != nil; r = r.next {
		if r.orphan() && r != best {
			c.unlink(r)
			unlinked++
		}
	}
	if t.records == best && best != nil && best.next == nil && best.kind == message.Delete && best.orphan() {
		c.unlink(best)
		unlinked++
	}
	if t.Vacant() {
		c.listener.Vacated(t)
	}
	for range unlinked {
		c.Unpin(t)
	}
}

func (c *Cache) show(t *Topic, best, written *record, kind message.Kind) {
	stale := message.Live
	if best != nil && best.kind == message.Delete {
		best = nil
	} else if best != nil {
		stale = best.Stale
	}
	change := &c.change
	change.Topic, change.Event, change.WasStale, change.HadValue = t, nil, t.stale, t.shown != nil
	switch {
	case best != t.shown && best == nil:
		change.Kind = message.Delete
	case best != t.shown:
		change.Kind = message.Image
	case best != nil && best == written:
		change.Kind = kind
	case stale != t.stale:
		change.Kind = StatusOnly
	default:
		return
	}
	if stale != message.Live {
		c.stats.StaleTopics++
	}
	if t.stale != message.Live {
		c.stats.StaleTopics--
	}
	t.shown, t.stale = best, stale
	c.listener.Changed(change)
}
