// Package wan joins the buses of several sites. A [Gateway] is a machine without goroutines, sockets or a clock.
//
// It has a delivery engine for each site whose topics pass through it: a feed. That of its own site is filled
// from the bus, and any other by an intake, on the link that leads there. Branches take topics from a feed: one
// for each link that follows the site through this gateway, and one for the forwarder that puts them on this bus.
//
//	bus ──▶ own feed ──▶ branch ═ link ═▶ intake ──▶ far feed ──▶ branch ═ link ═▶ …
//	                                                          └─▶ branch ──▶ forwarder ──▶ bus
//
// Each site's topics flow down a tree of cheapest paths, and no gateway reads what another has forwarded, so nothing loops.
// Interest flows the other way, as orders. An order says since when its events are wanted, and goes upstream as far as it must to find them.
package wan

import (
	"cmp"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/settings"
	"github.com/spillway/spillway/internal/bus/station"
	"github.com/spillway/spillway/internal/cache"
)

// The defaults of a [Config].
const (
	DefaultWindow   = 256 << 20
	DefaultSilence  = 3 * time.Second
	DefaultPatterns = 1_000_000
)

const (
	// The slow timers are looked at, and the gateway makes itself known on its bus, this often.
	sweepInterval = 100 * time.Millisecond
	// A site's gateways tell the others this often how far its events have got.
	markInterval = 500 * time.Millisecond
	// The steady clock advances by at most this much between calls. Time in which the gateway did not run must not count against others.
	maxClockStep = 2 * sweepInterval
	// Traffic can cause a log line of each kind at most this often.
	logInterval = 5 * time.Second
)

// Config holds the settings of a gateway. Zero means the default.
type Config struct {
	Site     string
	Topics   []string      // that are taken from the bus
	Window   int64         // bytes of this site's recent events, kept for replay
	Silence  time.Duration // after which a link is taken for dead
	Cache    cache.Config  // the limits for each site. StaleRetention is also how long an unreachable one is remembered
	Patterns int           // that the bus may want, and each link of each site

	// Snapshots on the bus are incomplete until some link has been up, if any dials, and each expected site has been reached.
	Expected []string
	Dials    bool
}

// Ports is how a [Gateway] acts on the world.
type Ports struct {
	Bus     settings.Settings
	Out     medium.Sender
	Refresh func() // asks the bus's publishers for one
	Random  *rand.Rand
	Log     *slog.Logger
}

// Gateway is driven from one goroutine at a time.
type Gateway struct {
	config Config
	ports  Ports
	node   uint64

	began, now time.Time
	steady     time.Duration // since the start; it stands still while the gateway is not called
	nextSweep  time.Duration
	sweeps     int
	awoke      time.Duration // when it last began to listen to its siblings
	logged     map[string]time.Duration
	stopping   bool

	station  *station.Station
	wanted   map[string]time.Time // by this bus, and since when
	siblings map[input.Source]*sibling

	links    []*Link
	twins    map[uint64]Terms // by node: those of a link that was a duplicate
	topology topology
	own      *feed
	home     *site                // this site, when its topics are taken from an older gateway of it
	sites    []*site              // the others
	expected map[string]time.Time // the sites that are, and since when
	linkedAt time.Time            // when a link was first up
}

// New starts a gateway, whose port on the bus has just been opened.
func New(config Config, ports Ports, now time.Time) *Gateway {
	g := &Gateway{
		ports: ports, node: ports.Random.Uint64(), began: now, now: now,
		logged: map[string]time.Duration{}, wanted: map[string]time.Time{}, siblings: map[input.Source]*sibling{},
	}
	g.station = station.New(ports.Bus, ports.Out, ports.Random, (*interest)(g), 0)
	g.Configure(config)
	g.topology.init(g.node, config.Site, now)
	g.own, g.home = g.newFeed(config.Site, true), &site{name: config.Site}
	return g
}

// Configure changes the settings, but for the site and the topics.
func (g *Gateway) Configure(config Config) {
	config.Window = cmp.Or(config.Window, DefaultWindow)
	config.Silence = cmp.Or(config.Silence, DefaultSilence)
	config.Patterns = cmp.Or(config.Patterns, DefaultPatterns)
	config.Cache.StaleRetention = cmp.Or(config.Cache.StaleRetention, cache.DefaultStaleRetention)
	if config.Topics == nil {
		config.Topics = block.Everything()
	}
	g.config, g.station.Limit, g.twins = config, config.Patterns, map[uint64]Terms{}
	expected := map[string]time.Time{}
	for _, site := range config.Expected {
		expected[site] = cmp.Or(g.expected[site], g.now)
	}
	g.expected = expected
	for f := range g.feeds {
		f.configure()
	}
}

func (g *Gateway) advance(now time.Time) {
	elapsed := now.Sub(g.now)
	if elapsed > 0 {
		g.steady, g.now = g.steady+min(elapsed, maxClockStep), now
	}
	if elapsed >= siblingSilence && len(g.siblings) > 0 {
		g.standBack()
	}
}

