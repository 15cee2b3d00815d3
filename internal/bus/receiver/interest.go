package receiver

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/mold"
	"github.com/spillway/spillway/internal/bus/pace"
	"github.com/spillway/spillway/message"
)

const (
	// A new gateway must have heard from every receiver before it forwards, half a second after its start.
	keepAlive = 250 * time.Millisecond
	// This many packets of changes go at once, so that they fit a gateway's stock receive buffer.
	interestBurst = 32
	// A site that has had no forwarder for this long is not recalled.
	recallRetention = 24 * time.Hour
)

// FirstOrder is that of a receiver that wants nothing yet.
const FirstOrder = 1

// interest is what a receiver wants from other sites. It tells each gateway by unicast, so a bus without one carries nothing for it.
type interest struct {
	id        uint64
	order     uint64                   // names the interest as it is now
	wanted    map[string]time.Duration // the driver's instant since when
	attempts  uint64
	gateways  []*gateway
	recalls   map[uint64]recall
	farewells []medium.Packet
}

type recall struct {
	block.Recall
	heard time.Duration
}

// gateway is the row of changes that one gateway is told.
type gateway struct {
	sessions     []*session // one for each group
	attempt      uint64
	first        uint64   // the number of the first change that it has not acknowledged
	changes      []change // from there on
	sent         int      // of those
	retry        pace.Backoff
	acknowledged time.Duration // the driver's instant when it last did
}

type change struct {
	pattern string
	removed bool
	instant time.Duration
}

func (i *interest) init(id uint64) {
	i.id, i.order, i.wanted, i.recalls = id, FirstOrder, map[string]time.Duration{}, map[uint64]recall{}
}

// Want asks other sites for a pattern, with its events from an instant on. [input.Answered] will tell of the order, which must not fall.
func (r *Receiver) Want(pattern string, order uint64, instant time.Duration) {
	r.interest.wanted[pattern], r.interest.order = instant, order
	r.queueChange(change{pattern: pattern, instant: instant})
}

// Order returns the last order.
func (r *Receiver) Order() uint64 { return r.interest.order }

// Unwant undoes [Receiver.Want].
func (r *Receiver) Unwant(pattern string) {
	delete(r.interest.wanted, pattern)
	r.queueChange(change{pattern: pattern, removed: true})
}

func (r *Receiver) queueChange(c change) {
	for _, g := range r.interest.gateways {
		if g.changes = append(g.changes, c); g.sent == 0 {
			g.retry.Start(r.now, firstRetry)
			r.wake(r.now)
		}
	}
}

// Farewells returns what to send to each gateway, at the packet's From, when nothing is wanted any more. The result is never changed.
func (r *Receiver) Farewells() []medium.Packet { return r.interest.farewells }

func (i *interest) prepareFarewells() {
	i.farewells = nil
	for _, g := range i.gateways {
		leaving := block.Interest{Receiver: i.id, Leaving: true}
		i.farewells = append(i.farewells, medium.Packet{From: g.sessions[0].publisher, Data: mold.AppendUnsequenced(nil, g.sessions[0].id, leaving.Append(nil))})
	}
}

func (i *interest) gatewayAt(address medium.Address) *gateway {
	if at := slices.IndexFunc(i.gateways, func(g *gateway) bool { return g.sessions[0].publisher == address }); at >= 0 {
		return i.gateways[at]
	}
	return nil
}

func (r *Receiver) meetGateway(s *session) {
	g := r.interest.gatewayAt(s.publisher)
	if g == nil {
		g = new(gateway)
		r.interest.gateways = append(r.interest.gateways, g)
		r.startOver(g)
	}
	g.sessions = append(g.sessions, s)
	r.interest.prepareFarewells()
}

func (i *interest) leaveGateway(s *session) {
	i.gateways = slices.DeleteFunc(i.gateways, func(g *gateway) bool {
		g.sessions = slices.DeleteFunc(g.sessions, func(other *session) bool { return other == s })
		return len(g.sessions) == 0
	})
	i.prepareFarewells()
}

