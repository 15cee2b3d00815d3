package wan

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/stream"
)

const (
	// An advert outlives the path to its gateway by this much, since it may have come ahead of the one that shows that path.
	advertRetention = time.Minute
	maxNodes        = 1024
	// For this long after its start a gateway's window is passed over for that of an older one at its site.
	youth = 10 * time.Minute
)

// topology is what each gateway has said of its links. All see the same, so their paths agree.
type topology struct {
	self    *node
	nodes   map[uint64]*node
	changed bool // since paths were last chosen
}

type node struct {
	stream.Advert
	reachable bool
	changedAt time.Duration // when it last became so, or ceased to be
	sibling   bool          // it has been heard on this bus
}

func (t *topology) init(id uint64, site string, now time.Time) {
	t.self = &node{Advert: stream.Advert{Node: id, Site: site, Young: uint64(now.UnixMilli())}, reachable: true, sibling: true}
	t.nodes = map[uint64]*node{id: t.self}
}

// distances returns the cost from the nearest of some nodes to each other. A link counts only if both its ends tell of it.
func (t *topology) distances(from func(*node) bool) map[uint64]int {
	settled, frontier := map[uint64]int{}, map[uint64]int{}
	for id, n := range t.nodes {
		if from(n) {
			frontier[id] = 0
		}
	}
	for len(frontier) > 0 {
		id := slices.MinFunc(slices.Collect(maps.Keys(frontier)), func(a, b uint64) int { return cmp.Compare(frontier[a], frontier[b]) })
		settled[id] = frontier[id]
		delete(frontier, id)
		for _, edge := range t.nodes[id].Edges {
			_, done := settled[edge.Node]
			if known, seen := frontier[edge.Node]; !done && t.links(edge.Node, id) && (!seen || settled[id]+edge.Cost < known) {
				frontier[edge.Node] = settled[id] + edge.Cost
			}
		}
	}
	return settled
}

// unreachable is the worst rank.
const unreachable = math.MaxUint64

// rank says how short the longest window is that a site's topics can be had from.
func (t *topology) rank(site string) (eldest uint64) {
	eldest = unreachable
	for _, n := range t.nodes {
		if n.reachable && n.Site == site {
			eldest = min(eldest, n.Young)
		}
	}
	return eldest
}

// towards returns the cost from each node to the nearest that a site's topics are taken from: any that is not young, or else the eldest.
func (t *topology) towards(site string) map[uint64]int {
	eldest := t.rank(site)
	return t.distances(func(n *node) bool { return n.reachable && n.Site == site && n.Young == eldest })
}

func (t *topology) links(from, to uint64) bool {
	n := t.nodes[from]
	return n != nil && slices.ContainsFunc(n.Edges, func(edge stream.Edge) bool { return edge.Node == to })
}

func (t *topology) sorted() []*node {
	return slices.SortedFunc(maps.Values(t.nodes), func(a, b *node) int { return cmp.Compare(a.Node, b.Node) })
}

// pushes returns what one site's gateways make this one's want.
func (t *topology) pushes(from string) (patterns []string) {
	for _, n := range t.nodes {
		for _, edge := range n.Edges {
			if to := t.nodes[edge.Node]; n.reachable && n.Site == from && to != nil && to.Site == t.self.Site {
				patterns = append(patterns, edge.Push...)
			}
		}
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

// advertise tells everybody of this gateway's links, after one has come up or ended.
func (g *Gateway) advertise() {
	self := g.topology.self
	self.Seq, self.Edges, g.topology.changed = self.Seq+1, nil, true
	for l := range g.upLinks {
		self.Edges = append(self.Edges, stream.Edge{Node: l.peer.Node, Cost: l.cost(), Push: l.terms.Push})
	}
	g.flood(self, nil)
}

func (g *Gateway) flood(n *node, except *Link) {
	for l := range g.upLinks {
		if l != except {
			l.control = n.Append(l.control)
		}
	}
}

func (g *Gateway) upLinks(yield func(*Link) bool) {
	for _, l := range g.links {
		if l.Up() && !yield(l) {
			return
		}
	}
}

func (g *Gateway) takeAdvert(advert stream.Advert, from *Link) error {
	t := &g.topology
	n := t.nodes[advert.Node]
	switch {
	case n == t.self || n != nil && advert.Seq <= n.Seq:
		return nil
	case n != nil && advert.Site != n.Site:
		return errors.New("a gateway has changed its site")
	case n == nil && len(t.nodes) >= maxNodes:
		g.warn("there are more gateways than the limit", "limit", maxNodes)
		return nil
	case n == nil:
		n = &node{changedAt: g.steady}
		t.nodes[advert.Node] = n
	}
	n.Advert, t.changed = advert, true
	g.flood(n, from)
	return nil
}

// markReachable floods the adverts of the nodes that have become so, which others may have forgotten.
func (g *Gateway) markReachable() {
	t := &g.topology
	reached := t.distances(func(n *node) bool { return n == t.self })
	for _, n := range t.sorted() {
		if _, reachable := reached[n.Node]; reachable != n.reachable {
			if n.reachable, n.changedAt = reachable, g.steady; reachable {
				g.flood(n, nil)
			}
		}
	}
}

// reviewTopology forgets gateways that have gone, and looks for one that has this site's name but not its bus.
func (g *Gateway) reviewTopology() {
	const patience = 3 * time.Second
	t := &g.topology
	if t.self.Young != 0 && g.steady >= youth {
		t.self.Young = 0
		g.advertise()
	}
	for _, n := range t.sorted() {
		switch age := g.steady - n.changedAt; {
		case !n.reachable && age >= advertRetention:
			delete(t.nodes, n.Node)
			delete(g.twins, n.Node)
		case n.reachable && n.Site == g.config.Site && !n.sibling && age >= patience:
			const text = "a gateway that is not on this bus has the same site name; give each bus its own gateway.site"
			g.warn(text, "site", n.Site)
			for _, l := range slices.Collect(g.upLinks) {
				if l.peer.Node == n.Node {
					l.end(&stream.Reason{Code: stream.CodeInvalid, Text: text}, true)
				}
			}
		}
	}
}
