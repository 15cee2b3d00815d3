package stream

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/spillway/spillway/message"
)

// Follower is a subscription as a [Mirror] keeps it. It outlives connections.
type Follower struct {
	Patterns []string
	Handler  message.Handler
	// Stopped may be set from any goroutine; no delivery starts after that.
	Stopped atomic.Bool

	channels []*channel
	marked   bool // its snapshot on this connection has ended

	// The next server may be behind the last, so what was handed over is remembered by topic.
	adrift map[string]position // values that came over an earlier connection and have not come again
	events map[string]recent   // of the topics that have not been opened again
}

// position is a place in one origin's messages on a topic.
type position struct {
	origin message.Origin
	seq    uint64
}

// recent holds the last event of each origin that has lately written to a topic.
type recent struct {
	newest position
	others []position // newest first
}

// maxRecent bounds the memory of a topic whose publishers come and go.
const maxRecent = 16

// advance reports whether an event is new, and remembers it.
func (r *recent) advance(p position) bool {
	if p.origin != r.newest.origin {
		r.turnTo(p.origin)
	}
	fresh := p.seq > r.newest.seq
	r.newest.seq = max(r.newest.seq, p.seq)
	return fresh
}

func (r *recent) turnTo(origin message.Origin) {
	next := position{origin: origin}
	if at := slices.IndexFunc(r.others, func(p position) bool { return p.origin == origin }); at >= 0 {
		next = r.others[at]
		r.others = slices.Delete(r.others, at, at+1)
	}
	if r.newest.seq != 0 {
		r.others = slices.Insert(r.others[:min(len(r.others), maxRecent-1)], 0, r.newest)
	}
	r.newest = next
}

func (f *Follower) handle(d *message.Delivery) {
	if !f.Stopped.Load() {
		f.Handler(d)
	}
}

// disconnect keeps the positions of all channels, and says that their values are stale.
func (f *Follower) disconnect(d *message.Delivery) {
	if f.adrift == nil {
		f.adrift = map[string]position{}
	}
	if f.marked || f.events == nil { // those from before a connection that lasted can come no more
		f.events = map[string]recent{}
	}
	for _, c := range f.channels {
		if c.events.newest.seq != 0 {
			f.events[c.topic] = c.events
		}
		if c.hasValue {
			if f.adrift[c.topic] = (position{c.origin, max(c.seq, c.awaited)}); c.awaited == 0 {
				f.handle(d.Status(c.topic, message.Disconnected))
			}
		}
	}
	f.channels, f.marked = nil, false
}

// dropAdrift follows word that no topic is missing: what has not come again was deleted meanwhile.
func (f *Follower) dropAdrift(d *message.Delivery) {
	if f.marked && f.adrift != nil {
		for _, topic := range slices.Sorted(maps.Keys(f.adrift)) {
			*d = message.Delivery{Message: message.Message{Topic: topic, Kind: message.Delete}}
			f.handle(d)
		}
		f.adrift = nil
	}
}
