package fanout

import (
	"time"

	"github.com/spillway/spillway/internal/cache"
)

// A snapshot is the subscription's dirty channels, written from the cache as the
// connection drains. A client's snapshots are written one at a time, in order of id.
// Until a subscription's mark, its later changes and its events wait.

type snapshot struct {
	id       uint32
	position uint64 // the subscription gets every event after this
	asked    int64  // the engine's time
	early    bool   // the supplier had not answered then
}

const (
	// How long snapshots wait for a source that is being refreshed.
	refreshPatience = 2 * time.Second
	// How long one waits for other sites while it holds up the events of earlier subscriptions.
	inTheWayPatience = 500 * time.Millisecond
)

func (c *Client) snapshotting(id uint32) bool {
	return c.snapshots.len() > 0 && id >= c.snapshots.front().id
}

func (c *Client) queueSnapshot(id uint32, early bool) {
	// A stalled client may subscribe and unsubscribe for ever.
	if c.snapshots.len() > 2*len(c.subscriptions) {
		for range c.snapshots.len() {
			waiting := c.snapshots.pop()
			if _, known := c.subscriptions[waiting.id]; known {
				c.snapshots.push(waiting)
			}
		}
	}
	now := c.engine.moment()
	c.snapshots.push(snapshot{id, now.position, now.time, early})
	c.schedule()
}

func (e *Engine) gateSnapshots() {
	complete := e.cache.Complete()
	if complete {
		e.incompleteSince = time.Time{}
	} else if e.incompleteSince.IsZero() {
		e.incompleteSince = e.now
	}
	waited := !e.snapshotsStart
	e.snapshotsStart = complete || e.synced && e.now.Sub(e.incompleteSince) >= refreshPatience
	if supply := e.cache.Supply(); waited && e.snapshotsStart || supply != e.afar.supply {
		e.afar.supply = supply
		e.wakeGated()
	}
}

func (e *Engine) wakeGated() {
	for c := range e.gated {
		c.schedule()
	}
	e.gated = nil
}

func (c *Client) mayStart(s *snapshot) bool {
	e := c.engine
	// Its events stand in the queue that the subscriptions before it need.
	inTheWay := e.synced && c.queue.len() > 0 && len(c.subscriptions) > c.snapshots.len()
	waited := time.Duration(e.moment().time - s.asked)
	answered := e.config.Supplier == nil || waited >= cache.SupplyPatience || e.config.Bus && inTheWay && waited >= inTheWayPatience
	if !answered {
		answered, _ = e.supplyOf(c.patternsOf(s.id))
	}
	if !answered || !e.snapshotsStart && !inTheWay {
		setIn(&e.gated, c, struct{}{})
		return false
	}
	return true
}

// lacksNothing reports whether the cache has every topic that a subscription could match.
func (c *Client) lacksNothing(id uint32) bool {
	e := c.engine
	complete := e.config.Supplier == nil
	if !complete {
		_, complete = e.supplyOf(c.patternsOf(id))
	}
	return complete && e.cache.Complete()
}

// writeSnapshot takes one step, and reports whether there was one to take.
func (w *writer) writeSnapshot() bool {
	if w.snapshots.len() == 0 {
		return false
	}
	s := *w.snapshots.front()
	switch _, known := w.subscriptions[s.id]; {
	case !known:
		w.snapshots.pop()
		w.toWalk = nil
	case w.walking != s.id:
		if !w.mayStart(&s) {
			return false
		}
		w.startWalk(s.id)
	case len(w.toWalk) > 0:
		last := len(w.toWalk) - 1
		number := w.toWalk[last]
		if w.toWalk = w.toWalk[:last]; w.channels[number].subscription == s.id {
			w.writeFirstImage(number)
		}
	default:
		w.endSnapshot(s)
	}
	return true
}

// startWalk fixes the topics of a snapshot. Those that appear later come after the mark, so that it has an end.
func (w *writer) startWalk(id uint32) {
	w.walking, w.toWalk, w.whole = id, w.toWalk[:0], w.lacksNothing(id)
	for number := range w.channelsOf(id) {
		w.toWalk = append(w.toWalk, number)
	}
	if w.engine.config.Supplier != nil && !w.engine.config.Bus {
		w.startSupplied(w.snapshots.front())
	}
}

func (w *writer) writeFirstImage(number uint32) {
	watcher, t := w.watcher(number)
	if watcher.flags&dirty != 0 {
		w.writeState(watcher, t)
	}
	if watcher.flags&everyTick != 0 { // its ticks go to the queue from here on, and wait there
		watcher.flags &^= inSnapshot
	}
}

func (w *writer) endSnapshot(s snapshot) {
	complete := w.whole && w.lacksNothing(s.id)
	w.incomplete = w.incomplete || !complete
	w.buffer = w.format.AppendSnapshotEnd(w.buffer, s.id, complete, Checkpoint{Epoch: w.epoch(), Events: s.position})
	if w.snapshots.pop(); w.snapshots.len() == 0 {
		w.toWalk = nil
	}
	for number := range w.channelsOf(s.id) {
		watcher, _ := w.watcher(number)
		if watcher.flags &^= inSnapshot; watcher.flags&(dirty|closing) != 0 || w.tallies[number] != nil {
			w.list(watcher)
		}
	}
}

// completion stands in the due list for the notice that no topic is missing any more,
// behind the topics that were. No channel has the number.
const completion = 0

func (c *Client) announceCompletion() {
	if !c.incomplete || c.completing {
		return
	}
	for id := range c.subscriptions {
		if !c.lacksNothing(id) {
			return
		}
	}
	if c.emptyLane(); c.queue.len() == 0 {
		c.incomplete, c.completing = false, true
		c.due.push(completion)
		c.schedule()
	}
}

func (w *writer) writeCompletion() {
	// A later snapshot was incomplete too, and its topics may be further back in the list.
	if w.completing = false; !w.incomplete {
		w.buffer = w.format.AppendComplete(w.buffer)
	}
}
