// Package receiver turns packets into each session's ordered input, as a machine without
// goroutines, sockets or a clock. A packet passes through these stages:
//
//	receiver.go  finds its session, or starts one
//	join.go      holds it until it is known where in the session to begin
//	order.go     holds it until all before it have come, and asks for those
//	deliver.go   puts fragments together and yields its blocks
//
// Where there are gateways, interest.go tells them what is wanted and forwarded.go follows what they send.
package receiver

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/mold"
	"github.com/spillway/spillway/internal/bus/settings"
)

const (
	// Three heartbeats of an idle publisher, and half of a fourth interval to spare.
	discovery    = 350 * time.Millisecond
	syncDeadline = 10 * time.Second

	// Silence and the other slow timers are looked at this often.
	sweepInterval = 50 * time.Millisecond
	// The receiver's own clock advances by at most this much between calls. Time in which
	// it was not listening must not count against a publisher.
	maxClockStep = 2 * sweepInterval

	// Each session takes under 1 KiB, apart from the buffers that Window bounds.
	maxSessions = 16384
	// The bytes of a refresh request that are not its patterns.
	refreshOverhead = mold.HeaderSize + mold.LengthSize + 11
)

// Ports is how a [Receiver] acts on the world.
type Ports struct {
	Out    medium.Sender
	Yield  func(input.Input)
	Report func(error) // takes each fault that Stats.Malformed counts
	Random *rand.Rand
	// Gateway makes it a gateway's receiver, which takes only its own site's publishers and other gateways' presence.
	Gateway bool
}

// Stats is what a receiver has seen.
type Stats struct {
	Packets, Bytes, Messages   uint64
	RepairRequests             uint64
	Gaps, LostBlocks           uint64
	Malformed                  uint64
	LiveSources, SilentSources int
	Behind                     bool  // some session may have sent what has not been delivered, a while ago
	Gateways                   int   // that it tells what it wants
	Sessions                   int   // those still being joined too
	Buffered                   int64 // bytes of early packets and of fragments
}

// Receiver is driven from one goroutine at a time.
type Receiver struct {
	Ports
	settings settings.Settings
	patterns block.Patterns // as refresh requests state them
	stats    Stats

	instant time.Duration // the driver's time
	now     time.Duration // the receiver's own, which stands still while it is not called
	due     time.Duration // on its own clock
	synced  bool

	sessions   []*session
	byID       map[mold.Session]*session
	past       past
	lastSource input.Source

	heldBytes, fragmentBytes int64 // in all sessions

	interest interest

	scratch  []byte
	requests [][]byte
}

// New returns a receiver that began to listen at an instant.
func New(s settings.Settings, patterns []string, ports Ports, instant time.Duration) *Receiver {
	r := &Receiver{
		Ports: ports, settings: s, patterns: slices.Clone(patterns), instant: instant, due: sweepInterval,
		byID: map[mold.Session]*session{}, past: past{horizon: instant, byID: map[mold.Session]*remains{}},
	}
	r.interest.init(ports.Random.Uint64())
	if len(r.patterns.String()) > s.PacketSize-refreshOverhead {
		r.patterns = block.Everything()
	}
	return r
}

// Stats returns the counts so far.
func (r *Receiver) Stats() Stats {
	s := r.stats
	s.Gateways = len(r.interest.gateways)
	s.Sessions, s.Buffered = len(r.sessions), r.heldBytes+r.fragmentBytes
	return s
}

func (r *Receiver) advance(instant time.Duration) {
	r.now += min(instant-r.instant, maxClockStep)
	r.instant = instant
}

// Receive takes one packet, and keeps no reference to it.
func (r *Receiver) Receive(packet medium.Packet, instant time.Duration) {
	r.advance(instant)
	r.stats.Packets++
	r.stats.Bytes += uint64(len(packet.Data))
	if err := r.receive(packet); err != nil {
		r.fault(fmt.Errorf("packet from %s: %w", packet.From, err))
	}
}

func (r *Receiver) receive(packet medium.Packet) error {
	if r.Gateway && len(packet.Data) > 0 && packet.Data[0] == mold.Forwarder {
		return nil
	}
	p, err := block.Decode(packet.Data)
	if err != nil {
		return err
	}
	unicast := packet.Group == medium.Unicast
	if p.IsRequest() || p.Seq == mold.Unsequenced && !unicast {
		return errors.New("it is a request, or has lost its blocks")
	}
	s := r.byID[p.Session]
	switch {
	case s == nil && unicast:
		return nil // a late answer
	case s == nil && len(r.sessions) >= maxSessions:
		return fmt.Errorf("its session is over the limit of %d", maxSessions)
	case s == nil:
		if s = r.meet(&p, packet); s == nil {
			return nil
		}
	case s.publisher != packet.From:
		return fmt.Errorf("session %q belongs to %s", s.id[:], s.publisher)
	}
	if unicast {
		err = s.receiveAnswer(&p)
	} else {
		s.receiveMulticast(&p)
	}
	s.review()
	return err
}

func (r *Receiver) fault(err error) {
	r.stats.Malformed++
	r.Report(err)
}

// Refresh asks every session for a refresh. Unlike the other methods it may be called from Yield.
func (r *Receiver) Refresh() {
	for _, s := range r.sessions {
		if s.phase != joining {
			s.wantRefresh(0)
		}
	}
}

// Deadline returns the instant at which Tick is next due.
func (r *Receiver) Deadline() time.Duration { return r.instant + (r.due - r.now) }

// Tick does what is due. The driver calls it after each batch of packets, and at the deadline.
func (r *Receiver) Tick(instant time.Duration) {
	if r.advance(instant); r.now >= r.due {
		r.due = r.now + sweepInterval
		if r.now < discovery {
			r.wake(discovery)
		}
		for _, s := range r.sessions {
			s.tick()
		}
		r.tellGateways()
		r.stats.Behind = slices.ContainsFunc(r.sessions, (*session).behind)
		r.sessions = slices.DeleteFunc(r.sessions, func(s *session) bool { return s.phase == over })
	}
	if !r.synced && r.now >= discovery {
		r.sync()
	}
}

func (r *Receiver) wake(due time.Duration) { r.due = min(r.due, due) }

func (r *Receiver) sync() {
	if r.now < syncDeadline && slices.ContainsFunc(r.sessions, (*session).awaited) {
		return
	}
	for _, s := range r.sessions {
		if s.phase == joining {
			s.giveUp() // so that the consumer knows of a source that it lacks
		}
	}
	r.synced = true
	r.Yield(input.Input{Kind: input.Synced})
}
