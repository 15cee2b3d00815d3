package wan

import (
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/message/wire"
)

// The gateways of one bus tell each other which sites they reach and forward. One forwards each. They
// need not agree at once: receivers heed the higher term, and a takeover that was not needed loses nothing.

const (
	// A new gateway has by then heard the others, and each receiver's patterns and marks.
	listenTime = 500 * time.Millisecond
	// A gateway unheard for this long is dead. It is well within the time after which receivers give up its repairs.
	siblingSilence = time.Second
	// For this long after its start, snapshots wait for a gateway's links to come up.
	startPatience = 2 * time.Second
)

// sibling is another gateway on this bus.
type sibling struct {
	node   uint64
	site   string
	claims map[uint64]claim // by the site's id
	heard  time.Duration
}

type claim struct {
	term uint64 // 0 unless it forwards the site
	rank uint64
}

func (g *Gateway) notePresence(in input.Input) {
	if len(in.Payload) == 0 {
		delete(g.siblings, in.Source)
		g.nextSweep = g.steady
		return
	}
	r := wire.NewReader(in.Payload[1:])
	s := &sibling{node: r.Uint64("node"), site: string(r.Bytes("site")), claims: map[uint64]claim{}, heard: g.steady}
	for r.More() {
		id := r.Uint64("site")
		s.claims[id] = claim{r.Uint64("term"), r.Uint64("rank")}
	}
	if r.Err() != nil || s.node == g.node {
		return
	}
	if g.siblings[in.Source] = s; s.site != g.config.Site {
		g.warn("another gateway on this bus has another site name; give both the same gateway.site", "its", s.site, "own", g.config.Site)
	}
	if n := g.topology.nodes[s.node]; n != nil {
		n.sibling = true
	}
}

func (g *Gateway) announce() {
	payload := wire.AppendBytes(binary.BigEndian.AppendUint64([]byte{g.presenceFlags()}, g.node), g.config.Site)
	for _, s := range g.sites {
		var term uint64
		if s.forwarder != nil {
			term = s.forwarder.carriage.Term
		}
		payload = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(payload, s.id), term)
		payload = binary.BigEndian.AppendUint64(payload, s.rank)
	}
	g.station.Announce(payload, g.steady)
}

func (g *Gateway) presenceFlags() byte {
	// A new forwarder counts once receivers have had time to hear it, and a sibling only while a new receiver would.
	forwarded := func(name string) bool {
		s, leader := g.site(name), g.leader(siteID(name))
		return name == g.config.Site || s != nil && s.forwarder != nil && g.now.Sub(s.forwarder.began) >= sweepInterval ||
			leader != nil && g.steady-leader.heard < 2*sweepInterval || g.onThisBus(name)
	}
	if slices.ContainsFunc(g.sites, func(s *site) bool { return s.reachable() && !forwarded(s.name) }) ||
		slices.ContainsFunc(g.links, func(l *Link) bool { return l.Up() && l.peer.Site != g.config.Site && g.site(l.peer.Site) == nil }) {
		return block.FlagLacking | block.FlagSoon
	}
	unlinked := g.config.Dials && g.linkedAt.IsZero()
	for s := range g.liveSiblings {
		unlinked = unlinked && len(s.claims) == 0
	}
	if unlinked || slices.ContainsFunc(g.config.Expected, func(name string) bool { return !forwarded(name) }) {
		return block.FlagLacking | wire.Flag(g.steady < startPatience, block.FlagSoon)
	}
	return 0
}

func (g *Gateway) liveSiblings(yield func(*sibling) bool) {
	for s := range maps.Values(g.siblings) {
		if g.steady-s.heard < siblingSilence && !yield(s) {
			return
		}
	}
}

func (g *Gateway) onThisBus(site string) bool {
	return slices.ContainsFunc(slices.Collect(g.liveSiblings), func(s *sibling) bool { return s.site == site })
}

// leader returns the live sibling with the highest term for a site, if any forwards it.
func (g *Gateway) leader(site uint64) (leader *sibling) {
	for s := range g.liveSiblings {
		if term := s.claims[site].term; term > 0 && (leader == nil || term > leader.claims[site].term) {
			leader = s
		}
	}
	return leader
}

// standBack follows a pause long enough for a sibling to have taken over. What this gateway holds is old, so it must say no more.
func (g *Gateway) standBack() {
	g.awoke = g.steady
	for f := range g.forwarders {
		f.resign()
	}
}

// elect has a site forwarded by a gateway that reaches its longest window. Of those the one that does so already stays, or else the lowest node begins.
func (g *Gateway) elect(s *site, forgotten bool) {
	best := claim{rank: unreachable}
	if leader := g.leader(s.id); leader != nil {
		best = leader.claims[s.id]
	}
	// Receivers may have heard a higher term, from a gateway that has died since, and so have dropped this one's session.
	_, _, recalled := g.station.Recalled(s.id)
	best.term = max(best.term, recalled)
	outranked, first := false, true
	for other := range g.liveSiblings {
		if its, knows := other.claims[s.id]; knows {
			outranked, first = outranked || its.rank < s.rank, first && (its.rank != s.rank || other.node > g.node)
		}
	}
	switch f := s.forwarder; {
	case f != nil:
		// It must not resume from a gateway that has restarted, and report a gap that a sibling could fill.
		if forgotten || best.term > f.carriage.Term || g.onThisBus(s.name) || outranked && s.reachable() {
			f.resign()
		}
	case s.rank < best.rank && !outranked && first && g.steady-g.awoke >= listenTime && !g.onThisBus(s.name):
		// A term is the time in milliseconds, so that it rises over restarts, then part of the node, so that two differ.
		const nodeBits = 20
		term := max(uint64(g.now.UnixMilli()), best.term>>nodeBits+1)<<nodeBits | g.node&(1<<nodeBits-1)
		g.ports.Log.Info("forwarding a site", "site", s.name)
		g.startForwarder(s, term)
	}
}
