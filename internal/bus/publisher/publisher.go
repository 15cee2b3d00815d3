// Package publisher is all that a publisher does, as a machine without goroutines, sockets or
// a clock: it gives messages their identity, holds each topic's state, and refreshes it on request.
package publisher

import (
	"container/list"
	"errors"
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
	"github.com/spillway/spillway/message"
)

// ErrClosed is the error of a write after [Publisher.Close].
var ErrClosed = errors.New("the publisher is closed")

// Publisher is driven from one goroutine at a time. What is written to it
// goes out when a batch is full, and otherwise at the next Flush or Tick.
type Publisher struct {
	*Author // its own
	// Epoch is the time of day at instant zero, in nanoseconds since 1970. The driver keeps it right.
	Epoch int64
	// Live is charged for every write. The driver holds writers back until it allows more.
	Live pace.Budget

	settings      settings.Settings
	groups        []*group
	repairs       *sender.Repairs
	refreshBudget pace.Budget
	closing       closing
	stats         Stats
	announcement  message.Envelope // its kind is 0 without a source name

	random     *rand.Rand
	topicCount int
	parting    []*topic  // of authors that have ended
	idle       list.List // of tombstones and event topics, the longest unwritten first
	floor      uint64    // the highest sequence of any topic released
	lastTime   int64

	// Scratch, so that a write allocates nothing.
	block, extensions []byte
	slots             []int32
}

// group is a session and the topics that it carries.
type group struct {
	*sender.Session
	newest  *topic
	refresh refresh
}

// New starts a session on each group. The first Tick announces them.
func New(s settings.Settings, out medium.Sender, random *rand.Rand, now time.Duration) *Publisher {
	p := &Publisher{
		random: random, Live: pace.NewBudget(s.Rate),
		settings: s, repairs: sender.NewRepairs(s.RepairRate, out), refreshBudget: pace.NewBudget(s.RefreshRate),
	}
	p.Author = p.NewAuthor(0)
	for index := range s.Groups {
		p.groups = append(p.groups, &group{Session: sender.NewSession(mold.NewSession(random), index, &s, out, &p.stats.Sent, now)})
	}
	return p
}

// Receive takes a receiver's request, which the next Tick serves. It counts and reports a malformed one.
func (p *Publisher) Receive(packet medium.Packet, now time.Duration) error {
	if err := p.receive(packet, now); err != nil {
		p.stats.Malformed++
		return fmt.Errorf("packet from %s: %w", packet.From, err)
	}
	return nil
}

func (p *Publisher) receive(packet medium.Packet, now time.Duration) error {
	session, control, err := p.repairs.Serve(packet, p.session, now)
	switch {
	case control == nil:
	case control[0] != block.RefreshRequest:
		err = sender.NotARequest(control)
	case p.closing.phase == open:
		err = session.Refreshes.Request(control[1:])
	}
	if err == nil {
		p.closing.lastRequest = now
	}
	return err
}

func (p *Publisher) session(id mold.Session) *sender.Session {
	if at := slices.IndexFunc(p.groups, func(g *group) bool { return g.ID == id }); at >= 0 {
		return p.groups[at].Session
	}
	return nil
}

// Flush sends all that has been written.
func (p *Publisher) Flush(now time.Duration) {
	for _, g := range p.groups {
		g.Flush(now)
	}
}

// Batches returns the number of times that new blocks were sent, which tells a driver when it has spent time on that.
func (p *Publisher) Batches() uint64 { return p.stats.Sent.Batches }

// Tick sends all that has been written, and does a bounded part of the work that is due.
func (p *Publisher) Tick(now time.Duration) {
	if p.closing.phase < lingering {
		p.releaseIdle(now)
		for _, g := range p.groups {
			p.continueRefresh(g, now)
		}
	}
	for _, g := range p.groups {
		g.Tick(now)
	}
	p.repairs.Tick(now)
	p.continueClosing(now)
}

// Deadline returns when Tick is next due. It is never more than a heartbeat away.
func (p *Publisher) Deadline(now time.Duration) time.Duration {
	due := min(p.repairs.Deadline(now), p.closeDeadline())
	for _, g := range p.groups {
		due = min(due, g.Deadline())
	}
	if p.closing.phase < lingering {
		due = min(due, p.releaseDeadline(now))
		if p.refreshing() {
			due = min(due, p.refreshBudget.ResumeAt(now))
		}
	}
	return due
}

// Stats is what a publisher has done.
type Stats struct {
	Messages, Refreshes, Malformed uint64
	Sent, Repaired                 sender.Traffic
	RepairRequests, Gone           uint64
	Askers                         []sender.Asker
	Topics                         int
}

// Stats returns the counts so far.
func (p *Publisher) Stats() Stats {
	s := p.stats
	s.Repaired, s.RepairRequests, s.Gone, s.Askers = p.repairs.Sent, p.repairs.Requests, p.repairs.Gone, p.repairs.Askers()
	s.Topics = p.topicCount
	return s
}
