package fanout

import "time"

// A snapshot is the subscription's dirty channels, written from the cache as the
// connection drains. A client's snapshots are written one at a time, in order of id.
// Until a subscription's mark, its later changes and its events wait.

// snapshotPatience is how long snapshots wait for a source that is being refreshed.
const snapshotPatience = 2 * time.Second

func (e *Engine) gateSnapshots() {
	complete := e.cache.Complete()
	if complete {
		e.incompleteSince = time.Time{}
	} else if e.incompleteSince.IsZero() {
		e.incompleteSince = e.now
	}
	waited := !e.snapshotsStart
	e.snapshotsStart = complete || e.synced && e.now.Sub(e.incompleteSince) >= snapshotPatience
	if waited && e.snapshotsStart {
		for c := range e.allClients {
			c.Wake()
		}
	}
}

// announceCompletion tells each client whose snapshot was incomplete that no topic is
// missing any more. The notice goes through the due list, behind the topics that were.
func (e *Engine) announceCompletion() {
	if !e.cache.Complete() {
		return
	}
	for c := range e.allClients {
		if !c.incomplete || c.completing {
			continue
		}
		if c.emptyLane(); c.queue.len() == 0 {
			c.incomplete, c.completing = false, true
			c.due.push(completion)
			c.schedule()
		}
	}
}

// completion stands in the due list for that notice. No channel has the number.
const completion = 0

func (w *writer) writeCompletion() {
	// A later snapshot was incomplete too, and its topics may be further back in the list.
	if w.completing = false; !w.incomplete {
		w.buffer = w.format.AppendComplete(w.buffer)
	}
}

func (c *Client) snapshotting(id uint32) bool {
	return c.snapshots.len() > 0 && id >= c.snapshots.front()
}

func (c *Client) queueSnapshot(id uint32) {
	// A stalled client may subscribe and unsubscribe for ever.
	if c.snapshots.len() > 2*len(c.subscriptions) {
		for range c.snapshots.len() {
			waiting := c.snapshots.pop()
			if _, known := c.subscriptions[waiting]; known {
				c.snapshots.push(waiting)
			}
		}
	}
	c.snapshots.push(id)
	c.schedule()
}

// writeSnapshot takes one step, and reports whether there was one to take.
func (w *writer) writeSnapshot() bool {
	if w.snapshots.len() == 0 {
		return false
	}
	id := w.snapshots.front()
	if w.walking != id && !w.engine.snapshotsStart {
		return false
	}
	first, known := w.subscriptions[id]
	if !known {
		w.snapshots.pop()
		w.toWalk = nil
		return true
	}
	if w.walking != id {
		// Topics that appear from now on come after the mark, so the walk has an end.
		w.walking, w.toWalk, w.whole = id, w.toWalk[:0], w.engine.cache.Complete()
		for number := first; number != 0; number = w.channels[number].next {
			w.toWalk = append(w.toWalk, number)
		}
	}
	if last := len(w.toWalk) - 1; last >= 0 {
		number := w.toWalk[last]
		if w.toWalk = w.toWalk[:last]; w.channels[number].subscription == id {
			w.writeFirstImage(number)
		}
	} else {
		w.endSnapshot(id, first)
	}
	return true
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

func (w *writer) endSnapshot(id, first uint32) {
	complete := w.whole && w.engine.cache.Complete()
	w.incomplete = w.incomplete || !complete
	w.buffer = w.format.AppendSnapshotEnd(w.buffer, id, complete)
	if w.snapshots.pop(); w.snapshots.len() == 0 {
		w.toWalk = nil
	}
	for number := first; number != 0; number = w.channels[number].next {
		watcher, _ := w.watcher(number)
		if watcher.flags &^= inSnapshot; watcher.flags&(dirty|closing) != 0 || w.tallies[number] != nil {
			w.list(watcher)
		}
	}
}
