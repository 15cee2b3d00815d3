package sender

import (
	"slices"
	"sort"
	"time"
	"unsafe"

	"github.com/spillway/spillway/internal/bus/mold"
	"github.com/spillway/spillway/internal/grow"
)

// packet describes one packet in a chunk.
type packet struct {
	seq          uint64
	sent         time.Duration
	repaired     time.Duration // when it was last sent again
	offset, size uint16
	count        uint16
	repairedFor  askerID // nobody, everybody or one
}

func (p *packet) end() uint64 { return p.seq + uint64(p.count) }

// chunk is the memory of one batch. Packets are built in it, sent from it and repaired from it.
type chunk struct {
	data    []byte
	packets []packet // not empty, once the chunk is in a window
}

func (c *chunk) bytes(p *packet) []byte { return c.data[p.offset:][:p.size] }

func (c *chunk) last() *packet { return &c.packets[len(c.packets)-1] }

func (c *chunk) memory() int64 {
	return int64(cap(c.data) + cap(c.packets)*int(unsafe.Sizeof(packet{})))
}

// window keeps a session's latest packets. It grows to its limit and then reuses its oldest chunk.
type window struct {
	chunks    []*chunk // oldest first
	chunkSize int
	limit     int64
	memory    int64         // of all chunks but the newest
	oldest    uint64        // the first block that is still kept
	goneSent  time.Duration // when the block before it was sent
}

// grow adds an empty chunk. All packets so far must have been sent.
func (w *window) grow() *chunk {
	if len(w.chunks) > 0 {
		w.memory += w.chunks[len(w.chunks)-1].memory()
	}
	var spare *chunk
	for w.memory > w.limit && len(w.chunks) > 1 {
		spare, w.chunks = w.chunks[0], slices.Delete(w.chunks, 0, 1)
		w.memory -= spare.memory()
		w.oldest, w.goneSent = spare.last().end(), spare.last().sent
	}
	if spare == nil {
		spare = &chunk{data: make([]byte, 0, w.chunkSize)}
	} else {
		grow.Warm(spare.data)
	}
	spare.data, spare.packets = spare.data[:0], spare.packets[:0]
	w.chunks = append(w.chunks, spare)
	return spare
}

// first returns the first packet that passes a test, which all later ones must pass too, or nil.
func (w *window) first(passes func(*packet) bool) (*chunk, *packet) {
	at := sort.Search(len(w.chunks), func(i int) bool { return passes(w.chunks[i].last()) })
	if at == len(w.chunks) {
		return nil, nil
	}
	c := w.chunks[at]
	return c, &c.packets[sort.Search(len(c.packets), func(i int) bool { return passes(&c.packets[i]) })]
}

// sentSince returns the first block sent at or after an instant, or next if there is none or it is gone.
func (w *window) sentSince(instant time.Duration, next uint64) (seq uint64, gone bool) {
	if w.oldest > mold.First && w.goneSent >= instant {
		return next, true
	}
	if _, p := w.first(func(p *packet) bool { return p.sent >= instant }); p != nil {
		return p.seq, false
	}
	return next, false
}
