package fanout

import "github.com/spillway/spillway/internal/grow"

const (
	// A block of references and its link fill two cache lines.
	blockSize = 15
	// Beyond one for each client, this many make the engine stop taking input until it has visited them all.
	maxBlocks = 1 << 16
)

// reference is one delivery that has not been written.
type reference struct {
	frame   address
	channel uint32
}

type block struct {
	references [blockSize]reference
	next       uint32
	count      uint32
}

// lane is a list of blocks: what has come for a client since its last visit.
type lane struct {
	first, last uint32 // 0 if there is none
	waiting     bool   // the client is in the line
}

// lanes holds every client's lane, and the line in which clients wait for a visit.
type lanes struct {
	bySlot     []lane
	line       fifo[uint32] // of slots
	blocks     []block      // block 0 is always full, and is in no lane
	free       uint32       // the first of a list
	used, peak int          // the peak is since the last shrink
}

func (ls *lanes) init() {
	ls.blocks, ls.free = []block{{count: blockSize}}, 0
	ls.line.keep = true
}

// join puts a client in the line, unless it is there.
func (ls *lanes) join(slot uint32) {
	if l := &ls.bySlot[slot]; !l.waiting {
		l.waiting = true
		ls.line.push(slot)
	}
}

func (ls *lanes) next() (slot uint32) {
	slot = ls.line.pop()
	ls.bySlot[slot].waiting = false
	return slot
}

func (ls *lanes) note(slot uint32, r reference) {
	b := &ls.blocks[ls.bySlot[slot].last]
	if b.count >= blockSize {
		b = ls.extend(slot)
	}
	b.references[b.count] = r
	b.count++
}

func (ls *lanes) extend(slot uint32) *block {
	index := ls.free
	if index == 0 {
		index, ls.blocks = uint32(len(ls.blocks)), append(grow.Room(ls.blocks, 1), block{})
	}
	b, l := &ls.blocks[index], &ls.bySlot[slot]
	ls.free, b.next, b.count = b.next, 0, 0
	ls.used++
	ls.peak = max(ls.peak, ls.used)
	if l.first == 0 {
		l.first = index
		ls.join(slot)
	} else {
		ls.blocks[l.last].next = index
	}
	l.last = index
	return b
}

// take removes the first block of a lane, and returns its references, which last until the next note.
func (ls *lanes) take(slot uint32) []reference {
	l := &ls.bySlot[slot]
	index := l.first
	if index == 0 {
		return nil
	}
	b := &ls.blocks[index]
	if l.first = b.next; l.first == 0 {
		l.last = 0
	}
	b.next, ls.free = ls.free, index
	ls.used--
	return b.references[:b.count]
}

func (ls *lanes) full() bool { return ls.used >= maxBlocks+len(ls.bySlot) }

// shrink gives back what a burst took.
func (ls *lanes) shrink() {
	if ls.used == 0 && len(ls.blocks) > 4*(ls.peak+len(ls.bySlot)) {
		ls.init()
	}
	ls.peak = 0
}
