package fanout

import (
	"math"

	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/message"
)

// intake is the engine as the listener of its cache.
type intake Engine

// Added gives a new topic to each wildcard that matches it.
func (in *intake) Added(cached *cache.Topic) {
	e := (*Engine)(in)
	e.held.Put(cached.Name, cached)
	e.stamp++
	watchers := e.topicOf(cached).watchers
	for i := range watchers {
		if w := &watchers[i]; w.flags&planned != 0 {
			w.flags &^= closing
			c := e.clients[w.client]
			c.plans[c.channels[w.channel].subscription].stamp = e.stamp
		}
	}
	e.wildcards.Matching(cached.Name, func(plans map[*plan]struct{}) {
		for p := range plans {
			if p.stamp == e.stamp {
				continue
			}
			p.stamp = e.stamp
			if err := p.client.roomForChannel(); err != nil {
				e.endings = append(e.endings, ending{p, err})
			} else {
				p.client.watch(p.id, cached, p.flags)
			}
		}
	})
}

// Vacated starts to close the channels that wildcards opened.
func (in *intake) Vacated(cached *cache.Topic) {
	e := (*Engine)(in)
	e.held.Delete(cached.Name)
	t := e.topicOf(cached)
	for i := range t.watchers {
		e.clients[t.watchers[i].client].reviewIfVacant(&t.watchers[i], t)
	}
}

// Changed notes an event or a change of state for each watcher.
func (in *intake) Changed(change *cache.Change) {
	e := (*Engine)(in)
	watchers := e.topicOf(change.Topic).watchers
	if len(watchers) == 0 {
		return
	}
	f := frame{kind: frameEvent}
	if change.Kind != message.Event {
		f = stateFrame(change)
	} else if len(change.Event.Extensions) > 0 {
		if expiry, ok := message.Extensions(change.Event.Extensions).Expiry(); ok {
			f.kind, f.number = frameExpiring, uint64(expiry.UnixMicro())
		}
	}
	e.spread(watchers, &f, change)
}

func stateFrame(change *cache.Change) frame {
	f := frame{kind: frameState, marks: needsImage}
	state := change.Topic.State()
	switch change.Kind {
	case message.Update:
		f.since, f.marks = state.Version-1, 0
	case cache.StatusOnly:
		f.since, f.marks = state.Version, 0
	}
	if state != nil && state.Stale != change.WasStale {
		f.marks |= urgent
	}
	return f
}

// Lost puts the count in each lane, where the events would have been.
func (in *intake) Lost(cached *cache.Topic, count uint64) {
	e := (*Engine)(in)
	e.spread(e.topicOf(cached).watchers, &frame{kind: frameLost, number: count}, nil)
}

// Gap keeps the notice for the next flush. A full cache refuses message after
// message, so those notices are gathered for longer.
func (in *intake) Gap(patterns []string, cause message.Cause) {
	if cause == message.OverLimit {
		in.refused.add(cause, patterns)
	} else {
		in.gaps.add(cause, patterns)
	}
}

// Synced lets the waiting snapshots start.
func (in *intake) Synced() { in.synced = true }

// spread is the loop that runs once for each delivery.
func (e *Engine) spread(watchers []watcher, f *frame, change *cache.Change) {
	lanes := &e.lanes
	unusual := unannounced
	if f.kind == frameState {
		unusual |= conflating
	}
	clear(e.current)
	for i := range watchers {
		w := &watchers[i]
		if w.flags&unusual != 0 {
			if w.flags&unusual&conflating != 0 {
				e.clients[w.client].conflate(w, f.since, f.marks)
				continue
			}
			w.flags &^= unannounced
			lanes.note(w.client, reference{announcement, w.channel})
		}
		at := e.current[w.format]
		if at == 0 {
			at = e.frames.end(f, appendBody(e.frames.begin(), e.formats[w.format], f, change))
			e.current[w.format] = at
		}
		lanes.note(w.client, reference{at, w.channel})
	}
	if e.frames.full() || lanes.full() {
		e.visitLine(lanes.line.len(), math.MaxInt)
		e.boundQueues()
	}
}

func appendBody(dst []byte, format Format, f *frame, change *cache.Change) []byte {
	if f.kind == frameLost {
		return format.AppendLost(dst, f.number, message.BusLoss)
	}
	switch change.Kind {
	case message.Event:
		return format.AppendEvent(dst, change.Event)
	case message.Update:
		return format.AppendUpdate(dst, change.Topic.State(), change.Touched, f.since)
	case cache.StatusOnly:
		return format.AppendUpdate(dst, change.Topic.State(), nil, f.since)
	default:
		return appendWhole(dst, format, change.Topic)
	}
}

// appendWhole appends a topic's image, or its delete if it has no value.
func appendWhole(dst []byte, format Format, t *cache.Topic) []byte {
	if state := t.State(); state != nil {
		return format.AppendImage(dst, state)
	}
	return format.AppendDelete(dst, new(t.Deletion()))
}
