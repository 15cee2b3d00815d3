package fanout

import (
	"slices"
	"time"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/message"
)

// Supplier is a source that sends only what is wanted, as an upstream server does.
// Its methods are called once for each pattern that has subscribers, and must not block.
type Supplier interface {
	// Want returns the number by which [input.Supplied] will tell of the pattern.
	// A client that has come back would like the events of some time before now too.
	Want(pattern string, lookBack time.Duration) (order uint64)
	Release(pattern string)
}

// demand is a pattern that this engine's clients have.
type demand struct {
	subscriptions int
	order         uint64
	resumed       bool // a client has come back to it, and been told that it has missed nothing
}

// supply is an order that the supplier is filling.
type supply struct {
	input.Supply
	since moment
}

func (e *Engine) want(patterns []string, from *Resume) {
	var lookBack time.Duration
	if from != nil {
		lookBack = min(from.LookBack, e.config.ResumeWindow)
	}
	for _, pattern := range e.suppliable(patterns) {
		d := e.demands[pattern]
		if d.subscriptions++; d.subscriptions == 1 {
			d.order = e.config.Supplier.Want(pattern, lookBack)
			e.afar.index(pattern, true)
		}
		setIn(&e.demands, pattern, d)
	}
}

func (e *Engine) release(patterns []string) {
	for _, pattern := range e.suppliable(patterns) {
		d := e.demands[pattern]
		d.subscriptions--
		if e.demands[pattern] = d; d.subscriptions == 0 {
			deleteFrom(&e.demands, pattern)
			e.afar.index(pattern, false)
			e.config.Supplier.Release(pattern)
		}
	}
}

// suppliable leaves out the patterns that are always supplied, as a relay's inboxes are, or never.
func (e *Engine) suppliable(patterns []string) (ordered []string) {
	for _, pattern := range patterns {
		if e.config.Supplier != nil && (!message.IsReserved(pattern) || e.config.Bus && message.IsOneInbox(pattern)) {
			ordered = append(ordered, pattern)
		}
	}
	return ordered
}

func (e *Engine) applySupply(s input.Supply) {
	if patterns, overdue := e.overdue[s.Order]; overdue { // subscriptions have had their marks, and no events
		deleteFrom(&e.overdue, s.Order)
		(*intake)(e).Gap(patterns[message.Disconnected], message.Disconnected)
	}
	if s.Ended {
		deleteFrom(&e.supplies, s.Order)
		return
	}
	known, ok := e.supplies[s.Order]
	if known.Supply = s; !ok {
		known.since = e.moment()
	}
	setIn(&e.supplies, s.Order, known)
	e.wakeGated()
}

func (e *Engine) applyLoss(l input.Loss) {
	cached := e.cache.Pin(l.Name)
	defer e.cache.Unpin(cached)
	switch {
	case l.Ticks:
		e.loseTicks(e.topicOf(cached), l.Count, l.Cause)
	case l.Count == 0 || cached.Vacant(): // wildcards have no channel on which to hear of it
		(*intake)(e).Gap([]string{l.Name}, l.Cause)
	default:
		e.lose(cached, l.Count, l.Cause)
	}
}

// applyDenial follows the eviction of a topic's state. Its channels start afresh, in case it is allowed again.
func (e *Engine) applyDenial(name string) {
	cached := e.cache.Pin(name)
	defer e.cache.Unpin(cached)
	e.topicOf(cached).newest = 0
	for _, was := range slices.Clone(e.topicOf(cached).watchers) {
		c := e.clients[was.client]
		c.shelveLane()
		p := c.plan(c.channels[was.channel].subscription)
		if was.flags&resting != 0 {
			c.endRestsOf(p)
		}
		if was.flags&opened != 0 {
			c.deny(p.id, name, was.channel)
		} else if was.flags&exact != 0 {
			c.deny(p.id, name, 0)
		}
		if c.unwatch(was.channel); was.flags&exact != 0 || !cached.Vacant() {
			c.watch(p, cached, was.flags&exact)
		}
	}
}

// supplyOf returns the least that can be said of the supply of some patterns.
func (e *Engine) supplyOf(patterns []string) (answered, complete bool) {
	if e.config.Bus {
		return e.supplyAfar(patterns)
	}
	answered, complete = true, true
	for _, pattern := range e.suppliable(patterns) {
		s, ok := e.supplies[e.demands[pattern].order]
		answered, complete = answered && ok, complete && s.Complete
	}
	return answered, complete
}

func (e *Engine) suppliedSince(pattern string) moment {
	if e.config.Bus {
		return e.afar.droppedAt(pattern)
	}
	d, demanded := e.demands[pattern]
	if s, ok := e.supplies[d.order]; ok || !demanded {
		return s.since
	}
	return e.never()
}

func (e *Engine) noteOverdue(order uint64, pattern string) {
	patterns := e.overdue[order]
	patterns.add(message.Disconnected, []string{pattern})
	setIn(&e.overdue, order, patterns)
}

// startSupplied begins a snapshot that has had the supplier's answer, or has waited long enough.
func (c *Client) startSupplied(s *snapshot) {
	e := c.engine
	for _, pattern := range e.suppliable(c.patternsOf(s.id)) {
		order := e.demands[pattern].order
		switch supply, answered := e.supplies[order]; {
		case !answered:
			e.noteOverdue(order, pattern)
		case supply.Denied:
			c.deny(s.id, pattern, 0)
		}
	}
	if p := c.plans[s.id]; p != nil {
		p.flags &^= unsupplied
	}
	for number := range c.channelsOf(s.id) {
		w, _ := c.watcher(number)
		w.flags &^= unsupplied
	}
	if s.early {
		s.position = e.position
	}
}
