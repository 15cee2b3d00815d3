package wan_test

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/sim"
	"github.com/spillway/spillway/wan"
)

var verbose = flag.Bool("log", false, "print what the gateways log")

// All sites and wires advance together by this much.
const step = 2 * time.Millisecond

// world is sites with simulated buses, and the wires between their gateways.
type world struct {
	t      *testing.T
	seed   uint64
	sites  []*site
	wires  []*wire
	steps  int
	config wan.Config // of the gateways that start from now on
	// each runs at every step.
	each []func()
}

type site struct {
	*sim.Network
	world *world
	name  string
}

func newWorld(t *testing.T, seed uint64, names ...string) (*world, []*site) {
	w := &world{t: t, seed: seed}
	for i, name := range names {
		w.sites = append(w.sites, &site{sim.New(seed<<8 + uint64(i)), w, name})
	}
	return w, w.sites
}

func (w *world) now() time.Time { return w.sites[0].Now() }

func (w *world) log(format string, args ...any) {
	if *verbose {
		fmt.Printf("time=%s %s\n", w.now().Format("04:05.000"), fmt.Sprintf(format, args...))
	}
}

func (w *world) run(duration time.Duration) {
	for range duration / step {
		w.steps++
		for _, each := range w.each {
			each()
		}
		for _, s := range w.sites {
			s.Run(step)
		}
		for _, wire := range w.wires {
			wire.run()
		}
	}
}

func (w *world) until(what string, limit time.Duration, condition func() bool) {
	w.t.Helper()
	for end := w.now().Add(limit); !condition(); w.run(5 * step) {
		require.True(w.t, w.now().Before(end), "seed %d: not within %v: %s", w.seed, limit, what)
	}
}

// gateway keeps its place over restarts.
type gateway struct {
	*wan.Gateway // nil while it is dead
	site         *site
	port         *sim.Port
	paused       bool
	config       wan.Config
}

func (s *site) gateway() *gateway {
	g := &gateway{site: s, config: s.world.config}
	g.config.Site = s.name
	g.start()
	return g
}

func (g *gateway) start() {
	s, log := g.site, slog.New(slog.DiscardHandler)
	g.port = s.Port(func(p *sim.Port) sim.Gateway {
		if *verbose {
			log = slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: s.virtualTime})).With("at", fmt.Sprint(s.name, p.Out.Address.Addr()))
		}
		g.Gateway = wan.New(g.config, wan.Ports{Bus: s.Settings, Out: p.Out, Refresh: p.Feed.Refresh, Random: p.Random, Log: log}, s.Now())
		return g.Gateway
	})
}

func (s *site) virtualTime(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.String(a.Key, s.Now().Format("04:05.000"))
	}
	return a
}

func (g *gateway) String() string { return fmt.Sprint(g.site.name, g.port.Out.Address.Addr()) }

func (g *gateway) kill() {
	g.site.world.log("%v dies", g)
	g.port.Feed.Kill()
	g.port.Out.Kill()
	g.Gateway, g.paused = nil, false
}

func (g *gateway) stop() {
	g.Stop(g.site.Now())
	g.site.world.until("the gateway stops", time.Second, g.Stopped)
	g.kill()
}

func (g *gateway) pause(paused bool) {
	g.site.world.log("%v paused: %v", g, paused)
	for _, node := range []*sim.Node{g.port.Feed.Node, g.port.Out} {
		if g.paused = paused; paused {
			node.Pause()
		} else {
			node.Resume()
		}
	}
}

func (g *gateway) forwards(site string) bool {
	return g.Gateway != nil && slices.ContainsFunc(g.Stats().Sites, func(s wan.SiteStats) bool { return s.Name == site && s.Forwarding })
}

// wire is the network between two gateways, of which the first dials. It loses nothing unless the connection ends.
type wire struct {
	world  *world
	ends   [2]end
	delay  time.Duration
	rate   int // bytes a second, or 0
	cut    bool
	dialAt time.Time
	errors []error
}

type end struct {
	*wan.Link
	gateway *gateway
	machine *wan.Gateway // to which the link belongs
	terms   wan.Terms
	woken   bool
	stalled bool // what it sends does not arrive
	flights []flight
	freeAt  time.Time
	bytes   int // sent, over all connections
}

type flight struct {
	arrival time.Time
	data    []byte // nil closes the connection
}

var errReset = errors.New("connection reset")

