package fanout

const (
	// writeSize ends one write. Larger ones gain little, and a socket that refuses one leaves it all in memory.
	writeSize = 64 << 10
	// backlogShare is how much of one client's backlog a turn writes, so that a large snapshot delays nobody.
	backlogShare = 1 << 20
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

// write is the second stage of a turn. It leaves all lanes empty.
func (e *Engine) write() {
	if e.gaps != nil {
		for c := range e.allClients {
			if c.patterns > 0 {
				c.gaps.merge(e.gaps)
				c.schedule()
			}
		}
		e.gaps = nil
	}
	turn := &e.turn
	for _, slot := range turn.touched {
		first := turn.lanes[slot].first
		turn.lanes[slot] = lane{}
		e.visit(e.clients[slot], first)
	}
	turn.reset()
	e.boundQueues()
	for i := 0; i < len(e.ready); i++ { //nolint:intrange // a visit may add to the list
		c := e.ready[i]
		if c.conn != nil && !c.yielded {
			e.visit(c, 0)
		}
		if c.ready = c.yielded; c.yielded {
			e.later = append(e.later, c)
		}
	}
	e.ready = emptied(e.ready)
}

// visit writes a client's backlog and then its lane. The backlog goes first so that
// busy topics cannot starve the ones that wait.
func (e *Engine) visit(c *Client, firstBlock uint32) {
	w := writer{Client: c, buffer: e.buffer}
	direct := !c.Behind() || w.writeBacklog()
	if firstBlock != 0 {
		w.writeLane(firstBlock, direct)
	}
	w.flush()
	if e.buffer = w.buffer; cap(e.buffer) > 4*writeSize {
		e.buffer = nil
	}
}

func (w *writer) writeLane(next uint32, direct bool) {
	turn := &w.engine.turn
	var copied uint64
	for next != 0 {
		b := &turn.blocks[next]
		next = b.next
		for _, r := range b.references[:b.count] {
			f := &turn.frames[r.frame]
			switch direct = direct && w.hasRoom(); {
			case !direct:
				w.spill(r, f)
			case f.kind < frameExpiring:
				w.buffer = w.format.AppendDelivery(w.buffer, r.channel, turn.arena[f.start:f.end])
				copied++
			case f.kind == frameAnnounce:
				w.open(r.channel)
			default:
				w.count(f)
				w.deliver(r.channel, f, turn.arena[f.start:f.end])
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
		w.enqueue(r, f)
	}
}
