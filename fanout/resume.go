package fanout

import (
	"cmp"
	"slices"
	"time"

	"github.com/spillway/spillway/message"
)

// Checkpoint is how much of one server's input a client has had.
type Checkpoint struct {
	Epoch  uint64 // names the server's start and the client's rules; 0 if nothing is claimed
	State  uint64 // the client holds each value that has not changed after this position
	Events uint64 // it has had each event up to this one, or word of its loss
}

// Resume says where a subscription was when its connection ended.
type Resume struct {
	Checkpoint
	// LookBack is for a server that does not know the checkpoint: older events have been had.
	LookBack time.Duration
	// Moved says that the last server vouched for that. One that fails may have missed some before.
	Moved bool
}

func (c *Client) epoch() uint64 {
	epoch := c.engine.config.Epoch
	if rules := c.entitlement.Rules; rules != nil {
		epoch ^= rules.digest
	}
	return epoch | 1
}

// replay queues the events that a subscription has missed, and a notice if those may not be all.
// It returns the position before the first, and the work done.
func (c *Client) replay(p *plan, from *Resume) (position uint64, work int) {
	e := c.engine
	horizon := e.horizon(p.patterns)
	start, whole := moment{position: from.Events}, from.Events >= horizon.position
	if from.Epoch != c.epoch() {
		start = moment{time: e.moment().time - int64(from.LookBack)}
		whole = from.Moved && start.time > horizon.time
	}
	if !whole {
		setIn(&c.losses, p.id, loss{cut: true})
	} else if e.config.Bus {
		e.noteResumed(p.patterns)
	}

	type found struct {
		at      place
		channel uint32
	}
	var missed []found
	position = e.position
	for number := range c.channelsOf(p.id) {
		w, t := c.watcher(number)
		for at, entry := range e.history.back(t.newest) {
			if entry.position <= start.position || entry.time < start.time {
				break
			}
			missed, position = append(missed, found{at, number}), min(position, entry.position-1)
			c.meter(w, t, 1)
		}
		c.reviewIfVacant(w, t)
	}
	slices.SortFunc(missed, func(a, b found) int { return cmp.Compare(a.at, b.at) })
	for _, m := range missed {
		c.enqueue(m.channel, e.recall(e.history.at(m.at), &e.views.all[p.view]))
	}
	e.boundQueues()
	return position, len(missed)
}

func (e *Engine) recall(entry past, v *view) *kept {
	if entry.envelope == nil {
		// It has no count, since the client may have had that already and could not tell.
		return &kept{frame: frame{kind: frameLost, cause: entry.cause}, body: v.format.AppendLost(nil, 0, entry.cause)}
	}
	var event message.Envelope
	_ = event.DecodeHead(entry.envelope) // the cache has checked it
	if entry.ended {
		return e.keepPosition(v, &event, true)
	}
	e.body = e.views.appendEvent(e.body[:0], v, &event)
	return &kept{frame: e.eventFrame(&event), body: slices.Clone(e.body)}
}

// horizon returns the moment after which the history has every event under the patterns.
func (e *Engine) horizon(patterns []string) moment {
	horizon := e.history.horizon
	horizon.raise(e.lastGap)
	if !e.cache.Complete() {
		horizon.raise(e.never())
	}
	for _, pattern := range patterns {
		horizon.raise(e.suppliedSince(pattern))
	}
	return horizon
}

// never is later than anything that a client can have had.
func (e *Engine) never() moment { return moment{e.position + 1, e.moment().time} }
