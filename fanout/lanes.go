package fanout

import "github.com/spillway/spillway/internal/grow"

const (
	// A block is long enough that following a list of them costs little. Its last place holds the start of the next.
	blockSize = 32
	// Beyond one for each client, this many make the engine stop taking input until it has visited them all.
	maxBlocks = 1 << 15
)

// reference is one delivery that has not been written.
type reference struct {
	frame   address
	channel uint32
}

// lane is a list of blocks: what has come for a client since its last visit.
type lane struct {
	first   uint32 // the start of its first block, or 0
	next    uint32 // the place for the next reference; that of a link if the block is full or there is none
	waiting bool   // the client is in the line
}

// lanes holds every client's lane, and the line in which clients wait for a visit.
// Noting a reference only stores to its block, so it never waits for that memory.
type lanes struct {
	bySlot     []lane
	line       fifo[uint32] // of slots
	references []reference  // in blocks, of which the first is in no lane
	free       []uint32     // the starts of blocks
	used, peak int          // blocks; the peak is since the last shrink
}

const link = blockSize - 1

func (ls *lanes) init() {
	ls.references, ls.free = make([]reference, blockSize), nil
	ls.line.keep = true
}

func (ls *lanes) add() { ls.bySlot = append(ls.bySlot, lane{next: link}) }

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
	l := &ls.bySlot[slot]
	if l.next%blockSize == link {
		ls.extend(slot)
	}
	ls.references[l.next] = r
	l.next++
}

func (ls *lanes) extend(slot uint32) {
	l, start := &ls.bySlot[slot], uint32(len(ls.references))
	if last := len(ls.free) - 1; last >= 0 {
		start, ls.free = ls.free[last], ls.free[:last]
	} else {
		ls.references = grow.Room(ls.references, blockSize)[:start+blockSize]
	}
	if ls.references[l.next].channel = start; l.first == 0 {
		l.first = start
		ls.join(slot)
	}
	l.next = start
	ls.used++
	ls.peak = max(ls.peak, ls.used)
}

// take empties a lane, and appends its references.
func (ls *lanes) take(slot uint32, dst []reference) []reference {
	l := &ls.bySlot[slot]
	for start := l.first; start != 0; {
		ls.free = append(ls.free, start)
		ls.used--
		if l.next-start < blockSize {
			dst = append(dst, ls.references[start:l.next]...)
			break
		}
		dst = append(dst, ls.references[start:start+link]...)
		start = ls.references[start+link].channel
	}
	l.first, l.next = 0, link
	return dst
}

func (ls *lanes) full() bool { return ls.used >= maxBlocks+len(ls.bySlot) }

// shrink gives back what a burst took.
func (ls *lanes) shrink() {
	if ls.used == 0 && len(ls.free) > 4*(ls.peak+len(ls.bySlot)) {
		ls.init()
	}
	ls.peak = 0
}
