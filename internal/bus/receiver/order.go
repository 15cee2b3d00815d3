package receiver

import (
	"slices"
	"sort"
	"time"

	"github.com/spillway/spillway/internal/bus/mold"
	"github.com/spillway/spillway/internal/bus/pace"
)

const (
	// A hole is left for a random time in this range: a packet may only have been overtaken,
	// and receivers that share a loss should not all ask at once.
	minRepairDelay = 200 * time.Microsecond
	maxRepairDelay = time.Millisecond

	// Retries start well above a LAN's round trip, and stay frequent enough for several to fit in a linger.
	firstRetry   = 10 * time.Millisecond
	longestRetry = 40 * time.Millisecond

	// At most this many requests go at once, so that they fit a publisher's stock receive buffer.
	maxRequests = 128
	// What a held packet costs beside its bytes.
	heldOverhead = 64
)

// heldPacket is one that came ahead of its turn. A session keeps them in order, without overlap.
type heldPacket struct {
	seq, end uint64
	blocks   mold.Blocks
}

func (h *heldPacket) memory() int64 { return int64(cap(h.blocks)) + heldOverhead }

type repairState struct {
	missing bool          // there is a hole
	asked   uint64        // the holes before this block have been asked for
	due     time.Duration // when to ask for the others
}

// accept delivers the blocks of a packet, or holds them until their turn.
func (s *session) accept(p *mold.Packet) {
	switch {
	case len(p.Blocks) == 0 || p.End() <= s.next:
	case s.phase == flowing && p.Seq <= s.next:
		s.deliver(p.Seq, p.Blocks)
		s.drain()
	default:
		s.hold(p)
	}
}

// heldAfter returns the index of the first held packet that has a block from seq on.
func (s *session) heldAfter(seq uint64) int {
	return sort.Search(len(s.held), func(i int) bool { return s.held[i].end > seq })
}

// hold keeps a copy of a packet if there is room. If not, it leaves a hole to be repaired later.
func (s *session) hold(p *mold.Packet) {
	at := s.heldAfter(p.Seq)
	if at < len(s.held) && s.held[at].seq < p.End() || s.r.heldBytes >= s.r.settings.Window {
		return
	}
	s.held = slices.Insert(s.held, at, heldPacket{p.Seq, p.End(), slices.Clone(p.Blocks)})
	s.r.heldBytes += s.held[at].memory()
}

// drain delivers the held packets whose turn has come.
func (s *session) drain() {
	count := 0
	for ; count < len(s.held) && s.held[count].seq <= s.next; count++ {
		if h := &s.held[count]; h.end > s.next {
			s.deliver(h.seq, h.blocks)
		}
	}
	if count > 0 && s.phase != over {
		s.release(count)
	}
}

// release drops the first held packets.
func (s *session) release(count int) {
	for i := range count {
		s.r.heldBytes -= s.held[i].memory()
	}
	clear(s.held[:count])
	if s.held = s.held[count:]; len(s.held) == 0 {
		s.held = nil
	}
}

// runBefore returns the first block of the unbroken run of held ones that leads up to seq.
func (s *session) runBefore(seq uint64) uint64 {
	for at := s.heldAfter(seq) - 1; at >= 0 && s.held[at].end == seq; at-- {
		seq = s.held[at].seq
	}
	return seq
}

func (s *session) scheduleRepairs() {
	r, repair := s.r, &s.repair
	if s.next >= s.highest {
		repair.missing, repair.due, s.retry.Due = false, pace.Never, pace.Never
		return
	}
	if !repair.missing {
		repair.missing, s.progress = true, r.now
	}
	if repair.asked < s.highest && repair.due == pace.Never {
		repair.due = r.now + minRepairDelay + time.Duration(r.Random.Int64N(int64(maxRepairDelay-minRepairDelay)))
	}
	r.wake(repair.due)
}

func (s *session) askForRepairs() {
	now, repair := s.r.now, &s.repair
	longest := longestRetry
	if now-s.progress < longestRetry {
		longest = firstRetry // answers are coming, so there is no cause to back off
	}
	if s.retry.Fire(now, longest) {
		s.request(s.next, repair.asked)
	}
	if now >= repair.due {
		repair.asked, repair.due = s.request(max(s.next, repair.asked), s.highest), pace.Never
		if s.retry.Due == pace.Never {
			s.retry.Start(now+firstRetry, 2*firstRetry)
		}
	}
	s.scheduleRepairs()
}

// request asks for the holes between two blocks, and returns how far it got.
func (s *session) request(from, to uint64) uint64 {
	r := s.r
	r.requests, r.scratch = r.requests[:0], slices.Grow(r.scratch[:0], maxRequests*mold.HeaderSize)
	for at := s.heldAfter(from); from < to && len(r.requests) < maxRequests; {
		end := min(to, from+mold.MaxCount)
		if at < len(s.held) {
			if s.held[at].seq <= from {
				from = s.held[at].end
				at++
				continue
			}
			end = min(end, s.held[at].seq)
		}
		r.scratch = mold.Header{Session: s.id, Seq: from, Count: uint16(end - from)}.Append(r.scratch)
		r.requests, from = append(r.requests, r.scratch[len(r.scratch)-mold.HeaderSize:]), end
	}
	if len(r.requests) > 0 {
		r.stats.RepairRequests += uint64(len(r.requests))
		r.Out.SendTo(s.publisher, r.requests)
	}
	return from
}
