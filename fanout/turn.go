package fanout

import "github.com/spillway/spillway/internal/table"

const (
	// A block of references and its link fill two cache lines.
	blockSize = 15
	// A turn is written early at these sizes, so that its memory is bounded whatever the fan-out.
	maxBlocks = 1 << 16
	maxArena  = 8 << 20
)

// turn holds what the input of one turn made: frames, and each client's lane of references to them.
// All of it is reused, so a client that keeps up costs no allocation and no memory between turns.
type turn struct {
	arena   []byte
	frames  []frame
	blocks  []block
	lanes   []lane   // by client slot
	touched []uint32 // the slots whose lanes are not empty
	current []uint32 // by format: the frame of the change in hand, or 0
	kept    map[uint32]*kept
	peak    int // of the arena since the last tick
}

type frameKind uint8

const (
	frameState frameKind = iota
	frameEvent
	// The kinds from here on need more than a copy.
	frameExpiring // an event with an expiry
	frameLost
	frameAnnounce
)

// frameOpen is the index of the frame that stands for opening a channel.
const frameOpen = 0

type frame struct {
	start, end uint32 // in the arena
	kind       frameKind
	marks      flags         // of state: what a watcher that misses it must note
	since      table.Version // of state: the version that it applies to
	number     uint64        // a count of lost events, or an expiry in microseconds
}

type reference struct{ frame, channel uint32 }

type block struct {
	references [blockSize]reference
	next       uint32
	count      uint32
}

// lane is a list of blocks; block 0 is not used.
type lane struct{ first, last uint32 }

func (t *turn) add(f *frame, arena []byte) uint32 {
	f.start, f.end, t.arena = uint32(len(t.arena)), uint32(len(arena)), arena
	t.frames = append(t.frames, *f)
	return uint32(len(t.frames) - 1)
}

func (t *turn) note(slot uint32, r reference) {
	b := &t.blocks[t.lanes[slot].last]
	if b.count >= blockSize { // block 0 is always full
		b = t.extend(slot)
	}
	b.references[b.count] = r
	b.count++
}

func (t *turn) extend(slot uint32) *block {
	index, l := uint32(len(t.blocks)), &t.lanes[slot]
	t.blocks = append(t.blocks, block{})
	if l.first == 0 {
		l.first, t.touched = index, append(t.touched, slot)
	} else {
		t.blocks[l.last].next = index
	}
	l.last = index
	return &t.blocks[index]
}

func (t *turn) full() bool {
	return len(t.blocks) >= maxBlocks+len(t.touched) || len(t.arena) >= maxArena
}

func (t *turn) reset() {
	t.peak = max(t.peak, len(t.arena))
	t.arena, t.touched, t.kept = t.arena[:0], t.touched[:0], nil
	t.frames = append(t.frames[:0], frame{kind: frameAnnounce})
	t.blocks = append(t.blocks[:0], block{count: blockSize})
}

// shrink gives back what a burst took, once turns have been far smaller for a whole tick.
func (t *turn) shrink() {
	if len(t.touched) == 0 && t.peak < cap(t.arena)/16 {
		t.arena, t.frames, t.blocks = nil, nil, nil
		t.reset()
	}
	t.peak = 0
}
