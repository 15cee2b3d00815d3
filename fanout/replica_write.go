package fanout

import (
	"slices"

	"github.com/spillway/spillway/message"
)

const (
	// While a batch waits, state gets one turn in this many, so that events cannot keep a snapshot from ending.
	eventsPerState = 16
	// Past this many strands whose last events were dropped, a replica gets a gap notice without counts.
	maxTraces = 1 << 16
)

// sending is a replica's part of its backlog.
type sending struct {
	marks     fifo[mark]
	walks     fifo[*Batch] // that have channels to describe, which take turns
	concluded fifo[*Batch] // whose marks are to come, in order
	adding    *Batch
	lastBatch uint64
	replays   fifo[replay] // for the entries of the queue that have no frame
	traces    fifo[*trace]
	traced    map[strand]*trace
	turn      uint8
}

// mark is a frame with a place among the events.
type mark struct {
	after  uint64
	traces int // that go before it, once it is due
	frame  []byte
}

// trace is the position of the last event of a strand that a full queue has dropped.
type trace struct {
	strand
	position []byte
}

type strand struct {
	tally  *tally
	origin message.Origin
}

func (s *sending) behind() bool { return s.marks.len()+s.traces.len() > 0 || s.describing() }

func (s *sending) describing() bool { return s.walks.len()+s.concluded.len() > 0 }

// Mark has a whole frame written after the events so far.
func (r *Replica) Mark(frame []byte) {
	r.emptyLane()
	r.mark(frame)
	r.schedule()
}

func (r *Replica) mark(frame []byte) {
	r.marks.push(mark{r.passed.queued + uint64(r.queue.len()), -1, frame})
}

// Describe has the state and the positions of a batch written, those of topics that are yet to come too. A value that is held is only confirmed.
func (r *Replica) Describe(batch *Batch, held Holder) {
	batch.held, batch.described = held, true
	r.walk(batch)
}

func (r *Replica) walk(batch *Batch) {
	if batch.described && !batch.listed && batch.channels.len() > 0 {
		batch.listed = true
		r.walks.push(batch)
		r.schedule()
	}
}

// Conclude says that the cache has all of a batch's topics. A whole frame is written once they have been.
func (r *Replica) Conclude(batch *Batch, frame []byte) {
	r.emptyLane()
	batch.concluded, batch.mark, batch.due = true, frame, r.passed.due+uint64(r.due.len())
	r.concluded.push(batch)
	r.schedule()
}

// Restate describes and concludes all the open channels under some patterns.
func (r *Replica) Restate(patterns []string, frame []byte) {
	batch := &Batch{again: true}
	for _, t := range r.engine.topicsUnder(patterns) {
		if w := r.watcherOf(t); w != nil {
			batch.channels.push(w.channel)
		}
	}
	r.Describe(batch, nil)
	r.Conclude(batch, frame)
}

// Probing reports whether a probe has yet to be answered.
func (r *Replica) Probing() bool { return r.probe.stage != noProbe }

// Queued returns the heap that the replica's waiting events take.
func (r *Replica) Queued() int64 { return r.queuedBytes }

// leaveTrace stands in for an entry that has been dropped.
func (r *Replica) leaveTrace(dropped entry, topic string) {
	if dropped.kept.kind != frameLost {
		r.account.settle(&r.account.Lost, 1)
	}
	position, origin := r.format.(ReplicaFormat).Reduce(dropped.kept.body)
	key := strand{dropped.tally, origin}
	switch known := r.traced[key]; {
	case known != nil:
		known.position = position
	case len(r.traced) >= maxTraces:
		r.gaps.add(message.LinkLoss, []string{topic})
	default:
		setIn(&r.traced, key, &trace{key, position})
		r.traces.push(r.traced[key])
		dropped.tally.queued++ // which keeps the channel
	}
}

