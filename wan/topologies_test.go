package wan_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/spillway/spillway/wan"
)

var seeds = flag.Uint64("seeds", 6, "how many random histories each property test runs")

// estate is a random topology with a market and desks at each site.
type estate struct {
	*world
	random   *rand.Rand
	gateways [][]*gateway // by site
	markets  []*market
	desks    []*desk // from the start
	late     []*desk
}

// layout is how many gateways a site has.
type layout int

const (
	oneOrTwo layout = iota
	twoLinked
	twoApart // two networks that meet only on the buses
)

func newEstate(t *testing.T, seed uint64, layout layout, config wan.Config) *estate {
	e := &estate{random: rand.New(rand.NewPCG(seed, 1))}
	e.world, _ = newWorld(t, seed, []string{"a", "b", "c", "d", "e", "f", "g", "h"}[:2+e.random.IntN(7)]...)
	e.config = config
	for i, s := range e.sites {
		s.Faults.Loss = []float64{0, 0, 0.01}[e.random.IntN(3)]
		if e.random.IntN(4) == 0 {
			s.Settings.Groups = append(s.Settings.Groups[:0:0], []string{"trades.>"}, []string{">"})
		}
		e.gateways = append(e.gateways, nil)
		for range min(1+e.random.IntN(2)+int(layout), 2) {
			g := s.gateway()
			if e.gateways[i] = append(e.gateways[i], g); len(e.gateways[i]) > 1 && layout != twoApart {
				e.link(e.gateways[i][0], g).delay = 0
			}
		}
		if i > 0 {
			e.join(i, e.random.IntN(i))
		}
	}
	for range e.random.IntN(len(e.sites)) {
		if a, b := e.random.IntN(len(e.sites)), e.random.IntN(len(e.sites)); a != b {
			e.join(a, b)
		}
	}
	for _, s := range e.sites {
		e.desks = append(e.desks, e.randomDesk(s))
	}
	e.run(2 * time.Second)
	for _, s := range e.sites {
		e.markets = append(e.markets, s.market(6).open(10+e.random.IntN(20)))
	}
	return e
}

// join gives each gateway of two sites a link to one of the other.
func (e *estate) join(a, b int) {
	for i := range max(len(e.gateways[a]), len(e.gateways[b])) {
		wire := e.link(e.gateways[a][i%len(e.gateways[a])], e.gateways[b][i%len(e.gateways[b])])
		wire.delay = time.Duration(e.random.IntN(60)) * time.Millisecond
		wire.ends[0].terms = wan.Terms{Cost: e.random.IntN(3), EveryTick: e.random.IntN(4) == 0}
	}
}

func (e *estate) randomDesk(s *site) *desk {
	var patterns []string
	for range 1 + e.random.IntN(3) {
		other, symbol := e.sites[e.random.IntN(len(e.sites))].name, fmt.Sprint("s", e.random.IntN(6))
		choices := []string{">", "trades.>", "md.>", "*." + other + ".>", "*.*." + symbol, "trades." + other + "." + symbol, "md." + other + "." + symbol}
		patterns = append(patterns, choices[e.random.IntN(len(choices))])
	}
	return s.desk(patterns...)
}

func (e *estate) pass() { e.run(time.Duration(e.random.IntN(2500)) * time.Millisecond) }

func (e *estate) harmLink() {
	switch wire := e.wires[e.random.IntN(len(e.wires))]; e.random.IntN(4) {
	case 0:
		wire.reset()
	case 1:
		wire.cut = !wire.cut
	case 2:
		end := &wire.ends[e.random.IntN(2)]
		end.stalled = !end.stalled
	default:
		wire.cut = false
		wire.stall(false)
	}
}

// churn starts a desk, or stops one that started late.
func (e *estate) churn() {
	switch last := len(e.late) - 1; {
	case last < 0 || e.random.IntN(2) == 0:
		e.late = append(e.late, e.randomDesk(e.sites[e.random.IntN(len(e.sites))]))
		e.late[last+1].late = true
		return
	case e.random.IntN(2) == 0:
		e.late[0].Leave()
	default:
		e.late[0].Kill()
	}
	e.late = e.late[1:]
}

func (e *estate) heal() {
	for _, wire := range e.wires {
		wire.cut = false
		wire.stall(false)
	}
	for _, gateways := range e.gateways {
		for _, g := range gateways {
			if g.Gateway == nil {
				g.start()
			}
			g.pause(false)
		}
	}
	e.pass()
	for _, d := range slices.Concat(e.desks, e.late) {
		d.settle(e.markets...)
	}
}

