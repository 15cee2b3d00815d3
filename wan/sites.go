package wan

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
)

// Every receiver on the bus keeps track of a session for each site.
const maxSites = 256

// site is another one that this gateway has reached.
type site struct {
	name      string
	id        uint64        // on the bus
	paths     []*Link       // the first links of its cheapest paths; none if it is unreachable
	lostAt    time.Time     // when it was last seen to be unreachable
	reachedAt time.Duration // and to be reachable
	rank      uint64
	pushed    []string

	feed      *feed      // nil while nothing here takes its topics
	forwarder *forwarder // nil unless this gateway puts them on its bus
}

func siteID(name string) uint64 { return xxhash.Sum64String(name) }

func (s *site) reachable() bool { return len(s.paths) > 0 }

func (g *Gateway) site(name string) *site {
	if at := slices.IndexFunc(g.sites, func(s *site) bool { return s.name == name }); at >= 0 {
		return g.sites[at]
	}
	return nil
}

func (g *Gateway) feedOf(s *site) *feed {
	if s.feed == nil {
		s.feed = g.newFeed(s.name, false)
	}
	return s.feed
}

// reroute has each site forwarded by the right gateway, and each feed filled through the right link.
func (g *Gateway) reroute() {
	if g.topology.changed {
		g.choosePaths()
	}
	g.sites = slices.DeleteFunc(g.sites, func(s *site) bool {
		if s.reachable() {
			s.reachedAt = g.steady
		} else {
			s.lostAt = g.now
		}
		forgotten := g.steady-s.reachedAt >= g.config.Cache.StaleRetention
		if g.elect(s, forgotten); s.feed != nil {
			s.route(forgotten)
		}
		return forgotten
	})
	if g.home.feed != nil {
		g.home.route(!g.home.reachable())
	}
	if g.home.reachable() {
		g.own.cutOff(nil)
	}
	g.announce()
}

func (g *Gateway) choosePaths() {
	t := &g.topology
	t.changed = false
	g.markReachable()
	for _, n := range t.sorted() {
		switch {
		case !n.reachable || n.Site == g.config.Site || g.site(n.Site) != nil:
		case len(g.sites) >= maxSites:
			g.warn("there are more sites than the limit", "limit", maxSites, "site", n.Site)
		default:
			g.sites = append(g.sites, &site{name: n.Site, id: siteID(n.Site)})
		}
	}
	g.home.paths = g.pathsTo(g.home.name)
	for _, s := range g.sites {
		was := s.reachable()
		if s.paths, s.rank = g.pathsTo(s.name), t.rank(s.name); s.reachable() {
			s.push(t.pushes(s.name), g.now)
		}
		if was && !s.reachable() {
			g.ports.Log.Warn("a site is unreachable", "site", s.name)
		} else if !was && s.reachable() {
			g.ports.Log.Info("a site is reachable", "site", s.name, "via", s.paths[0].peer.Site)
		}
	}
}

func (g *Gateway) pathsTo(site string) (paths []*Link) {
	distances := g.topology.towards(site)
	for l := range g.upLinks {
		if beyond, leads := distances[l.peer.Node]; leads && beyond+l.cost() == distances[g.node] {
			paths = append(paths, l)
		}
	}
	return paths
}

func (s *site) push(patterns []string, now time.Time) {
	if f := s.forwarder; f != nil {
		for _, pattern := range patterns {
			f.want(pattern, now)
		}
		for _, pattern := range s.pushed {
			f.unwant(pattern)
		}
	}
	s.pushed = patterns
}

// route keeps the link in use for as long as no other is cheaper. While a site is unreachable
// the next hop goes on wanting its topics, and so keeps what need not be sent again.
func (s *site) route(over bool) {
	f := s.feed
	if over {
		f.cutOff(nil)
	}
	if f.intake != nil && (len(f.branches) == 0 || s.reachable() && !slices.Contains(s.paths, f.intake.link)) {
		f.leave()
	}
	if len(f.branches) == 0 {
		s.feed = nil
	} else if f.intake == nil && s.reachable() && f.g.steady >= f.retryAt {
		f.follow(s.paths[0])
	}
}
