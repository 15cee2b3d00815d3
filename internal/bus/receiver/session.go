package receiver

import (
	"fmt"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/mold"
	"github.com/spillway/spillway/internal/bus/pace"
)

// A session that has been silent for this long is given up.
const abandonAfter = time.Minute

type phase uint8

const (
	joining   phase = iota // asking where to begin; the consumer does not know of the session yet
	flowing                // delivering, and repairing holes
	rejoining              // the next block is gone; asking where the stream is now
	over
)

// session is what a receiver knows of one publisher on one group. Its times are on the receiver's own clock.
type session struct {
	r         *Receiver
	id        mold.Session
	publisher medium.Address
	group     int
	source    input.Source
	phase     phase

	next    uint64 // the block to deliver next; 0 while joining
	highest uint64 // the block after the last that is known to have been sent
	ending  bool   // no block will follow that
	held    []heldPacket

	heard   time.Duration
	silent  bool
	catchUp uint64 // until next is here, the consumer is behind on what was sent before the session was heard

	progress time.Duration // when next last moved, or began to be waited for
	retry    pace.Backoff  // of the join or the repairs that are outstanding
	join     joinState
	repair   repairState
	refresh  refreshState
	assembly assembly
	carriage block.Carriage // of a forwarder, once it has said
}

func (s *session) yield(kind input.Kind, payload []byte) {
	if s.id[0] == mold.Gateway && kind != input.Present { // it holds no topics, so all that matters is whether it is there
		if kind != input.Silent && kind != input.Ended {
			return
		}
		kind, payload = input.Present, nil
	}
	s.r.Yield(input.Input{Source: s.source, Kind: kind, Payload: payload})
}

func (s *session) yieldLoss(kind input.Kind) {
	s.yield(kind, []byte(s.r.settings.Groups[s.group].String()))
}

func (s *session) receiveMulticast(p *mold.Packet) {
	// A repair, being of older blocks, does not show that live data gets through.
	if end := p.End(); end > s.highest || p.Seq == s.highest {
		if s.silent && s.quiet() {
			s.catchUp = end
		}
		s.heard, s.highest = s.r.now, end
		s.ending = s.ending || p.Count == mold.EndOfSession
	}
	s.accept(p)
}

func (s *session) receiveAnswer(p *mold.Packet) error {
	switch {
	case p.Seq == mold.Unsequenced:
		data, _ := p.Blocks.Cut()
		if data[0] == block.InterestAnswer {
			return s.r.takeReceipt(s.publisher, data[1:])
		}
		if data[0] != block.JoinAnswer {
			return fmt.Errorf("block type %#02x is not an answer", data[0])
		}
		welcome, err := block.DecodeWelcome(data[1:])
		if err == nil {
			s.welcomed(welcome)
		}
		return err
	case len(p.Blocks) > 0:
		s.highest = max(s.highest, p.End())
		s.accept(p)
	case p.Seq > s.next && s.phase == flowing:
		s.startJoin(rejoining)
	}
	return nil
}

func (s *session) quiet() bool { return s.r.now-s.heard >= s.r.settings.SilentAfter }

// awaited reports whether Synced has to wait for the session.
func (s *session) awaited() bool {
	return s.phase != over && !s.silent && (s.phase != flowing || s.next < s.catchUp || s.refresh.owed)
}

// behind reports whether the session has been unheard, or unrepaired, for longer than three idle heartbeats.
func (s *session) behind() bool {
	return s.phase != over && s.id[0] != mold.Gateway && (s.phase != flowing || s.r.now-s.heard >= discovery || s.next < s.highest && s.r.now-s.progress >= sweepInterval)
}

// review draws the conclusions from a change of position.
func (s *session) review() {
	if s.phase != flowing {
		return
	}
	if s.silent && !s.quiet() && s.next >= s.catchUp {
		s.setSilent(false, input.Resumed)
	}
	if s.ending && s.next >= s.highest {
		s.yield(input.Ended, nil)
		s.forget()
		return
	}
	s.scheduleRepairs()
}

func (s *session) setSilent(silent bool, news input.Kind) {
	s.count(-1)
	s.silent = silent
	s.count(+1)
	s.yield(news, nil)
}

func (s *session) count(change int) {
	switch {
	case s.id[0] == mold.Gateway:
	case s.silent:
		s.r.stats.SilentSources += change
	default:
		s.r.stats.LiveSources += change
	}
}

func (s *session) tick() {
	r := s.r
	if s.phase == over {
		return
	}
	if (s.phase != flowing || s.repair.missing) && r.now-s.progress >= r.settings.RepairDeadline {
		if s.giveUp(); s.phase == over {
			return
		}
	}
	if s.phase != joining && s.quiet() {
		if !s.silent {
			s.setSilent(true, input.Silent)
		}
		if r.now-s.heard >= r.settings.SilentAfter+abandonAfter {
			s.yieldLoss(input.Abandoned)
			s.forget()
			return
		}
	}
	if s.phase == flowing {
		s.askForRepairs()
		s.askForRefresh()
	} else {
		s.askToJoin()
	}
	r.wake(s.retry.Due)
	s.trimAssembly()
}

// forget releases all but what keeps the session from being delivered twice.
func (s *session) forget() {
	if s.phase != joining {
		s.count(-1)
	}
	s.phase = over
	s.release(len(s.held))
	s.dropAssembly()
	delete(s.r.byID, s.id)
	s.r.interest.leaveGateway(s)
	s.r.past.add(remains{id: s.id, next: s.next, ended: s.ending, forgotten: s.r.instant})
}

func (s *session) send(control []byte) {
	r := s.r
	r.scratch = mold.AppendUnsequenced(r.scratch[:0], s.id, control)
	r.requests = append(r.requests[:0], r.scratch)
	r.Out.SendTo(s.publisher, r.requests)
}
