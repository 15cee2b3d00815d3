package fanout

import (
	"encoding/binary"
	"iter"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/internal/grow"
	"github.com/spillway/spillway/message"
)

// moment is a point in an engine's input, by the count of inputs and by the clock.
type moment struct {
	position uint64
	time     int64 // nanoseconds since the engine began
}

func (m *moment) raise(to moment) { *m = moment{max(m.position, to.position), max(m.time, to.time)} }

// place finds an entry in the history: the number of its chunk, from 1, then its offset there.
type place uint64

func (p place) chunk() uint64 { return uint64(p >> 32) }

// history holds the recent events, and word of lost ones, for clients that come back.
// Each entry points to the one before on its topic, so a replay costs what it finds.
type history struct {
	chunks  []chunk
	dropped uint64 // chunks
	bytes   int64
	limit   int64
	spare   []byte
	readers int    // replays that may have its chunks, which then cannot be used again
	horizon moment // it holds all that came after this
}

type chunk struct {
	bytes  []byte
	last   moment
	ghosts int64 // the heap of topics that stay only for its sake
}

// past is an entry: an envelope, or else a loss.
type past struct {
	moment
	previous place
	envelope []byte
	cause    message.Cause
	ended    bool // the envelope has no body, and says that its origin has let go of the topic
}

const (
	chunkSize = 64 << 10
	// The previous place, the moment, and a word with the envelope's length or the cause of a loss.
	pastHeader = 4 * 8
	endedBit   = 1 << (causeShift - 1)
)

func (h *history) holds(p place) bool { return p.chunk() > h.dropped }

func (h *history) add(entry past) place {
	size := pastHeader + len(entry.envelope)
	if len(h.chunks) == 0 || len(h.chunks[len(h.chunks)-1].bytes)+size > chunkSize {
		h.extend(size)
	}
	c := &h.chunks[len(h.chunks)-1]
	at := place((h.dropped+uint64(len(h.chunks)))<<32 | uint64(len(c.bytes)))
	word := uint64(entry.cause)<<causeShift | uint64(len(entry.envelope))
	if entry.ended {
		word |= endedBit
	}
	for _, number := range [...]uint64{uint64(entry.previous), entry.position, uint64(entry.time), word} {
		c.bytes = binary.LittleEndian.AppendUint64(c.bytes, number)
	}
	c.bytes, c.last = append(c.bytes, entry.envelope...), entry.moment
	return at
}

func (h *history) extend(size int) {
	size = max(size, chunkSize)
	for len(h.chunks) > 0 && h.bytes+int64(size) > h.limit {
		h.dropOldest()
	}
	bytes := h.spare
	if h.spare = nil; cap(bytes) != size {
		bytes = make([]byte, 0, size)
	} else {
		grow.Warm(bytes)
	}
	h.chunks, h.bytes = append(h.chunks, chunk{bytes: bytes}), h.bytes+int64(size)
}

func (h *history) charge(bytes int64) {
	h.chunks[len(h.chunks)-1].ghosts += bytes
	h.bytes += bytes
}

func (h *history) dropOldest() {
	oldest := h.chunks[0]
	h.chunks[0] = chunk{}
	h.chunks, h.dropped, h.horizon = h.chunks[1:], h.dropped+1, oldest.last
	if h.bytes -= int64(cap(oldest.bytes)) + oldest.ghosts; cap(oldest.bytes) == chunkSize && h.readers == 0 {
		h.spare = oldest.bytes[:0]
	}
}

func (h *history) expire(before int64) {
	for len(h.chunks) > 0 && h.chunks[0].last.time < before {
		h.dropOldest()
	}
}

func (h *history) at(p place) (entry past) {
	bytes := h.chunks[p.chunk()-h.dropped-1].bytes[uint32(p):]
	word := func(i int) uint64 { return binary.LittleEndian.Uint64(bytes[8*i:]) }
	entry.previous, entry.position, entry.time = place(word(0)), word(1), int64(word(2))
	if entry.cause = message.Cause(word(3) >> causeShift); entry.cause == message.Live {
		entry.envelope, entry.ended = bytes[pastHeader:][:word(3)&^endedBit], word(3)&endedBit != 0
	}
	return entry
}

// back yields a topic's entries from its newest.
func (h *history) back(newest place) iter.Seq2[place, past] {
	return func(yield func(place, past) bool) {
		for p := newest; h.holds(p); {
			entry := h.at(p)
			if !yield(p, entry) {
				return
			}
			p = entry.previous
		}
	}
}

func (e *Engine) moment() moment { return moment{e.position, int64(e.now.Sub(e.began))} }

func (e *Engine) remember(t *topic, name string, entry past) {
	if e.config.NoHistory {
		e.history.horizon = e.moment()
	} else if e.config.Cache.Transit || !message.IsReserved(name) { // only a link comes back to an inbox
		entry.moment, entry.previous = e.moment(), t.newest
		t.newest = e.history.add(entry)
	}
}

// ghost is a topic that has gone, and is kept for as long as its events are.
type ghost struct {
	*cache.Topic // pinned
	newest       place
}

func (e *Engine) expireHistory(window time.Duration) {
	e.history.expire(e.moment().time - int64(window))
	e.ghosts = slices.DeleteFunc(e.ghosts, func(g ghost) bool {
		if e.history.holds(g.newest) {
			return false
		}
		if g.Vacant() && !e.history.holds(e.topicOf(g.Topic).newest) {
			e.letGo(g.Topic)
		}
		e.cache.Unpin(g.Topic)
		return true
	})
	if len(e.ghosts) == 0 {
		e.ghosts = nil
	}
}
