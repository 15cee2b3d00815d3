package wan

import (
	"math"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/bus/pace"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message/wire"
)

const (
	// One write carries about this much data at most, which is all that a control frame can wait behind in here.
	maxTake    = 256 << 10
	maxControl = 16 << 20
	// Less than this does not pay for the framing of compression.
	minPacked = 64
	// A link with a longer round trip is no LAN, so its bytes are worth more than the processor's time.
	longRoundTrip = 2 * time.Millisecond
	// Within a bandwidth, one write carries the bytes of about this long.
	bandwidthStep = 20 * time.Millisecond
)

// outbound is the state of writing a link. Control frames overtake data, which is in order.
type outbound struct {
	wake      func()
	redundant bool

	control, data []byte
	taken         int    // of data
	sent, limit   uint64 // bytes of data frames, and the peer's credit for them
	stamped       uint64 // sent at the last stamp
	stampedAt     time.Duration
	starved       bool   // a branch has found no credit
	narrowed      uint64 // the peer's window, once it has seen data queue

	outflows []*outflow
	current  *outflow // whose frames were written last
	rotation int

	// The writer's, and the gateway's only during Take:
	batch    []byte
	packer   stream.Packer
	wireSize int
	budget   pace.Budget
	budgeted int64
}

// Batch is frames on their way from [Link.Take] to [Link.Pack].
type Batch struct {
	frames []byte
	pack   bool
}

// send adds whole data frames, whatever the credit.
func (l *Link) send(frames []byte) {
	if l.phase == up {
		l.data, l.sent = append(l.data, frames...), l.sent+uint64(len(frames))
	}
}

// room returns how many bytes of topics the link can take.
func (l *Link) room() int {
	if l.sent >= l.limit {
		l.starved = true
		return 0
	}
	room := int(min(l.limit-l.sent, math.MaxInt32))
	if l.bandwidth() > 0 {
		return max(min(room, 2*l.step()-(len(l.data)-l.taken)), 0)
	}
	return room
}

// step returns the bytes of data in one write. Those that are compressed will be about half as many.
func (l *Link) step() int {
	if bandwidth := l.bandwidth(); bandwidth > 0 {
		return int(min(max(2*float64(bandwidth)*bandwidthStep.Seconds(), 1), maxTake))
	}
	if l.narrowed > 0 { // a packed frame earns no credit until all of it has come, and the link would stand idle meanwhile
		return int(min(l.narrowed/4+1, maxTake))
	}
	return maxTake
}

// shareRoom gives what room there is to every site's events first, and the rest to their state in equal parts.
func (l *Link) shareRoom() {
	var behind []*outflow
	for _, out := range l.outflows {
		if out.branch.replica.Behind() || out.branch.replica.Probing() {
			behind = append(behind, out)
		}
	}
	if len(behind) > 1 {
		l.rotation++
		behind = slices.Concat(behind[l.rotation%len(behind):], behind[:l.rotation%len(behind)])
		// Events take at most about this much more room in a queue than on the link.
		const queuedPerByte = 8
		for progress := true; progress && l.room() > 0; {
			before := l.sent
			for _, out := range behind {
				out.flush(min(int(out.branch.replica.Queued()/queuedPerByte), l.room()/len(behind)+1))
			}
			progress = l.sent > before
		}
		for i, out := range behind {
			out.flush(l.room() / (len(behind) - i))
		}
	}
	for _, out := range behind {
		if l.room() > 0 {
			out.branch.replica.Wake()
		}
	}
}

// finishTurn stamps the data, gives credit, and wakes the writer.
func (l *Link) finishTurn() {
	if now := l.g.steady; l.phase == up {
		if l.sent > l.stamped && (l.starved || now-l.stampedAt >= stampInterval) {
			var frame [32]byte
			l.send(stream.AppendNumbers(frame[:0], stream.TypeStamp, l.g.clockAt(l.g.now), uint64(wire.Flag(l.starved, 1))))
			l.stamped, l.stampedAt = l.sent, now
		}
		l.starved = false
		if limit, due := l.credit.due(); due {
			l.control = stream.AppendNumbers(l.control, stream.TypeCredit, limit, l.credit.narrowed())
		}
	}
	if len(l.control) > 0 || l.maySend() {
		l.wake()
	}
}

func (l *Link) maySend() bool {
	return len(l.data) > 0 && (l.budgeted == 0 || l.budget.Allows(l.g.steady))
}

// deadline is for a link with a bandwidth, which must go on without word from its peer.
func (l *Link) deadline() time.Duration {
	if l.budgeted == 0 || len(l.data) == 0 && !slices.ContainsFunc(l.outflows, func(out *outflow) bool { return out.branch.replica.Behind() }) {
		return pace.Never
	}
	return max(l.budget.ResumeAt(l.g.steady), l.g.steady+time.Millisecond)
}

// Take returns the next frames to send. More is false once the link has ended and nothing follows them.
func (l *Link) Take(now time.Time) (batch Batch, more bool) {
	l.g.advance(now)
	l.charge()
	var data []byte
	if l.maySend() {
		data = l.data[l.taken:]
		data = data[:wholeFrames(data, l.step())]
	}
	if cap(l.batch) > 16*maxTake {
		l.batch = nil
	}
	if len(l.control) == 0 && len(data) == len(l.data) {
		l.batch, l.data = l.data, l.batch[:0]
	} else {
		l.batch, l.control = append(append(l.batch[:0], l.control...), data...), l.control[:0]
		if l.taken += len(data); l.taken >= len(l.data)/2 {
			l.data, l.taken = l.data[:copy(l.data, l.data[min(l.taken, len(l.data)):])], 0
		}
	}
	l.stats.SentBytes += uint64(len(l.batch))
	return Batch{l.batch, len(l.batch) >= minPacked && l.packs()}, l.phase != ended
}

// charge counts the last batch, whose size on the wire is known only now.
func (l *Link) charge() {
	if bandwidth := l.bandwidth(); bandwidth != l.budgeted {
		l.budget, l.budgeted = pace.NewBudget(bandwidth), bandwidth
	}
	if l.budgeted > 0 && l.wireSize > 0 {
		l.budget.Spend(l.wireSize, l.g.steady)
	}
	l.stats.SentWireBytes += uint64(l.wireSize)
	l.wireSize = 0
}

// wholeFrames returns the length of the fewest frames that make at least some bytes, or of all.
func wholeFrames(data []byte, least int) (length int) {
	if len(data) <= least {
		return len(data)
	}
	for frame := (stream.Frame{}); length < least; {
		size, _ := frame.Read(data[length:], len(data)) // this gateway wrote them
		length += size
	}
	return length
}

func (l *Link) packs() bool {
	if l.phase != up || l.terms.Compression == CompressNever || l.peer.NeverPack {
		return false
	}
	return l.terms.Compression == CompressAlways || l.peer.Pack || l.bandwidth() > 0 || l.clock.shortest() > longRoundTrip || l.narrowed > 0
}

// Pack returns the bytes to write for a batch, which are valid until the next [Link.Take].
// Only the link's one writer calls it, and need not keep others from the gateway meanwhile.
func (l *Link) Pack(batch Batch) []byte {
	wire := batch.frames
	if batch.pack {
		wire = l.packer.Pack(wire)
	}
	l.wireSize = len(wire)
	return wire
}
