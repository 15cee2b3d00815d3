package fanout

import "slices"

const (
	// writeSize ends one write. Larger ones gain little, and a socket that refuses one leaves it all in memory.
	writeSize = 128 << 10
	// backlogShare is how much of its backlog a visit writes, so that a large snapshot delays nobody.
	backlogShare = 256 << 10
	// fetchAhead is how many frames are asked of memory together.
	fetchAhead = 32
	// flushSize ends a flush, which then has taken about as long as 32 small writes.
	flushSize = 1 << 20
)

// writer builds one client's bytes in the engine's buffer.
type writer struct {
	*Client
	buffer  []byte
	room    int // the length of buffer at which it must be written
	written int
}

func (w *writer) flush() {
	if len(w.buffer) > 0 {
		w.conn.Write(w.buffer)
		w.written += len(w.buffer)
		w.buffer = w.buffer[:0]
	}
}

// hasRoom reports whether another frame may be started.
func (w *writer) hasRoom() bool { return len(w.buffer) < w.room || w.makeRoom() }

func (w *writer) makeRoom() bool {
	w.flush()
	w.room = min(w.conn.Room(), writeSize)
	return w.room > 0
}

// visitLine visits clients from the front of the line, up to a number of them or of bytes.
func (e *Engine) visitLine(clients, bytes int) {
	for line := &e.lanes.line; line.len() > 0 && clients > 0 && bytes > 0; clients-- {
		if e.elders == 0 {
			e.frames.swap()
			e.elders = line.len()
		}
		e.elders--
		if c := e.clients[e.lanes.next()]; c != nil {
			bytes -= c.visit()
		}
	}
	if e.lanes.used == 0 {
		e.frames.reset()
	}
}

// visit writes a client's backlog and then its lane. The backlog goes first so that
// busy topics cannot starve the ones that wait. It returns the bytes written.
func (c *Client) visit() int {
	e := c.engine
	w := writer{Client: c, buffer: e.buffer}
	if c.replica != nil {
		w.writeReplica()
	} else {
		w.writeLane(!c.Behind() || w.writeBacklog())
	}
	if c.probe.stage == asked {
		w.startProbe()
	}
	if c.probe.stage == passing && c.denials == nil && w.hasRoom() {
		w.writeCheckpoint()
	}
	w.flush()
	if e.buffer = w.buffer; cap(e.buffer) > 4*writeSize {
		e.buffer = nil
	}
	return w.written
}

func (w *writer) writeLane(direct bool) {
	e, frames := w.engine, &w.engine.frames
	var copied uint64
	gated := w.snapshots.len() > 0
	e.lane = e.lanes.take(w.slot, e.lane[:0])
	for run := range slices.Chunk(e.lane, fetchAhead) {
		frames.fetch(run)
		for _, r := range run {
			kind, body := frames.body(r.frame)
			switch direct = direct && w.hasRoom(); {
			case !direct || gated && w.snapshotting(w.channels[r.channel].subscription):
				w.spill(r, new(frames.frame(r.frame)))
			case kind < frameExpiring:
				w.buffer = w.format.AppendDelivery(w.buffer, r.channel, body)
				copied++
			case kind == frameAnnounce:
				w.open(r.channel)
			default:
				f := frames.frame(r.frame)
				w.count(&f)
				w.deliver(r.channel, &f, body)
			}
		}
	}
	w.account.Matched += copied
	w.account.Delivered += copied
}

// count enters a frame in the account as pending, if it holds a message.
func (c *Client) count(f *frame) {
	if f.kind != frameLost {
		c.account.Matched++
		c.account.Pending++
	}
}

// deliver writes a frame that has been counted.
func (w *writer) deliver(number uint32, f *frame, body []byte) {
	switch {
	case f.kind == frameLost:
		w.account.LostUpstream += f.number
	case f.kind == frameExpiring && w.engine.now.UnixMicro() > int64(f.number):
		w.account.settle(&w.account.Withheld, 1)
		return
	default:
		w.account.settle(&w.account.Delivered, 1)
	}
	w.send(number, body)
}

func (w *writer) send(number uint32, body []byte) {
	w.open(number)
	w.buffer = w.format.AppendDelivery(w.buffer, number, body)
}

func (w *writer) open(number uint32) {
	if watcher, t := w.watcher(number); watcher.flags&opened == 0 {
		watcher.flags = watcher.flags&^unannounced | opened
		w.buffer = w.format.AppendOpen(w.buffer, number, w.channels[number].subscription, t.Name)
		w.noteGiven(watcher, t)
	}
}

// spill moves a reference that cannot be written into the backlog.
func (w *writer) spill(r reference, f *frame) {
	watcher, _ := w.watcher(r.channel)
	switch {
	case f.kind == frameAnnounce:
		if watcher.flags&opened == 0 {
			watcher.flags |= unannounced
		}
	case f.kind == frameState && watcher.flags&(everyTick|dirty) != everyTick:
		w.conflate(watcher, f.since, f.marks)
	default:
		w.enqueue(r.channel, w.engine.keep(r.frame, f))
	}
}
