package fanout

import (
	"encoding/binary"

	"github.com/spillway/spillway/internal/grow"
	"github.com/spillway/spillway/internal/table"
	"github.com/spillway/spillway/message"
)

type frameKind uint8

const (
	frameState frameKind = iota
	frameEvent
	// The kinds from here on need more than a copy.
	frameExpiring // an event with an expiry
	frameLost
	frameAnnounce
)

// frame is what the engine knows of an encoded body.
type frame struct {
	kind   frameKind
	marks  flags         // of state: what a watcher that misses it must note
	since  table.Version // of state: the version that it applies to
	cause  message.Cause // of a loss
	number uint64        // a count of lost events, or an expiry in microseconds
}

// A count of lost events shares eight bytes with its cause.
const (
	causeShift = 56
	maxLost    = 1<<causeShift - 1
)

// address finds a frame: its generation in the top bit, and its offset there.
type address uint32

const (
	generationBit address = 1 << 31
	// announcement stands for opening a channel. Every generation starts with such a frame.
	announcement address = 0

	// A frame's header lies just before its body, so that a delivery touches memory in one
	// place. It holds eight bytes that depend on the kind, then the length and the kind.
	headerSize = 8 + 4
	kindBits   = 3
	usualBody  = 4 << 10
	// At this size the engine stops taking input until it has visited every client.
	maxGeneration = 8 << 20
)

// frames holds the encoded bodies that lanes refer to. New ones go into one generation while
// the other ages. Once every client that waited at their last swap has been visited, nothing
// refers to the older, and they swap again. So a client that keeps up costs no allocation.
type frames struct {
	generations [2]generation
	young       address // 0 or generationBit
	fetched     byte    // keeps the compiler from leaving out the loads
	peak        int     // of a generation, since the last tick
}

type generation struct {
	bytes []byte
	kept  map[address]*kept
}

func (fs *frames) of(at address) *generation { return &fs.generations[at>>31] }

// begin returns the young generation's bytes with room for a header. The body is to be appended to them.
func (fs *frames) begin() []byte {
	g := fs.of(fs.young)
	g.bytes = grow.Room(g.bytes, usualBody)
	return append(g.bytes, make([]byte, headerSize)...)
}

func (fs *frames) end(f *frame, bytes []byte) address {
	g := fs.of(fs.young)
	start := len(g.bytes)
	detail := f.number | uint64(f.cause)<<causeShift
	if f.kind == frameState {
		detail = uint64(f.since)<<32 | uint64(f.marks)
	}
	binary.LittleEndian.PutUint64(bytes[start:], detail)
	binary.LittleEndian.PutUint32(bytes[start+8:], uint32(len(bytes)-start-headerSize)<<kindBits|uint32(f.kind))
	g.bytes = bytes
	return fs.young | address(start)
}

func (fs *frames) body(at address) (frameKind, []byte) {
	bytes := fs.of(at).bytes[at&^generationBit+8:]
	word := binary.LittleEndian.Uint32(bytes)
	return frameKind(word & (1<<kindBits - 1)), bytes[4:][:word>>kindBits]
}

// fetch loads the first cache lines of some frames. No load depends on another,
// so memory serves them together, where copying would wait for each in turn.
func (fs *frames) fetch(references []reference) {
	const cacheLine = 64
	var sum byte
	for _, r := range references {
		bytes := fs.of(r.frame).bytes[r.frame&^generationBit+8:]
		last := len(bytes) - 1
		sum += bytes[0] + bytes[min(cacheLine, last)] + bytes[min(2*cacheLine, last)]
	}
	fs.fetched = sum
}

func (fs *frames) frame(at address) frame {
	kind, _ := fs.body(at)
	detail := binary.LittleEndian.Uint64(fs.of(at).bytes[at&^generationBit:])
	switch kind {
	case frameState:
		return frame{kind: kind, marks: flags(detail), since: table.Version(detail >> 32)}
	case frameLost:
		return frame{kind: kind, number: detail & maxLost, cause: message.Cause(detail >> causeShift)}
	}
	return frame{kind: kind, number: detail}
}

func (fs *frames) full() bool { return len(fs.of(fs.young).bytes) >= maxGeneration }

// overfull can be so only within one change, when it is large and has very many selections.
func (fs *frames) overfull() bool { return len(fs.of(fs.young).bytes) >= 8*maxGeneration }

// swap forgets the older generation, which becomes the young one.
func (fs *frames) swap() {
	fs.young ^= generationBit
	g := fs.of(fs.young)
	fs.peak, g.bytes, g.kept = max(fs.peak, len(g.bytes)), g.bytes[:0], nil
	fs.end(&frame{kind: frameAnnounce}, fs.begin())
}

// reset forgets all frames.
func (fs *frames) reset() {
	fs.swap()
	fs.swap()
}

// shrink gives back what a burst took, once generations have been far smaller for a whole tick.
func (fs *frames) shrink() {
	for i := range fs.generations {
		if g := &fs.generations[i]; max(fs.peak, len(g.bytes), usualBody) < cap(g.bytes)/16 {
			g.bytes = append([]byte(nil), g.bytes...)
		}
	}
	fs.peak = 0
}
