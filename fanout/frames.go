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

// address finds a frame: its generation in the top bit, its offset there, and in
// the two lowest bits the cache lines that it reaches beyond its first, up to three.
type address uint32

const (
	generationBit address = 1 << 31
	linesMask     address = 3
	// announcement stands for opening a channel. Every generation starts with such a frame.
	announcement address = 0

	// A frame is a word with its length and kind, its body, and unless it is a plain event eight bytes
	// that depend on the kind. It lies in as few cache lines as it can, since fetching those is most of a delivery's cost.
	headerSize = 4
	kindBits   = 3
	cacheLine  = 64

	usualBody = 4 << 10
	// At this size the engine stops taking input until it has visited every client.
	maxGeneration = 8 << 20
)

func (a address) offset() uint32 { return uint32(a &^ (generationBit | linesMask)) }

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
	size := len(bytes) - start
	binary.LittleEndian.PutUint32(bytes[start:], uint32(size-headerSize)<<kindBits|uint32(f.kind))
	lines := (size - 1) / cacheLine
	if skip := -start & (cacheLine - 1); (start%cacheLine+size-1)/cacheLine > lines && lines < int(linesMask) {
		bytes = append(bytes, make([]byte, skip)...)
		copy(bytes[start+skip:], bytes[start:start+size])
		start += skip
	}
	switch f.kind {
	case frameEvent:
	case frameState:
		bytes = binary.LittleEndian.AppendUint64(bytes, uint64(f.since)<<32|uint64(f.marks))
	default:
		bytes = binary.LittleEndian.AppendUint64(bytes, f.number|uint64(f.cause)<<causeShift)
	}
	bytes = append(bytes, make([]byte, -len(bytes)&int(linesMask))...)
	g.bytes = bytes
	return fs.young | address(start) | min(address(lines), linesMask)
}

func (fs *frames) body(at address) (frameKind, []byte) {
	bytes := fs.of(at).bytes[at.offset():]
	word := binary.LittleEndian.Uint32(bytes)
	return frameKind(word & (1<<kindBits - 1)), bytes[headerSize:][:word>>kindBits]
}

// fetch loads the first cache lines of some frames. No load depends on another,
// so memory serves them together, where copying would wait for each in turn.
func (fs *frames) fetch(references []reference) {
	var sum byte
	for _, r := range references {
		bytes, first, more := fs.of(r.frame).bytes, r.frame.offset()&^(cacheLine-1), uint32(r.frame&linesMask)
		sum += bytes[first] + bytes[first+(more+1)/2*cacheLine] + bytes[first+more*cacheLine]
	}
	fs.fetched = sum
}

func (fs *frames) frame(at address) frame {
	kind, body := fs.body(at)
	if kind == frameEvent {
		return frame{kind: kind}
	}
	detail := binary.LittleEndian.Uint64(fs.of(at).bytes[int(at.offset())+headerSize+len(body):])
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