func (w *world) link(from, to *gateway) *wire {
	wire := &wire{world: w, delay: 10 * time.Millisecond}
	wire.ends[0].gateway, wire.ends[1].gateway = from, to
	w.wires = append(w.wires, wire)
	w.log("%v dials %v", from, to)
	return wire
}

func (w *wire) up() bool {
	return w.ends[0].open() && w.ends[1].open() && w.ends[0].Up() && w.ends[1].Up()
}

func (w *wire) stall(stalled bool) { w.ends[0].stalled, w.ends[1].stalled = stalled, stalled }

func (w *wire) reset() {
	for i := range w.ends {
		if e := &w.ends[i]; e.open() {
			e.Close(errReset, w.world.now())
			e.gateway.port.Nudge()
		}
		w.ends[i].flights = nil
	}
}

func (e *end) open() bool { return e.Link != nil && e.machine == e.gateway.Gateway && e.Err() == nil }

func (w *wire) run() {
	now, a, b := w.world.now(), &w.ends[0], &w.ends[1]
	if w.cut {
		w.reset()
	}
	w.carry(a, b, now)
	w.carry(b, a, now)
	if a.open() || b.open() || len(a.flights)+len(b.flights) > 0 && !a.stalled && !b.stalled {
		w.dialAt = now.Add(100 * time.Millisecond)
		return
	}
	redundant := a.Link != nil && a.machine == a.gateway.Gateway && a.Redundant()
	if now.After(w.dialAt) && !w.cut && !redundant && a.gateway.Gateway != nil && b.gateway.Gateway != nil && !a.gateway.paused && !b.gateway.paused {
		if a.Link != nil {
			w.errors = append(w.errors, a.Err())
		}
		a.machine, b.machine, a.flights, b.flights = a.gateway.Gateway, b.gateway.Gateway, nil, nil
		a.Link = a.machine.Dial(a.terms, "", func() { a.woken = true }, now)
		b.Link = b.machine.Accept(func(string, string) (wan.Terms, error) { return b.terms, nil }, func() { b.woken = true }, now)
	}
}

func (w *wire) carry(from, to *end, now time.Time) {
	switch {
	case from.Link == nil:
	case from.machine != from.gateway.Gateway: // its host closes the socket
		from.Link, from.flights = nil, append(from.flights, flight{arrival: now.Add(w.delay)})
	case !from.gateway.paused:
		w.take(from, now)
	}
	w.deliver(from, to, now)
}

func (w *wire) take(from *end, now time.Time) {
	const packet = 1400
	for from.woken {
		batch, more := from.Take(now)
		data := from.Pack(batch)
		from.woken, from.bytes = more && len(data) > 0, from.bytes+len(data)
		for part := range slices.Chunk(slices.Clone(data), packet) {
			if from.freeAt.Before(now) {
				from.freeAt = now
			}
			if w.rate > 0 {
				from.freeAt = from.freeAt.Add(time.Duration(len(part)) * time.Second / time.Duration(w.rate))
			}
			from.flights = append(from.flights, flight{from.freeAt.Add(w.delay), part})
		}
		if !more {
			from.flights = append(from.flights, flight{arrival: now})
		}
	}
}

func (w *wire) deliver(from, to *end, now time.Time) {
	for ; len(from.flights) > 0 && !from.flights[0].arrival.After(now) && !from.stalled && !to.gateway.paused; from.flights = from.flights[1:] {
		switch data := from.flights[0].data; {
		case !to.open():
			continue
		case data == nil:
			to.Close(errReset, now)
		default:
			to.Receive(data, now)
		}
		to.gateway.port.Nudge()
	}
}

// linked waits for every wire to be up, and a moment more for the gateways to begin forwarding.
func (w *world) linked() {
	w.until("all links are up", 5*time.Second, func() bool { return !slices.ContainsFunc(w.wires, func(wire *wire) bool { return !wire.up() }) })
	w.run(time.Second)
}

// chain links sites in a row, each dialling the next.
func chain(t *testing.T, config wan.Config, names ...string) (*world, []*site, []*gateway) {
	w, sites := newWorld(t, 1, names...)
	w.config = config
	var gateways []*gateway
	for i, s := range sites {
		if gateways = append(gateways, s.gateway()); i > 0 {
			w.link(gateways[i-1], gateways[i])
		}
	}
	return w, sites, gateways
}

// sentInASecond counts the messages that a wire carries towards its dialler.
func (w *wire) sentInASecond() uint64 {
	before := w.ends[1].Stats().Sent
	w.world.run(time.Second)
	return w.ends[1].Stats().Sent - before
}
