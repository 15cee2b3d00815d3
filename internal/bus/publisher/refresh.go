package publisher

import (
	"slices"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/message"
)

// One step sends about a batch, however large the values are.
const stepBytes = 64 << 10

// refresh is the state of one group's refreshes, of which one runs at a time.
type refresh struct {
	patterns block.Patterns
	running  bool
	next     *topic
}

func (g *group) refreshing() bool { return g.refresh.running || g.Refreshes.Asked() }

func (p *Publisher) refreshing() bool {
	return slices.ContainsFunc(p.groups, (*group).refreshing)
}

func (p *Publisher) continueRefresh(g *group, now time.Duration) {
	r := &g.refresh
	for step, sent := 0, 0; step < stepTopics && sent < stepBytes && g.refreshing() && p.refreshBudget.Allows(now); step++ {
		switch t := r.next; {
		case !r.running:
			*r = refresh{patterns: g.Refreshes.Start(g.Next()), running: true, next: g.newest}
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
		if p.block[0] == block.RefreshStart {
			cost += p.announce(g, now)
		}
		p.refreshBudget.Spend(cost, now)
		sent += cost
	}
}
