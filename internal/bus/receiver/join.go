package receiver

import (
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/mold"
	"github.com/spillway/spillway/internal/bus/pace"
)

// A publisher counts the time listened back from when it reads the request, which is later than
// it was written. So a receiver overstates the time by a margin, and believes only an answer that
// came back within it. The margin starts at a LAN's round trip, and one slow answer cannot make it huge.
const (
	firstMargin     = 500 * time.Microsecond
	maxMarginGrowth = 8
)

type joinState struct {
	margin time.Duration
	least  time.Duration // no request with this margin has stated less
}

// meet starts a session from its first packet to be heard, or returns nil if that is an echo of the past.
func (r *Receiver) meet(p *mold.Packet, packet medium.Packet) *session {
	old := r.past.byID[p.Session]
	if old != nil && (old.ended || p.End() <= old.next && p.Seq != old.next) {
		return nil
	}
	r.lastSource++
	s := &session{
		r: r, id: p.Session, publisher: packet.From, group: packet.Group, source: r.lastSource,
		highest: p.End(), heard: r.now, join: joinState{margin: firstMargin},
		retry: pace.Stopped(), repair: repairState{due: pace.Never}, refresh: refreshState{retry: pace.Stopped()},
	}
	r.sessions, r.byID[s.id] = append(r.sessions, s), s
	if s.id[0] == mold.Gateway && !r.Gateway {
		r.meetGateway(s)
	}
	switch {
	case old != nil: // Abandoned has told of the loss up to here
		s.begin(max(p.Seq, old.next))
	case p.Seq == mold.First && !r.past.moved:
		s.begin(mold.First)
	default:
		s.startJoin(joining)
	}
	return s
}

func (s *session) startJoin(phase phase) {
	s.phase, s.progress = phase, s.r.now
	s.retry.Start(s.r.now, firstRetry)
	s.r.wake(s.r.now)
}

func (s *session) listened() time.Duration { return s.r.instant - s.r.past.horizon }

func (s *session) askToJoin() {
	if !s.retry.Fire(s.r.now, longestRetry) {
		return
	}
	var join block.Join
	if s.phase == joining {
		join.Listened = s.listened() + s.join.margin
	}
	s.send(join.Append(nil))
}

func (s *session) welcomed(w block.Welcome) {
	switch late := s.listened() - w.Listened; {
	case s.phase == rejoining && w.Listened == 0 && w.Start > s.next:
		s.jump(w.Start)
	case s.phase != joining:
	case w.Gone:
		s.beginWithGap(w.Start)
	case late <= 0 || w.Start == mold.First:
		if s.ending && w.Start >= s.highest {
			s.forget() // it had said its all before this receiver began
			return
		}
		s.begin(w.Start)
	case w.Listened >= s.join.least:
		s.join.margin = min(2*(s.join.margin+late), maxMarginGrowth*s.join.margin)
		s.join.least = s.listened() + s.join.margin
		s.startJoin(joining)
	}
}

// begin tells the consumer of the session, and delivers it from a block on.
func (s *session) begin(start uint64) {
	s.announce(start)
	s.drain()
}

// beginWithGap begins with what is at hand before the head of the stream, when nobody can say what was missed.
func (s *session) beginWithGap(head uint64) {
	if s.announce(s.runBefore(head)); s.next != mold.First {
		s.gap(0, 0)
	}
	s.drain()
}

func (s *session) announce(start uint64) {
	s.flowFrom(start)
	s.catchUp = s.highest
	if s.count(+1); s.id[0] == mold.Forwarder {
		s.yield(input.Forwarded, nil)
	}
	if start == mold.First {
		s.yield(input.Opened, nil)
		return
	}
	s.wantRefresh(0)
	s.yield(input.Joined, nil)
}

func (s *session) flowFrom(start uint64) {
	s.phase, s.next, s.highest = flowing, start, max(s.highest, start)
	s.retry, s.repair = pace.Stopped(), repairState{due: pace.Never}
}

// jump goes on from the head of the stream, or from as far before it as all is at hand.
// To go on from the oldest block that could be had would only lead to the next gap.
func (s *session) jump(head uint64) {
	start := max(s.runBefore(head), s.next)
	lost := start - s.next
	if s.flowFrom(start); lost > 0 {
		s.gap(lost, 0)
	}
	s.drain()
}

// giveUp does without the answers of a publisher that gives none.
func (s *session) giveUp() {
	if s.phase == joining {
		s.beginWithGap(s.highest)
	} else {
		s.jump(s.highest)
	}
	s.review()
}

// gap reports a loss, and asks for a refresh after a delay.
func (s *session) gap(lost uint64, delay time.Duration) {
	s.r.stats.Gaps++
	s.r.stats.LostBlocks += lost
	s.dropAssembly()
	s.refresh.running = false
	s.wantRefresh(delay)
	s.yieldLoss(input.Gap)
}
