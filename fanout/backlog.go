package fanout

import (
	"maps"
	"slices"

	"github.com/spillway/spillway/internal/table"
)

// backlog is all that a client is owed from earlier visits. Apart from the queue,
// which is bounded, it has at most one entry for each channel or subscription.
type backlog struct {
	due       fifo[uint32]   // channels with state, a count of loss or a close to write
	queue     fifo[entry]    // events and every-tick state
	snapshots fifo[snapshot] // subscriptions that have not had their mark, in order of id
	gaps      gaps
	losses    map[uint32]loss   // by subscription: from channels that have gone
	denials   map[denial]uint32 // with the channel that each frees
	probe     probe
	passed    struct{ due, queued uint64 } // entries that have left those lists

	denialOrder fifo[denial]
	denialsKept int               // at their last pruning
	tallies     map[uint32]*tally // by channel, for those with anything queued or lost
	queuedBytes int64
	walking     uint32   // the subscription whose snapshot is being written
	toWalk      []uint32 // its channels that are left
	whole       bool     // the cache was complete when that walk began
	incomplete  bool     // a snapshot was, and the client has not been told otherwise since
	completing  bool     // that notice is in the due list
}

// Behind reports whether the client has a backlog.
func (c *Client) Behind() bool {
	return c.due.len()+c.queue.len()+c.snapshots.len() > 0 || c.gaps != nil || c.losses != nil || c.denials != nil ||
		c.replica != nil && c.replica.behind()
}

// conflate notes a change of state that will be read from the cache.
func (c *Client) conflate(w *watcher, since table.Version, marks flags) {
	c.account.Matched++
	w.flags &^= unchanged
	switch {
	case w.flags&dirty == 0:
		w.since = since
		c.account.Pending++
	case w.flags&overflowed != 0:
		c.tally(w.channel).overflow++
		c.account.Pending++
	default:
		c.account.Merged++
		if w.flags&marks == marks {
			return
		}
	}
	if w.flags |= dirty | marks; w.flags&(resting|urgent) != resting {
		c.list(w)
	}
}

// list puts a channel in the due list, unless it must wait for its subscription's mark.
func (c *Client) list(w *watcher) {
	if ch := &c.channels[w.channel]; !ch.listed && !c.snapshotting(ch.subscription) && w.flags&inSnapshot == 0 {
		ch.listed = true
		if c.due.push(w.channel); c.due.len() == 1 {
			c.schedule()
		}
	}
}

// writeBacklog reports whether the lane may follow. The kinds of work take turns.
func (w *writer) writeBacklog() bool {
	for w.Behind() {
		if w.written >= backlogShare {
			w.schedule()
			return false
		}
		if !w.hasRoom() {
			return false
		}
		if w.denials != nil {
			w.writeDenial()
			continue
		}
		w.writeNotice()
		progress := w.writeSnapshot()
		progress = w.hasRoom() && w.writeQueued() || progress
		progress = w.hasRoom() && w.writeDue() || progress
		progress = w.hasRoom() && w.writeCheckpoint() || progress
		if !progress && w.gaps == nil && w.losses == nil {
			return w.queue.len()+w.due.len() == 0 // a snapshot that cannot start holds up only its own
		}
	}
	return true
}

func (w *writer) writeNotice() {
	if w.gaps != nil {
		for _, cause := range slices.Sorted(maps.Keys(w.gaps)) {
			w.buffer = w.format.AppendGap(w.buffer, 0, w.gaps[cause], 0, cause)
		}
		w.gaps = nil
	}
	for id, lost := range w.losses {
		for count, cause := range w.report(&lost) {
			w.buffer = w.format.AppendGap(w.buffer, id, nil, count, cause)
		}
		deleteFrom(&w.losses, id)
		return
	}
}

func (w *writer) writeDue() bool {
	if w.due.len() == 0 {
		return false
	}
	number := w.due.pop()
	w.probe.due--
	w.passed.due++
	if number == completion {
		w.writeCompletion()
		return true
	}
	ch := &w.channels[number]
	if ch.listed = false; ch.subscription == 0 || w.snapshotting(ch.subscription) {
		return true
	}
	w.writeLosses(number)
	watcher, t := w.watcher(number)
	switch {
	case watcher.flags&dirty != 0 && watcher.flags&(resting|urgent) != resting:
		w.writeState(watcher, t)
	case watcher.flags&closing != 0:
		w.buffer = w.format.AppendClose(w.buffer, number)
		w.unwatch(number)
		return true
	}
	w.reviewIfVacant(watcher, t)
	return true
}

// writeState brings a dirty channel up to date with one frame.
func (w *writer) writeState(watcher *watcher, t *topic) {
	e, was, state := w.engine, watcher.flags, t.State()
	v := &e.views.all[watcher.view]
	watcher.flags &^= dirty | needsImage | unchanged | overflowed | urgent
	switch {
	case state == nil && was&opened == 0 && !t.Buried(): // it came and went unseen
		w.account.settle(&w.account.Merged, 1)
		return
	case was&unchanged != 0:
		e.body = w.format.AppendSame(e.body[:0], state)
	case was&needsImage != 0:
		e.body = e.views.appendWhole(e.body[:0], v, t.Topic)
	default:
		e.body = e.views.appendMerged(e.body[:0], v, state, watcher.since)
	}
	w.send(watcher.channel, e.body)
	w.account.settle(&w.account.Delivered, 1)
	if was&(rated|resting) == rated {
		w.rest(watcher)
	}
}