// writeReplica starts with the lane, since a batch reads from the cache what may be newer than that.
func (w *writer) writeReplica() {
	r := w.replica
	w.writeLane(w.due.len()+w.queue.len()+r.marks.len()+r.traces.len() == 0 && w.denials == nil && w.gaps == nil)
	if w.probe.stage == asked {
		w.startProbe()
	}
	for w.Behind() && w.hasRoom() {
		if w.written >= backlogShare {
			w.schedule()
			return
		}
		if w.denials != nil {
			w.writeDenial()
			continue
		}
		w.writeNotice()
		if r.turn++; r.turn%eventsPerState == 0 {
			w.writeTrace()
		}
		if r.describing() && r.turn%eventsPerState == 0 || !w.writeEvent() {
			w.writeStateOfReplica()
		}
		w.writeCheckpoint()
	}
}

// writeEvent writes the next of all that keeps its order with the events, and reports whether there was any.
func (w *writer) writeEvent() bool {
	r := w.replica
	if r.marks.len() == 0 || r.marks.front().after > w.passed.queued {
		return w.writeQueued() || w.writeTrace()
	}
	m := r.marks.front()
	if m.traces < 0 {
		m.traces = r.traces.len()
	}
	if m.traces--; m.traces < 0 || !w.writeTrace() {
		w.buffer = append(w.buffer, r.marks.pop().frame...)
	}
	return true
}

// writeTrace has few turns: in a queue that goes on overflowing, later events make most traces needless.
func (w *writer) writeTrace() bool {
	r := w.replica
	if r.traces.len() == 0 {
		return false
	}
	trace := r.traces.pop()
	deleteFrom(&r.traced, trace.strand)
	if trace.tally.queued--; trace.tally.number != 0 {
		w.send(trace.tally.number, trace.position)
		w.reviewIfVacant(w.watcher(trace.tally.number))
		w.forgetIfIdle(trace.tally)
	}
	return true
}

// writeStateOfReplica lets the changes and the batches take turns.
func (w *writer) writeStateOfReplica() {
	r := w.replica
	if r.concluded.len() > 0 {
		if oldest := *r.concluded.front(); !oldest.listed && w.passed.due >= oldest.due {
			r.mark(r.concluded.pop().mark)
			oldest.held, oldest.mark = nil, nil // its patterns keep it
			return
		}
	}
	if r.walks.len() > 0 {
		batch := r.walks.pop()
		if number := batch.channels.pop(); w.channels[number].subscription != 0 {
			w.describe(number, batch)
		}
		if batch.listed = batch.channels.len() > 0; batch.listed {
			r.walks.push(batch)
		}
		if w.queue.len() > 0 && r.turn%eventsPerState == 0 {
			return
		}
	}
	w.writeDue()
}

func (w *writer) describe(number uint32, batch *Batch) {
	e := w.engine
	watcher, t := w.watcher(number)
	if waiting := watcher.flags&inSnapshot != 0; waiting == batch.again { // it belongs to another batch
		return
	}
	watcher.flags &^= inSnapshot
	state := t.State()
	switch tally := w.tallies[number]; {
	case !batch.again || state == nil && !t.Buried():
	case tally != nil && tally.ticks > 0 && watcher.flags&dirty == 0:
		e.body = e.views.appendWhole(e.body[:0], &e.views.all[watcher.view], t.Topic)
		w.enqueue(number, &kept{frame: frame{kind: frameState, marks: needsImage}, body: slices.Clone(e.body)})
	default:
		w.conflate(watcher, 0, needsImage)
	}
	if watcher.flags&dirty != 0 {
		if state != nil && batch.held != nil && batch.held(t.Name, state.Origin, state.Seq) {
			watcher.flags |= unchanged
		}
		w.writeState(watcher, t)
	}
	for last, ended := range t.Strands {
		w.enqueue(number, e.keepPosition(&e.views.all[watcher.view], &last, ended))
	}
	w.reviewIfVacant(watcher, t)
}

func (e *Engine) keepPosition(v *view, last *message.Envelope, ended bool) *kept {
	return &kept{frame: frame{kind: frameLost}, body: v.format.(ReplicaFormat).AppendPosition(nil, last, ended)}
}