func (e *estate) requireNoGap() {
	for _, d := range slices.Concat(e.desks, e.late) {
		d.requireNoGap()
	}
}

// forSeeds also runs some seeds that meet rare cases.
func forSeeds(t *testing.T, test func(t *testing.T, seed uint64), rare ...uint64) {
	for seed := range *seeds {
		rare = append(rare, seed)
	}
	slices.Sort(rare)
	for _, seed := range slices.Compact(rare) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			test(t, seed)
		})
	}
}

func TestLinkFaultsWithinTheWindowLoseNothing(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		e := newEstate(t, seed, oneOrTwo, wan.Config{})
		for range 12 {
			e.harmLink()
			e.churn()
			e.pass()
		}
		e.heal()
		e.requireNoGap()
	})
}

func TestOneOfTwoGatewaysMayDieOrPauseAtEachSite(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		layout := twoLinked + layout(seed%2)
		e := newEstate(t, seed, layout, wan.Config{})
		var victims []*gateway // the others keep their sites' windows
		for _, pair := range e.gateways {
			if victims = append(victims, pair[0]); layout == twoLinked {
				victims[len(victims)-1] = pair[e.random.IntN(2)]
			}
		}
		for range 12 {
			switch g := victims[e.random.IntN(len(victims))]; {
			case g.Gateway == nil:
				g.start()
			case g.paused || e.random.IntN(3) == 0:
				g.pause(!g.paused)
			case e.random.IntN(3) == 0:
				g.stop()
			default:
				if g.kill(); e.random.IntN(2) == 0 { // as a supervisor does
					g.start()
				}
			}
			e.churn()
			e.pass()
		}
		e.heal()
		e.requireNoGap()
	})
}

func TestWhateverHappensEachTradeComesOnceOrIsCounted(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		e := newEstate(t, seed, oneOrTwo, wan.Config{Window: 1 << (10 + seed%10)})
		for range 16 {
			gateways := e.gateways[e.random.IntN(len(e.gateways))]
			switch g := gateways[e.random.IntN(len(gateways))]; {
			case e.random.IntN(2) == 0:
				e.harmLink()
			case g.Gateway == nil:
				g.start()
			case g.paused || e.random.IntN(3) == 0:
				g.pause(!g.paused)
			default:
				g.kill()
			}
			e.churn()
			e.pass()
		}
		e.heal()
	})
}

func TestOrdersComeAndGoOverThinLinksThatBreak(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		w, sites := newWorld(t, seed, "a", "b", "c")
		random := rand.New(rand.NewPCG(seed, 9))
		small := seed%2 == 0
		if small {
			w.config.Window = 128 << 10
		}
		a, b, c := sites[0].gateway(), sites[1].gateway(), sites[2].gateway()
		w.link(a, b).rate = []int{4000, 10_000, 0}[random.IntN(3)]
		w.link(b, c).rate = []int{4000, 10_000, 0}[random.IntN(3)]
		desks := []*desk{sites[0].desk("trades.c.s1", "md.c.s2"), sites[1].desk("trades.>")}
		ref := sites[2].market(1)
		for i := range 1500 {
			ref.set(fmt.Sprint("ref.s", i), "f", random.Int64())
		}
		w.linked()
		m := sites[2].market(6).open(4)
		var late []*desk
		for range 25 {
			switch wire := w.wires[random.IntN(2)]; random.IntN(7) {
			case 0:
				wire.reset()
			case 1:
				wire.cut = !wire.cut
			case 2, 3:
				if len(late) > 0 {
					at := random.IntN(len(late))
					late[at].Leave()
					late = slices.Delete(late, at, at+1)
				}
			default:
				d := sites[random.IntN(2)].desk([]string{">", "trades.>", "ref.>", "ref.>", "*.c.s3", "md.>"}[random.IntN(6)])
				d.late, late = true, append(late, d)
			}
			w.run(time.Duration(random.IntN(1500)) * time.Millisecond)
		}
		for _, wire := range w.wires {
			wire.cut, wire.rate = false, 0
		}
		w.run(5 * time.Second)
		for _, d := range append(desks, late...) {
			d.settle(m, ref)
		}
		for _, d := range desks {
			if !small {
				d.requireNoGap()
			}
		}
	}, 79, 85, 123)
}
