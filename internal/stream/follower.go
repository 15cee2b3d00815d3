package stream

import (
	"sync/atomic"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/message"
)

// Follower is a subscription as a [Mirror] keeps it. It outlives connections.
type Follower struct {
	Patterns  []string
	EveryTick bool
	Handler   message.Handler
	// These may be set from any goroutine. No delivery starts once it is stopped.
	Stopped   atomic.Bool
	Selective atomic.Bool // it has asked for some fields only

	// Place is where it could resume. Its epoch is 0 until the first snapshot has ended.
	Place fanout.Checkpoint
	// Heard is the token of the probe whose answer last set that.
	Heard uint64
	// Marked says that its snapshot has ended on the connection that it was last followed on.
	Marked bool

	incomplete bool // that snapshot was, and still is
	awaiting   bool // some channel may have an awaited sequence
	channels   []*channel
	adrift     map[string]*channel // those whose value is from an earlier connection
	past       past
}

func (f *Follower) handle(d *message.Delivery) {
	if !f.Stopped.Load() {
		f.Handler(d)
	}
}

// WarnOfGap tells a follower that has no connection that it may be missing events.
func (f *Follower) WarnOfGap() {
	if f.Place.Epoch != 0 {
		f.handle(&message.Delivery{Notice: message.NoticeGap, Cause: message.Disconnected})
	}
}

// position is a place in one origin's messages on a topic.
type position struct {
	origin message.Origin
	seq    uint64
}

// isNew reports whether an event has not come before, as it may after a reconnection.
func (f *Follower) isNew(c *channel, event position) bool {
	if event.origin != c.event.origin || c.event.seq == 0 {
		f.past.put(c)
		c.event = position{event.origin, f.past.get(c.topic, event.origin)}
	}
	fresh := event.seq > c.event.seq
	c.event.seq = max(c.event.seq, event.seq)
	return fresh
}

// past holds the last event of each topic and origin that no channel has.
// It forgets the older half when full, which is far more than a server replays.
type past struct{ young, old map[strand]uint64 }

type strand struct {
	topic  string
	origin message.Origin
}

const halfPast = 1 << 16

func (p *past) get(topic string, origin message.Origin) uint64 {
	return max(p.young[strand{topic, origin}], p.old[strand{topic, origin}])
}

func (p *past) put(c *channel) {
	if c.event.seq == 0 || message.IsReserved(c.topic) {
		return
	}
	if p.young == nil || len(p.young) >= halfPast+len(c.follower.channels) {
		p.young, p.old = map[strand]uint64{}, p.young
	}
	p.young[strand{c.topic, c.event.origin}] = c.event.seq
}
