package fanout

import (
	"cmp"
	"slices"
	"time"
	"unsafe"

	"github.com/spillway/spillway/message"
)

// A replica's replay may be a whole window, and many replicas may want it at once. So it is one
// entry of the queue, a list of places in the history, and each event is read from there in its turn.
// It keeps the chunks that it has yet to read, however far the history moves on.
type replay struct {
	events  []recalled
	history history
}

// recalled is one event of a replay.
type recalled struct {
	at    place
	tally *tally
}

const recalledSize = int64(unsafe.Sizeof(recalled{}))

// Remembers reports whether the history has every event that has come since a time.
func (e *Engine) Remembers(since time.Time) bool {
	return int64(since.Sub(e.began)) > e.horizon(nil).time
}

// Replay queues the events under some patterns that came from one time to another, and after those that are held.
func (r *Replica) Replay(patterns []string, from, to time.Time, held Holder) {
	e, start, end := r.engine, int64(from.Sub(r.engine.began)), int64(to.Sub(r.engine.began))
	r.emptyLane()
	var events []recalled
	var reached []message.Origin
	var event message.Envelope
	for _, cached := range e.topicsUnder(patterns) {
		w := r.watcherOf(cached)
		reached = reached[:0]
		var tally *tally
		for at, entry := range e.history.back(e.topicOf(cached).newest) {
			if w == nil || entry.time < start {
				break
			}
			if held != nil && !entry.ended {
				_ = event.DecodeHead(entry.envelope) // the cache has checked it
				if slices.Contains(reached, event.Origin) {
					continue
				}
				if held(cached.Name, event.Origin, event.Seq) {
					reached = append(reached, event.Origin)
					continue
				}
			}
			if entry.time <= end {
				if tally == nil {
					tally = r.tally(w.channel)
				}
				events, tally.queued = append(events, recalled{at, tally}), tally.queued+1
			}
		}
	}
	if len(events) > 0 {
		slices.SortFunc(events, func(a, b recalled) int { return cmp.Compare(a.at, b.at) })
		r.replays.push(replay{events, history{chunks: slices.Clone(e.history.chunks), dropped: e.history.dropped}})
		e.history.readers++
		r.queue.push(entry{tally: new(tally)})
		r.charge(int64(len(events)) * recalledSize)
		r.schedule()
	}
}

// takeRecalled is dequeue for a replay. It returns the next event as an entry that has been counted.
func (r *Replica) takeRecalled() (_ entry, valid bool) {
	e, replay := r.engine, r.replays.front()
	next := replay.events[0]
	for replay.history.dropped+1 < next.at.chunk() {
		replay.history.dropOldest()
	}
	event := replay.history.at(next.at)
	if replay.events = replay.events[1:]; len(replay.events) == 0 {
		r.replays.pop()
		r.popQueue()
		e.history.readers--
	}
	r.charge(-recalledSize)
	if next.tally.queued--; next.tally.number == 0 {
		return entry{}, false
	}
	k := e.recall(event, &e.views.all[r.view])
	r.count(&k.frame)
	return entry{k, next.tally}, true
}