func (r *Receiver) startOver(g *gateway) {
	i := &r.interest
	i.attempts++
	*g = gateway{sessions: g.sessions, attempt: i.attempts}
	for _, pattern := range slices.Sorted(maps.Keys(i.wanted)) {
		g.changes = append(g.changes, change{pattern: pattern, instant: i.wanted[pattern]})
	}
	g.retry.Start(r.now, firstRetry)
	r.wake(r.now)
}

func (r *Receiver) tellGateways() {
	for _, g := range r.interest.gateways {
		if g.retry.Fire(r.now, keepAlive) {
			r.sendChanges(g)
			r.sendRecalls(g)
		}
		r.wake(g.retry.Due)
	}
}

// sendChanges sends the first of those that have not been acknowledged, or else only a sign of life.
func (r *Receiver) sendChanges(g *gateway) {
	g.sent = 0
	for range interestBurst {
		part := block.Interest{Receiver: r.interest.id, Attempt: g.attempt, First: g.first + uint64(g.sent)}
		room := r.settings.PacketSize - mold.HeaderSize - mold.LengthSize - block.InterestOverhead
		for ; g.sent < len(g.changes); g.sent++ {
			c := g.changes[g.sent]
			if room -= len(c.pattern) + block.ChangeOverhead; room < 0 {
				break
			}
			part.Changes = append(part.Changes, block.Change{Pattern: c.pattern, Removed: c.removed, Age: max(r.instant-c.instant, 0)})
		}
		if g.sent == len(g.changes) {
			part.Order = r.interest.order
		}
		if g.sessions[0].send(part.Append(nil)); part.Order != 0 {
			return
		}
	}
}

func (r *Receiver) takeReceipt(from medium.Address, payload []byte) error {
	receipt, err := block.DecodeReceipt(payload)
	g := r.interest.gatewayAt(from)
	switch {
	case err != nil || g == nil || receipt.Attempt != g.attempt:
	case receipt.Unknown && g.first > 0: // other sites may have stopped sending meanwhile
		for pattern := range r.interest.wanted {
			r.interest.wanted[pattern] = max(r.interest.wanted[pattern], g.acknowledged)
		}
		r.startOver(g)
		r.Yield(input.Input{Kind: input.Skipped, Payload: block.Skip{Cause: message.LinkLoss, Patterns: block.Everything()}.Append(nil)[1:]})
	case receipt.Next >= g.first && receipt.Next-g.first <= uint64(len(g.changes)):
		g.acknowledged = r.instant
		taken := int(receipt.Next - g.first)
		g.first, g.changes, g.sent = receipt.Next, g.changes[taken:], max(g.sent-taken, 0)
		if len(g.changes) == 0 {
			g.changes = nil
			g.retry.Start(r.now+keepAlive, keepAlive)
		} else if g.sent == 0 {
			g.retry.Start(r.now, firstRetry)
			r.wake(r.now)
		}
	}
	return err
}

func (i *interest) recall(c block.Carriage, now time.Duration) {
	i.recalls[c.Site] = recall{block.Recall{Site: c.Site, Term: c.Term, Mark: cmp.Or(c.Mark, i.recalls[c.Site].Mark)}, now}
}

func (r *Receiver) sendRecalls(g *gateway) {
	i := &r.interest
	maps.DeleteFunc(i.recalls, func(_ uint64, last recall) bool { return r.now-last.heard > recallRetention })
	var recalls []block.Recall
	for _, site := range slices.Sorted(maps.Keys(i.recalls)) {
		recalls = append(recalls, i.recalls[site].Recall)
	}
	for part := range slices.Chunk(recalls, (r.settings.PacketSize-block.InterestOverhead)/block.RecallSize-1) {
		g.sessions[0].send(block.AppendRecalls(nil, i.id, part))
	}
}
