package fanout

import (
	"iter"
	"slices"
	"unsafe"

	"github.com/spillway/spillway/message"
)

// kept is a frame that has outlived its generation. The queues that hold it share one copy.
type kept struct {
	frame
	body    []byte
	holders int
}

// size is the heap that the frame takes, with the allocator's rounding.
func (k *kept) size() int64 { return int64(cap(k.body)) + int64(unsafe.Sizeof(*k)) }

type entry struct {
	kept  *kept
	tally *tally
}

// entrySize allows for a ring that has just doubled.
const entrySize = 2 * int64(unsafe.Sizeof(entry{}))

// loss counts the messages that a client has yet to be told it missed.
type loss struct {
	overflow, upstream uint64
	cause              message.Cause // of the last loss upstream
	cut                bool          // a break in the connection has cost an unknown number
}

// tally is one channel's share of the queue.
type tally struct {
	loss
	number   uint32 // 0 once the channel has been freed; its entries are then void
	queued   int    // entries that are not void
	messages int    // those of them that are not notices
	ticks    int    // those of them that are state
	void     int    // entries of state that an overflow has made useless; they come first
}

func (c *Client) tally(number uint32) *tally {
	t := c.tallies[number]
	if t == nil {
		t = &tally{number: number}
		setIn(&c.tallies, number, t)
	}
	return t
}

func (t *tally) count(kind frameKind, change int) {
	t.queued += change
	if kind != frameLost {
		t.messages += change
	}
	if kind == frameState {
		t.ticks += change
	}
}

func (e *Engine) keep(at address, f *frame) *kept {
	generation := e.frames.of(at)
	k := generation.kept[at]
	if k == nil {
		_, body := e.frames.body(at)
		k = &kept{frame: *f, body: slices.Clone(body)}
		setIn(&generation.kept, at, k)
	}
	return k
}

func (c *Client) enqueue(number uint32, k *kept) {
	e := c.engine
	if k.holders++; k.holders == 1 {
		e.queued += k.size()
	}
	c.charge(entrySize)
	c.queuedBytes += k.size()
	t := c.tally(number)
	t.count(k.kind, +1)
	c.count(&k.frame)
	if c.queue.push(entry{k, t}); c.queue.len() == 1 {
		c.schedule()
	}
	// A message larger than the limit still passes on its own.
	for c.queuedBytes > e.config.QueuedPerClient && c.queue.len() > 1 {
		c.dropOldest()
	}
}

// charge counts heap that is the queue's alone.
func (c *Client) charge(bytes int64) {
	c.engine.queued += bytes
	c.queuedBytes += bytes
}

func (c *Client) popQueue() entry {
	c.probe.queued--
	c.passed.queued++
	return c.queue.pop()
}

// dequeue takes the oldest entry, and reports whether it still stands for anything.
func (c *Client) dequeue() (_ entry, valid bool) {
	if c.queue.front().kept == nil {
		return c.replica.takeRecalled()
	}
	e, oldest := c.engine, c.popQueue()
	k, t := oldest.kept, oldest.tally
	if k.holders--; k.holders == 0 {
		e.queued -= k.size()
	}
	c.charge(-entrySize)
	c.queuedBytes -= k.size()
	if t.void > 0 && k.kind == frameState {
		t.void--
		c.forgetIfIdle(t)
		return oldest, false
	}
	t.count(k.kind, -1)
	return oldest, t.number != 0
}

func (c *Client) dropOldest() {
	oldest, valid := c.dequeue()
	if !valid {
		return
	}
	t := oldest.tally
	w, topic := c.watcher(t.number)
	switch kind := oldest.kept.kind; {
	case kind != frameState && c.replica != nil:
		c.replica.leaveTrace(oldest, topic.Name)
	case kind == frameLost:
		t.addLoss(&oldest.kept.frame)
	case kind == frameState:
		// The later ticks apply to the one dropped. The newest stays pending, to go as an image.
		c.voidTicks(w)
		c.probe.State = 0
		w.flags |= dirty | needsImage | overflowed
	default:
		t.overflow++
	}
	// Otherwise the notice goes with the channel's next entry, so that notices cannot crowd out events.
	if t.queued == 0 || w.flags&dirty != 0 {
		c.list(w)
		c.reviewIfVacant(w, topic)
	}
}

