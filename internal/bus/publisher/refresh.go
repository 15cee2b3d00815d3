package publisher

import (
	"slices"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/message"
)

const (
	// Above this many patterns it is cheaper to send every topic than to match each.
	maxRefreshPatterns = 64
	// One step sends about a batch, however large the values are.
	stepBytes = 64 << 10
)

// refresh is the state of one group's refreshes, of which one runs at a time.
type refresh struct {
	patterns block.Patterns // of the latest to have started
	start    uint64         // the number of its start mark
	running  bool
	next     *topic
	pending  block.Patterns // of all the requests that the next will serve
}

func (r *refresh) request(request block.Refresh) {
	if r.start >= request.From && r.patterns.Cover(request.Patterns) {
		return // the receiver has yet to read a refresh that serves it
	}
	for _, pattern := range request.Patterns {
		if !r.pending.Match(pattern) {
			r.pending = append(r.pending, pattern)
		}
		if len(r.pending) > maxRefreshPatterns {
			r.pending = block.Everything()
		}
	}
}

func (r *refresh) busy() bool { return r.running || len(r.pending) > 0 }

func (p *Publisher) refreshing() bool {
	return slices.ContainsFunc(p.groups, func(g *group) bool { return g.refresh.busy() })
}

func (p *Publisher) continueRefresh(g *group, now time.Duration) {
	r := &g.refresh
	for step, sent := 0, 0; step < stepTopics && sent < stepBytes && r.busy() && p.refreshBudget.Allows(now); step++ {
		switch t := r.next; {
		case !r.running:
			*r = refresh{patterns: r.pending, start: g.Next(), running: true, next: g.newest}
			p.stats.Refreshes++
			p.block = append(append(p.block[:0], block.RefreshStart), r.patterns.String()...)
		case t == nil:
			r.running = false
			p.block = append(append(p.block[:0], block.RefreshEnd), r.patterns.String()...)
		case t.last.Kind == 0 || !r.patterns.Match(t.name):
			r.next = t.older
			continue
		case t.last.Kind == message.Event:
			r.next, p.block = t.older, t.last.Append(append(p.block[:0], block.Position))
		default:
			r.next, p.block = t.older, t.value.AppendBody(t.last.Append(append(p.block[:0], block.Message)))
		}
		cost := g.Append(p.block, now)
		p.refreshBudget.Spend(cost, now)
		sent += cost
	}
}