// Input takes one input from the bus.
func (g *Gateway) Input(in input.Input, now time.Time) {
	if now != g.now {
		g.advance(now)
	}
	if in.Kind == input.Present {
		g.notePresence(in)
	} else {
		g.own.add(in.Source, in.Kind, append(g.own.pending.bytes, in.Payload...), nil)
	}
}

// Request takes a packet that a receiver has sent to this gateway.
func (g *Gateway) Request(packet medium.Packet, now time.Time) {
	g.advance(now)
	if err := g.station.Receive(packet, g.steady); err != nil {
		g.warn("a request on the bus was not taken", "error", err)
	}
}

// Turn does the work that is waiting. The driver calls it after each batch of other calls, and at the deadline.
func (g *Gateway) Turn(now time.Time) {
	g.advance(now)
	if g.own.catchUp(); !g.stopping {
		if g.steady >= g.nextSweep {
			g.sweep()
		}
		if g.topology.changed {
			g.reroute()
		}
		g.deliver()
	}
	g.station.Tick(g.steady)
	for _, l := range g.links {
		l.finishTurn()
	}
}

func (g *Gateway) deliver() {
	for _, s := range g.sites {
		if s.forwarder != nil {
			s.forwarder.turn()
		}
	}
	for _, l := range g.links {
		l.shareRoom()
	}
	for f := range g.feeds {
		f.turn()
	}
}

func (g *Gateway) sweep() {
	const sweepsPerTick = 10
	g.nextSweep = g.steady + sweepInterval
	for _, l := range slices.Clone(g.links) {
		l.sweep()
	}
	if g.own.engine.Synced() && g.now.Sub(g.own.mark) >= markInterval {
		g.own.mark = g.now
	}
	if g.sweeps++; g.sweeps%sweepsPerTick == 0 {
		g.station.Expire(g.steady)
		g.reviewTopology()
		for f := range g.feeds {
			f.tick()
		}
	}
	g.reroute()
}

// Deadline returns when [Gateway.Turn] is next due.
func (g *Gateway) Deadline() time.Time {
	due := g.station.Deadline(g.steady)
	if g.stopping {
		return g.now.Add(min(due-g.steady, sweepInterval))
	}
	due = min(due, g.nextSweep)
	for f := range g.feeds {
		if f.engine.Waiting() > 0 {
			return g.now
		}
	}
	for _, s := range g.sites {
		if s.forwarder != nil && s.forwarder.branch.replica.Behind() {
			due = min(due, g.station.Live.ResumeAt(g.steady))
		}
	}
	for _, l := range g.links {
		due = min(due, l.deadline())
	}
	if g.topology.changed {
		return g.now
	}
	return g.now.Add(due - g.steady)
}

// Ready reports whether the cache of this site has had its first refresh, and the gateway may forward others.
func (g *Gateway) Ready() bool { return g.own.engine.Synced() && g.steady > listenTime }

// Stop ends the gateway's sessions, so that any other on the bus takes over at once, and its links.
func (g *Gateway) Stop(now time.Time) {
	g.advance(now)
	g.stopping = true
	for _, l := range slices.Clone(g.links) {
		l.end(ErrStopping, true)
	}
	g.station.Close(g.steady)
}

// Stopped reports whether a gateway that is stopping has nothing more to send on its bus.
func (g *Gateway) Stopped() bool { return g.station.Closed() }

func (g *Gateway) feeds(yield func(*feed) bool) {
	if g.own == nil || !yield(g.own) || g.home.feed != nil && !yield(g.home.feed) {
		return
	}
	for _, s := range g.sites {
		if s.feed != nil && !yield(s.feed) {
			return
		}
	}
}

func (g *Gateway) warn(text string, args ...any) {
	if last, has := g.logged[text]; !has || g.steady-last >= logInterval {
		g.logged[text] = g.steady
		g.ports.Log.Warn(text, args...)
	}
}

// interest is the gateway as the listener of its station's book.
type interest Gateway

// A receiver's word may have waited to be read. Events from this long before it are asked for too.
const interestMargin = 100 * time.Millisecond

func (i *interest) Wanted(pattern string, age time.Duration) {
	i.wanted[pattern] = i.now.Add(-age - interestMargin)
	for f := range (*Gateway)(i).forwarders {
		f.want(pattern, i.wanted[pattern])
	}
}

func (i *interest) Unwanted(pattern string) {
	delete(i.wanted, pattern)
	for f := range (*Gateway)(i).forwarders {
		f.unwant(pattern)
	}
}

func (i *interest) Ordered(answer block.Answer) {
	for f := range (*Gateway)(i).forwarders {
		f.unanswered[answer.Receiver] = answer.Order
	}
}

func (g *Gateway) forwarders(yield func(*forwarder) bool) {
	for _, s := range g.sites {
		if s.forwarder != nil && !yield(s.forwarder) {
			return
		}
	}
}
