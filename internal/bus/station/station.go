// Package station is a gateway's end of the bus, as a machine without goroutines, sockets or a clock: it makes
// the gateway known, keeps the book of what receivers want, and has the sessions that carry other sites' topics.
package station

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/mold"
	"github.com/spillway/spillway/internal/bus/pace"
	"github.com/spillway/spillway/internal/bus/sender"
	"github.com/spillway/spillway/internal/bus/settings"
)

// Each presence says all that the one before did, so few need to be kept.
const presenceWindow = 64 << 10

// Station is driven from one goroutine at a time.
type Station struct {
	Book
	// Live is charged for all that is written. The writer holds back until it allows more.
	Live pace.Budget

	settings settings.Settings
	out      medium.Sender
	random   *rand.Rand
	repairs  *sender.Repairs
	sent     sender.Traffic
	presence *Carrier
	carriers []*Carrier
	scratch  []byte
}

// Carrier is a session on each group.
type Carrier struct {
	station  *Station
	Sessions []*sender.Session
	goneAt   time.Duration // once it has ended
}

// New returns a station that tells a listener of receivers' interest.
func New(s settings.Settings, out medium.Sender, random *rand.Rand, listener Listener, now time.Duration) *Station {
	st := &Station{Book: newBook(listener), Live: pace.NewBudget(s.Rate), settings: s, out: out, random: random, repairs: sender.NewRepairs(s.RepairRate, out)}
	s.Window = presenceWindow
	st.presence = st.open(mold.Gateway, &s, now)
	return st
}

// Open starts the sessions for one other site.
func (s *Station) Open(now time.Duration) *Carrier { return s.open(mold.Forwarder, &s.settings, now) }

func (s *Station) open(class byte, with *settings.Settings, now time.Duration) *Carrier {
	c := &Carrier{station: s, goneAt: pace.Never}
	for group := range with.Groups {
		id := mold.NewSession(s.random)
		id[0] = class
		c.Sessions = append(c.Sessions, sender.NewSession(id, group, with, s.out, &s.sent, now))
	}
	s.carriers = append(s.carriers, c)
	return c
}

// Everywhere stands for every group.
const Everywhere = -1

// Append adds a block to the session of a group. It goes out when a batch is full, or at the next Tick.
func (c *Carrier) Append(group int, data []byte, now time.Duration) {
	sessions := c.Sessions
	if group != Everywhere {
		sessions = sessions[group : group+1]
	}
	for _, session := range sessions {
		c.station.Live.Spend(session.Append(data, now), now)
	}
}

// End ends the sessions, which stay for a moment to be repaired.
func (c *Carrier) End(now time.Duration) {
	if c.goneAt == pace.Never {
		c.goneAt = now + c.station.settings.Linger
		for _, session := range c.Sessions {
			session.End(now)
		}
	}
}

// Announce sends the payload of a presence block.
func (s *Station) Announce(payload []byte, now time.Duration) {
	s.scratch = append(append(s.scratch[:0], block.Presence), payload...)
	s.presence.Append(Everywhere, s.scratch, now)
}

// Close ends every session. Nothing more may be written, and the driver goes on until Closed.
func (s *Station) Close(now time.Duration) {
	for _, c := range s.carriers {
		c.End(now)
	}
}

// Closed reports whether the station has nothing more to send.
func (s *Station) Closed() bool { return len(s.carriers) == 0 }

// Receive takes a receiver's request.
func (s *Station) Receive(packet medium.Packet, now time.Duration) error {
	session, control, err := s.repairs.Serve(packet, s.session, now)
	switch {
	case control == nil:
	case control[0] == block.RefreshRequest:
		err = session.Refreshes.Request(control[1:])
	case control[0] == block.RecallRequest:
		err = s.takeRecalls(control[1:])
	case control[0] == block.InterestRequest:
		var interest block.Interest
		if interest, err = block.DecodeInterest(control[1:]); err == nil {
			var receipt block.Receipt
			receipt, err = s.takeInterest(&interest, now)
			s.scratch = mold.AppendUnsequenced(s.scratch[:0], session.ID, receipt.Append(nil))
			s.out.SendTo(packet.From, [][]byte{s.scratch})
		}
	default:
		err = sender.NotARequest(control)
	}
	if err != nil {
		return fmt.Errorf("packet from %s: %w", packet.From, err)
	}
	return nil
}

func (s *Station) session(id mold.Session) *sender.Session {
	for _, c := range s.carriers {
		if at := slices.IndexFunc(c.Sessions, func(session *sender.Session) bool { return session.ID == id }); at >= 0 {
			return c.Sessions[at]
		}
	}
	return nil
}

// Tick sends all that has been written, and what else is due.
func (s *Station) Tick(now time.Duration) {
	s.carriers = slices.DeleteFunc(s.carriers, func(c *Carrier) bool {
		for _, session := range c.Sessions {
			if session.Tick(now); now >= c.goneAt {
				s.repairs.Forget(session)
			}
		}
		return now >= c.goneAt
	})
	s.repairs.Tick(now)
}

// Deadline returns when Tick is next due.
func (s *Station) Deadline(now time.Duration) time.Duration {
	due := s.repairs.Deadline(now)
	for _, c := range s.carriers {
		for _, session := range c.Sessions {
			due = min(due, session.Deadline())
		}
	}
	return due
}