// reimage has a channel's state sent whole, in place of any ticks that are queued. Its lane must be empty.
func (c *Client) reimage(w *watcher) {
	c.voidTicks(w)
	c.conflate(w, 0, needsImage|urgent)
	if w.flags&(everyTick|inSnapshot) == everyTick {
		w.flags |= overflowed
	}
}

// shed deals with a change for which there is no room to make a frame.
func (c *Client) shed(w *watcher, f *frame) {
	if c.shelveLane(); f.kind == frameState {
		c.reimage(w)
		return
	}
	if t := c.tally(w.channel); f.kind == frameLost {
		t.addLoss(f)
	} else {
		c.count(f)
		t.overflow++
	}
	c.list(w)
}

func (l *loss) addLoss(f *frame) {
	l.upstream, l.cause, l.cut = l.upstream+f.number, f.cause, l.cut || f.number == 0
}

// voidTicks counts a channel's queued state as lost.
func (c *Client) voidTicks(w *watcher) {
	if t := c.tallies[w.channel]; t != nil {
		t.overflow += uint64(t.ticks)
		t.void += t.ticks
		t.count(frameState, -t.ticks)
	}
}

// boundQueues keeps all queues together within their limit, at the cost of the longest.
func (e *Engine) boundQueues() {
	for ceiling := e.config.QueuedPerClient; e.queued > e.config.QueuedTotal; ceiling = ceiling * 3 / 4 {
		for c := range e.allClients {
			if c.queuedBytes > ceiling { // or an image could overtake the ticks in the lane
				c.shelveLane()
			}
			for c.queuedBytes > ceiling {
				c.dropOldest()
			}
		}
	}
}

func (w *writer) writeQueued() bool {
	if w.queue.len() == 0 {
		return false
	}
	if number := w.queue.front().tally.number; number != 0 && w.snapshotting(w.channels[number].subscription) {
		return false
	}
	if oldest, valid := w.dequeue(); valid {
		number := oldest.tally.number
		w.writeTally(oldest.tally)
		w.deliver(number, &oldest.kept.frame, oldest.kept.body)
		if oldest.tally.queued == 0 {
			w.reviewIfVacant(w.watcher(number))
		}
	}
	return true
}

func (w *writer) writeLosses(number uint32) {
	if t := w.tallies[number]; t != nil {
		w.writeTally(t)
	}
}

func (w *writer) writeTally(t *tally) {
	if t.loss != (loss{}) {
		for count, cause := range w.report(&t.loss) {
			w.engine.body = w.format.AppendLost(w.engine.body[:0], count, cause)
			w.send(t.number, w.engine.body)
		}
	}
	w.forgetIfIdle(t)
}

// report enters a loss in the account, clears it, and yields the notices to write.
func (c *Client) report(l *loss) iter.Seq2[uint64, message.Cause] {
	lost := *l
	*l = loss{}
	c.account.settle(&c.account.Lost, lost.overflow)
	c.account.LostUpstream += lost.upstream
	return func(yield func(uint64, message.Cause) bool) {
		if lost.overflow > 0 && !yield(lost.overflow, message.Overflow) {
			return
		}
		if lost.upstream > 0 && !yield(lost.upstream, lost.cause) {
			return
		}
		if lost.cut {
			yield(0, message.Disconnected)
		}
	}
}

func (c *Client) forgetIfIdle(t *tally) {
	if t.number != 0 && *t == (tally{number: t.number}) {
		deleteFrom(&c.tallies, t.number)
	}
}

// reportWithoutChannel moves a channel's loss to its subscription.
func (c *Client) reportWithoutChannel(t *tally) {
	if t.loss != (loss{}) {
		id := c.channels[t.number].subscription
		sum := c.losses[id]
		setIn(&c.losses, id, loss{sum.overflow + t.overflow, sum.upstream + t.upstream, max(sum.cause, t.cause), sum.cut || t.cut})
		t.loss = loss{}
		c.schedule()
	}
}

func (c *Client) closeTally(number uint32) {
	if t := c.tallies[number]; t != nil {
		c.account.settle(&c.account.Withheld, uint64(t.messages)+t.overflow)
		t.number = 0
		deleteFrom(&c.tallies, number)
	}
}
