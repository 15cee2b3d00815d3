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
	e.hold(cached)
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
			if p.stamp == e.stamp || p.ending || !p.client.may(cached.Name) {
				continue
			}
			p.stamp = e.stamp
			if err := p.client.roomForChannel(); err != nil {
				p.ending, e.endings = true, append(e.endings, ending{p, err})
			} else {
				p.client.watch(p, cached, 0)
			}
		}
	})
}

// Vacated starts to close the channels that wildcards opened.
func (in *intake) Vacated(cached *cache.Topic) {
	e := (*Engine)(in)
	t := e.topicOf(cached)
	if e.history.holds(t.newest) {
		if e.config.Cache.Transit { // its history may be long, and have a topic for each event
			e.history.charge(cache.TopicOverhead)
		}
		e.ghosts = append(e.ghosts, ghost{cached.Pin(), t.newest})
	} else {
		e.letGo(cached)
	}
	for i := range t.watchers {
		e.clients[t.watchers[i].client].reviewIfVacant(&t.watchers[i], t)
	}
}

// Changed notes an event or a change of state for each watcher.
func (in *intake) Changed(change *cache.Change) {
	e := (*Engine)(in)
	t := e.topicOf(change.Topic)
	var f frame
	if t.messages++; change.Kind == message.Event {
		envelope := change.Encoded
		if envelope == nil {
			envelope = e.input
		}
		e.remember(t, change.Topic.Name, past{envelope: envelope})
		f = e.eventFrame(change.Event)
	} else {
		if t.changed, f = e.changing, stateFrame(change); change.Merged > 0 && !e.config.Cache.Transit {
			e.loseTicks(t, change.Merged, message.LinkLoss)
		}
	}
	if len(t.watchers) > 0 {
		e.spread(t.watchers, &f, change)
	}
}

func (e *Engine) eventFrame(event *message.Envelope) frame {
	if len(event.Extensions) > 0 && !e.config.Cache.Transit { // the next cache would take a withheld event for a lost one
		if expiry, ok := message.Extensions(event.Extensions).Expiry(); ok {
			return frame{kind: frameExpiring, number: uint64(expiry.UnixMicro())}
		}
	}
	return frame{kind: frameEvent}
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
func (in *intake) Lost(cached *cache.Topic, count uint64, cause message.Cause) {
	(*Engine)(in).lose(cached, count, cause)
}

// loseTicks tells of lost changes of state, which matter only to those who want every one.
func (e *Engine) loseTicks(t *topic, count uint64, cause message.Cause) {
	var watchers []watcher
	for _, w := range t.watchers {
		if w.flags&everyTick != 0 {
			watchers = append(watchers, w)
		}
	}
	e.spread(watchers, &frame{kind: frameLost, number: min(count, maxLost), cause: cause}, nil)
}

func (e *Engine) lose(cached *cache.Topic, count uint64, cause message.Cause) {
	t, f := e.topicOf(cached), frame{kind: frameLost, number: min(count, maxLost), cause: cause}
	e.remember(t, cached.Name, past{cause: cause})
	e.spread(t.watchers, &f, nil)
}

// Gap keeps the notice for the next flush. A full cache refuses message after
// message, so those notices are gathered for longer.
func (in *intake) Gap(patterns []string, cause message.Cause) {
	in.lastGap = (*Engine)(in).moment()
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
	unusual := unannounced | unsupplied | listing
	if f.kind == frameState {
		unusual = unannounced | conflating
	}
	e.stamp++
	var v *view
	current := -1
	for i := range watchers {
		w := &watchers[i]
		if int(w.view) != current {
			if current, v = int(w.view), &e.views.all[w.view]; v.stamp != e.stamp {
				v.stamp, v.at, v.moot = e.stamp, 0, v.ignores(change)
			}
		}
		if v.moot {
			continue
		}
		if w.flags&unusual != 0 {
			if w.flags&unusual&conflating != 0 {
				e.clients[w.client].conflate(w, f.since, f.marks)
				continue
			}
			if skip := w.flags & unusual; skip&unsupplied != 0 || skip&(listing|unannounced) == listing {
				continue
			}
			w.flags &^= unannounced
			lanes.note(w.client, reference{announcement, w.channel})
		}
		if v.at == 0 && !e.encode(v, f, change) {
			e.clients[w.client].shed(w, f)
			continue
		}
		lanes.note(w.client, reference{v.at, w.channel})
	}
	if e.frames.full() || lanes.full() {
		e.visitLine(lanes.line.len(), math.MaxInt)
		e.boundQueues()
	}
}

// encode gives a view its frame of the change in hand, unless other selections have taken all the room.
func (e *Engine) encode(v *view, f *frame, change *cache.Change) bool {
	switch {
	case v.fields != nil && !v.namesOnly && change != nil && change.Opaque(): // there is nothing to select
		whole := &e.views.all[e.views.index[viewKey{format: v.format}]]
		if whole.stamp != e.stamp || whole.at == 0 {
			whole.stamp, whole.moot = e.stamp, false
			e.encode(whole, f, change)
		}
		v.at = whole.at
	case v.verbatim != nil && f.kind != frameLost && (change.Kind == message.Event || change.Kind == message.Update):
		v.at = e.frames.end(f, v.verbatim.AppendEnvelope(e.frames.begin(), e.input))
	case v.fields == nil || !e.frames.overfull():
		v.at = e.frames.end(f, e.views.appendChange(e.frames.begin(), v, f, change))
	}
	return v.at != 0
}
