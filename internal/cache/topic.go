package cache

import (
	"unsafe"

	"github.com/spillway/spillway/internal/table"
	"github.com/spillway/spillway/message"
)

// TopicOverhead is the heap that a topic takes beside its record: itself, its name,
// and its entries in the maps and indexes of the cache and of its listener.
const TopicOverhead = 352

// Topic is one name in the cache.
type Topic struct {
	Name string
	// Index is unique among the topics in the cache and stays small, so
	// that a listener can keep its own part of each topic in a slice.
	Index uint32

	pins      int32
	stale     message.Cause // as last told to the listener
	buried    bool          // in transit: the listener was last told of a delete that a publisher wrote
	announces bool          // it lies under message.Sources
	// Thousands of clients may write one topic, so nothing walks these for each message.
	first   *record                    // one origin's, or nil
	others  map[message.Origin]*record // those of any others
	records *record                    // a list of those that are state
	best    *record                    // of those
	shown   *record                    // the same, or nil if there is no value
}

// State returns the topic's current value, or nil if it has none.
func (t *Topic) State() *State {
	if t.shown == nil {
		return nil
	}
	return &t.shown.State
}

// Deletion returns the identity of the newest delete of a topic that has no value, or that of its best source.
// It is zero if no publisher wrote one, as when stale state expires.
func (t *Topic) Deletion() State {
	var newest State
	for r := t.records; r != nil; r = r.next {
		if ranked := r == t.best && r.rank != 0; r.kind == message.Delete && (ranked || r.Time >= newest.Time) {
			if newest = (State{Origin: r.Origin, Seq: r.Seq, Time: r.Time, Extensions: r.Extensions}); ranked {
				break
			}
		}
	}
	return newest
}

// Buried reports whether a cache in transit holds a delete in place of a value.
func (t *Topic) Buried() bool { return t.buried }

// Vacant reports whether no origin holds the topic.
func (t *Topic) Vacant() bool { return t.first == nil && t.others == nil }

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
	released bool // a delete that its publisher no longer repeats, or events that are parting
	State
	next, previous *record
	place          int32  // in source.records
	memory         int32  // as last counted
	priority       uint16 // of state: 0 without a source name, or else one more than its publisher's
	rank           uint16 // the same while that is healthy, and otherwise 0
	base           uint64 // of events: the number before the first of their run
}

func (r *record) cause() message.Cause {
	switch {
	case r.released:
		return message.Live
	case r.source.absent != message.Live && (!r.lasting || r.source.far != nil): // it may have changed out of sight
		return r.source.absent
	case r.broken != message.Live:
		return r.broken
	}
	return r.declared
}

// orphan reports whether nobody will speak of r again.
func (r *record) orphan() bool { return r.released || r.source.gone }

// beats is a total order, so that the winner among the winners of each site is the winner among all.
func (r *record) beats(other *record) bool {
	if live := r.Stale == message.Live; live != (other.Stale == message.Live) {
		return live
	}
	if r.rank|other.rank != 0 {
		return outranks(r.rank, r.Origin, other.rank, other.Origin)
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
	if t.first != nil && t.first.Origin == origin {
		return t.first
	}
	return t.others[origin]
}

func (t *Topic) link(r *record) {
	switch {
	case t.first == nil:
		t.first = r
	case t.others == nil:
		t.others = map[message.Origin]*record{r.Origin: r}
	default:
		t.others[r.Origin] = r
	}
	if r.kind != message.Event {
		if r.next, t.records = t.records, r; r.next != nil {
			r.next.previous = r
		}
	}
}

func (t *Topic) unlink(r *record) {
	if t.first == r {
		t.first = nil
	} else if delete(t.others, r.Origin); len(t.others) == 0 {
		t.others = nil
	}
	if r.next != nil {
		r.next.previous = r.previous
	}
	if r.previous != nil {
		r.previous.next = r.next
	} else if t.records == r {
		t.records = r.next
	}
	if t.best == r {
		t.best = nil
	}
}

// Pin returns the named topic, making it if need be, and keeps it until [Cache.Unpin].
func (c *Cache) Pin(name string) *Topic {
	t := c.topics[name]
	if t == nil {
		t = &Topic{Name: name, Index: uint32(len(c.topics)), announces: isAnnouncement(name)}
		if last := len(c.freeIndex) - 1; last >= 0 {
			t.Index, c.freeIndex = c.freeIndex[last], c.freeIndex[:last]
		}
		c.topics[name] = t
	}
	return t.Pin()
}

// Pin is [Cache.Pin] for a topic that is in hand.
func (t *Topic) Pin() *Topic {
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
	if first && !c.hides(t) {
		c.listener.Added(t)
	}
	return r
}

func (c *Cache) recount(r *record) {
	memory := int32(TopicOverhead + int(unsafe.Sizeof(*r)) + len(r.topic.Name) + len(r.Extensions) + r.Memory())
	c.stats.Bytes += int64(memory - r.memory)
	r.memory = memory
}
