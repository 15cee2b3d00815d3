package cache

import (
	"maps"
	"slices"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/message"
)

// A strand is the events of one origin on one topic.

// partingTicks is how long a forwarded strand is held after its end. It is well beyond what
// a resumption looks back by: the lag that counts as live, and the margins of a takeover.
const partingTicks = 15

// Conduit is the listener of a cache in transit.
type Conduit interface {
	// Passed tells of an envelope that changes no value: as a Message, an event that has come
	// before; as a Position, news of where a strand stands; as a Release, its end.
	Passed(t *Topic, as input.Kind, e *message.Envelope)
}

func (c *Cache) owed(from *source, topic string) bool {
	return from.far == nil || c.config.Transit || c.config.Owed(topic, from.far.owed)
}

// followFar comes before an event, or word of one, that has crossed a link or will.
func (c *Cache) followFar(r *record, e *message.Envelope, as input.Kind) {
	news := e.Seq > r.Seq
	if as == input.Message && !news {
		c.pass(r, as, e)
		return
	}
	if e.Base >= r.Seq {
		r.base = e.Base
	}
	if r.released && (news || as == input.Position) {
		if r.released, news = false, true; !c.owed(r.source, r.topic.Name) {
			r.beginAt(e, as)
		}
	}
	if as == input.Position && news {
		c.pass(r, as, e)
	}
}

func (c *Cache) pass(r *record, as input.Kind, e *message.Envelope) {
	if c.config.Transit {
		c.listener.(Conduit).Passed(r.topic, as, e)
	}
}

// release lets go of a record that its source no longer holds. A forwarded strand stays for a while, in case its last events come again.
func (c *Cache) release(r *record) {
	if r.kind != message.Event {
		c.drop(r)
		return
	}
	if c.config.Transit && !r.released {
		c.pass(r, input.Release, new(r.position()))
	}
	if f := r.source.far; f == nil {
		c.drop(r)
	} else if !r.released {
		f.part(r)
	}
}

// part keeps the age at which a strand ended as its time, for which it has no other use.
func (f *far) part(r *record) { r.released, r.Time, f.parting = true, f.age, append(f.parting, r) }

func (c *Cache) agePartings(s *source) {
	f := s.far
	f.age++
	f.parting = slices.DeleteFunc(f.parting, func(r *record) bool {
		if r.source == s && r.released && f.age-r.Time >= partingTicks {
			c.forgotten.put(r)
			c.drop(r)
		}
		return r.source != s || !r.released
	})
	if len(f.parting) == 0 {
		f.parting = nil
	}
}

func (r *record) position() message.Envelope {
	return message.Envelope{Kind: message.Event, Topic: []byte(r.topic.Name), Origin: r.Origin, Seq: r.Seq, Base: r.base}
}

// all yields the records of every origin.
func (t *Topic) all(yield func(*record) bool) {
	if t.first != nil && !yield(t.first) || t.others == nil {
		return
	}
	for _, origin := range slices.Sorted(maps.Keys(t.others)) {
		if !yield(t.others[origin]) {
			return
		}
	}
}

// Strands yields the envelope, without a body, of the last event of each origin in a cache in transit, and whether that was its last for good.
func (t *Topic) Strands(yield func(last message.Envelope, ended bool) bool) {
	for r := range t.all {
		if r.kind == message.Event && !yield(r.position(), r.released) {
			return
		}
	}
}

// Holdings visits the identity of each value that is known to be right, and of the last event of each strand.
func (c *Cache) Holdings(visit func(topic string, origin message.Origin, seq uint64, event bool)) {
	for _, s := range c.sources {
		for _, r := range s.records {
			if r.kind == message.Event || r.kind == message.Image && r.broken == message.Live {
				visit(r.topic.Name, r.Origin, r.Seq, r.kind == message.Event)
			}
		}
	}
}
