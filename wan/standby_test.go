package wan_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/settings"
	"github.com/spillway/spillway/internal/bus/sim"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/message"
)

// hotFeed is a primary at site a and its backup at a or b, with a desk at each of those and at c. The sites form a ring.
type hotFeed struct {
	*world
	handlers [2]*sim.Publisher // the primary first; nil while it is dead
	homes    [2]*site
	gateways []*gateway
	desks    []*desk
	shown    map[*desk]message.Origin // whose book
	traded   int64
	keyed    bool
	padding  message.Record // of each trade
	closed   bool
}

func forEachPlacement(t *testing.T, test func(*testing.T, *hotFeed)) {
	for name, home := range map[string]int{"at one site": 0, "at two sites": 1} {
		t.Run(name, func(t *testing.T) { test(t, newHotFeed(t, 1, home)) })
	}
}

func newHotFeed(t *testing.T, seed uint64, backupsHome int) *hotFeed {
	w, sites := newWorld(t, seed, "a", "b", "c")
	f := &hotFeed{world: w, homes: [2]*site{sites[0], sites[backupsHome]}, shown: map[*desk]message.Origin{}, keyed: true}
	for _, s := range sites {
		if seed%2 == 0 {
			s.Settings.Groups = settings.Groups{{"trades"}, {">"}}
		}
		f.gateways = append(f.gateways, s.gateway())
	}
	for i, g := range f.gateways {
		w.link(g, f.gateways[(i+1)%len(sites)])
	}
	return f
}

func (f *hotFeed) startHandler(n int) { f.handlers[n] = f.homes[n].Standby("xnas", uint8(2-n)) }

func (f *hotFeed) killHandler(n int) {
	f.handlers[n].Kill()
	f.handlers[n] = nil
}

func (f *hotFeed) addDesk(s *site) {
	d := s.desk("trades", "md")
	d.onDelivery = func(delivery *message.Delivery) {
		require.False(f.t, message.IsSystem(delivery.Topic))
		if delivery.Kind == message.Image || delivery.Kind == message.Update {
			require.True(f.t, delivery.Kind == message.Image || f.shown[d] == delivery.Origin, "a switch shows a whole image")
			f.shown[d] = delivery.Origin
		}
	}
	d.late, f.desks = f.traded > 0, append(f.desks, d)
}

func (f *hotFeed) trade(n int64) *message.Message {
	trade := &message.Message{Topic: "trades", Kind: message.Event, Fields: append(message.Record{number("n", n)}, f.padding...)}
	if f.keyed {
		trade.Extensions = trade.Extensions.With(message.TagKey, fmt.Sprint(n))
	}
	return trade
}

// open starts the trading, in which the backup is always the first to publish.
func (f *hotFeed) open() {
	f.startHandler(1)
	f.startHandler(0)
	for _, s := range f.sites {
		f.addDesk(s)
	}
	f.linked()
	f.each = append(f.each, func() {
		if f.closed || f.steps%10 != 0 {
			return
		}
		f.traded++
		trade := f.trade(f.traded)
		for _, h := range slices.Backward(f.handlers[:]) {
			if h != nil {
				require.NoError(f.t, h.Publish(trade))
				require.NoError(f.t, h.Publish(&message.Message{Topic: "md", Kind: message.Update, Fields: trade.Fields[:1]}))
			}
		}
	})
	f.run(2 * time.Second)
}

// requireLeader checks that all desks have a handler's last book, and every trade. Each has checked for itself that they came once and in order.
func (f *hotFeed) requireLeader(n int) {
	f.t.Helper()
	f.closed = true
	f.run(time.Second)
	for _, d := range f.desks {
		require.Equal(f.t, f.handlers[n].Origin(), f.shown[d], d.site.name)
		require.Equal(f.t, f.traded, d.books["md"]["n"], d.site.name)
		require.Equal(f.t, f.traded+1, d.next["trades"], d.site.name)
		require.True(f.t, d.late || d.first["trades"] == 1, d.site.name)
		require.Empty(f.t, d.stale)
		require.Zero(f.t, d.lost)
	}
	f.closed = false
}

func (f *hotFeed) requireSwitches(d *desk, count int) {
	f.t.Helper()
	require.Equal(f.t, slices.Repeat([]message.Cause{message.Switched}, count), append([]message.Cause{}, d.gaps...), d.site.name)
}

// isolate cuts or mends both links of the primary's site.
func (f *hotFeed) isolate(cut bool) { f.wires[0].cut, f.wires[2].cut = cut, cut }

func TestEverySiteGetsOnlyThePrimary(t *testing.T) {
	forEachPlacement(t, func(_ *testing.T, f *hotFeed) {
		f.keyed = false
		f.open()
		for _, s := range f.sites {
			f.addDesk(s)
		}
		f.wires[2].reset()
		f.run(10 * time.Second)
		f.requireLeader(0)
		for _, d := range f.desks {
			d.requireNoGap()
		}
	})
}

func TestEverySiteSwitchesToTheBackupAndBack(t *testing.T) {
	for name, fail := range map[string]func(*hotFeed){
		"killed":  func(f *hotFeed) { f.killHandler(0) },
		"closed":  func(f *hotFeed) { f.handlers[0].Close(); f.handlers[0] = nil },
		"cut off": func(f *hotFeed) { _ = f.handlers[0].MarkStale(">"); f.handlers[0] = nil },
	} {
		for _, keyed := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " with keys ", keyed), func(t *testing.T) {
				forEachPlacement(t, func(_ *testing.T, f *hotFeed) {
					f.keyed = keyed
					f.open()
					fail(f)
					f.run(5 * time.Second)
					f.requireLeader(1)
					f.startHandler(0)
					f.run(4 * time.Second)
					f.requireLeader(0)
					for _, d := range f.desks {
						f.requireSwitches(d, 2)
					}
				})
			})
		}
	}
}

func TestTheReplayOfAPrimaryThatWasUnreachableRepeatsNothing(t *testing.T) {
	for _, keyed := range []bool{true, false} {
		f := newHotFeed(t, 1, 1)
		f.keyed = keyed
		f.open()
		f.isolate(true)
		f.run(20 * time.Second)
		for _, d := range f.desks {
			require.InDelta(t, f.traded, d.next["trades"], 2)
		}
		f.isolate(false)
		f.run(6 * time.Second)
		f.requireLeader(0)
		for i, switches := range []int{0, 2, 2} {
			f.requireSwitches(f.desks[i], switches)
		}
	}
}

func TestAnOutageOfBothPublishersSiteIsNoSwitch(t *testing.T) {
	f := newHotFeed(t, 1, 0)
	f.keyed = false
	f.open()
	f.isolate(true)
	f.run(10 * time.Second)
	f.isolate(false)
	f.run(10 * time.Second)
	f.requireLeader(0)
	for _, d := range f.desks {
		d.requireNoGap()
	}
}

func TestATakeoverByAnotherGatewayIsNoSwitch(t *testing.T) {
	for name, end := range map[string]func(*gateway){"stopped": (*gateway).stop, "killed": (*gateway).kill} {
		t.Run(name, func(t *testing.T) {
			f := newHotFeed(t, 1, 1)
			pair := []*gateway{f.gateways[1], f.sites[1].gateway()}
			f.link(pair[1], f.gateways[0])
			f.link(pair[1], f.gateways[2])
			f.keyed = false
			f.open()
			end(pair[slices.IndexFunc(pair, func(g *gateway) bool { return g.forwards("a") })])
			f.run(8 * time.Second)
			f.requireLeader(0)
			f.desks[1].requireNoGap()
		})
	}
}

func TestTheBackupStandsInWhereThePrimarysLinksExportNothing(t *testing.T) {
	f := newHotFeed(t, 1, 1)
	f.wires[0].ends[0].terms.Export, f.wires[2].ends[1].terms.Export = []string{}, []string{}
	f.open()
	f.run(6 * time.Second)
	f.desks = f.desks[1:]
	f.requireLeader(1)
}

func TestABackupDoesNotStandInOnATopicThatNobodyHasAskedThePrimarysSiteFor(t *testing.T) {
	f := newHotFeed(t, 1, 1)
	server := f.sites[1].desk("other") // like a fan-out server, it keeps every topic of its own site
	server.cache.Configure(cache.Config{Owed: func(topic string, _ uint64) bool { return server.patterns.Match(topic) }})
	f.open()
	f.run(time.Second)
	require.NoError(t, f.handlers[1].Publish(&message.Message{Topic: "news", Kind: message.Event, Fields: message.Record{number("n", 1)}}))
	f.run(10 * time.Second)
	require.Zero(t, server.next["news"])
}

func TestOnlyTheBestStateOfASiteCrosses(t *testing.T) {
	f := newHotFeed(t, 1, 0)
	f.open()
	f.closed = true
	f.run(time.Second)
	before := f.wires[2].ends[1].Stats().Sent
	require.NoError(t, f.handlers[1].Publish(&message.Message{Topic: "md", Kind: message.Delete}))
	f.run(time.Second)
	require.NotZero(t, before)
	require.Equal(t, before, f.wires[2].ends[1].Stats().Sent)
}

func TestNoSiteKeepsTheAnnouncementsOfPublishersThatHaveGone(t *testing.T) {
	f := newHotFeed(t, 1, 1)
	f.open()
	held := func() (names []int) {
		for i, d := range f.desks {
			names = append(names, d.cache.Stats().Names, f.gateways[i].Stats().Cache.Topics)
		}
		return names
	}
	before := held()
	for range 10 {
		p := f.sites[0].Standby("xnas", 0)
		f.run(100 * time.Millisecond)
		p.Close()
	}
	f.run(3 * time.Second)
	require.Equal(t, before, held())
}

func TestWithKeysNoSingleFaultLosesOrRepeatsATradeAtAnySite(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 2))
			f := newHotFeed(t, seed, random.IntN(2))
			for i, s := range f.sites {
				f.wires[i].delay, s.Faults.Loss = time.Duration(random.IntN(80))*time.Millisecond, 0.01*float64(random.IntN(2))
			}
			f.open()
			for range 4 {
				duration := time.Duration(random.IntN(7000)) * time.Millisecond
				switch fault := random.IntN(4); fault {
				case 0, 1:
					f.killHandler(fault)
					f.run(duration)
					f.startHandler(fault)
				case 2:
					f.isolate(true)
					f.run(duration / 2)
					f.addDesk(f.sites[random.IntN(len(f.sites))])
					f.run(duration / 2)
					f.isolate(false)
				case 3:
					wire := f.wires[random.IntN(len(f.wires))]
					wire.stall(true)
					f.run(duration)
					wire.stall(false)
				}
				f.run(8 * time.Second)
				f.addDesk(f.sites[random.IntN(len(f.sites))])
				f.run(time.Second)
				f.requireLeader(0)
			}
		})
	}
}

// tally counts how often a desk gets each trade, since those that a leader missed unseen come after later ones.
type tally struct {
	*desk
	times map[int64]int
}

func (f *hotFeed) tallies() (all []tally) {
	for _, d := range f.desks {
		t, before, last := tally{d, map[int64]int{}}, d.onDelivery, map[message.Origin]uint64{}
		for n := d.first["trades"]; n < d.next["trades"]; n++ {
			t.times[n]++
		}
		d.onDelivery = func(delivery *message.Delivery) {
			if before(delivery); delivery.Notice == 0 && delivery.Kind == message.Event {
				n, _ := delivery.Fields.Get("n").Int()
				require.True(f.t, n == d.next["trades"] || len(d.gaps) > 0 || t.times[n] == 0 && n > d.next["trades"], "trade %d is out of turn without a notice", n)
				require.Greater(f.t, delivery.Seq, last[delivery.Origin], "each publisher's trades keep their order")
				t.times[n]++
				last[delivery.Origin], d.next["trades"] = delivery.Seq, n
			}
		}
		all = append(all, t)
	}
	return all
}

func (t tally) requireAllOnceAndANotice(traded int64) {
	missing, repeats := t.faults(traded)
	require.Zero(t.site.world.t, missing, "missing")
	require.Zero(t.site.world.t, repeats, "repeats")
	require.Contains(t.site.world.t, t.gaps, message.Switched)
}

// faults returns the trades that a desk lacks, and the repeats that it has had.
func (t tally) faults(traded int64) (missing, repeats int) {
	for n := range traded {
		if t.times[n+1] == 0 {
			missing++
		}
		repeats += max(t.times[n+1]-1, 0)
	}
	return missing, repeats
}

// upsets each keep a handler from some trades.
var upsets = map[string]func(f *hotFeed, n int, duration time.Duration){
	"restarts": func(f *hotFeed, n int, duration time.Duration) {
		f.killHandler(n)
		f.run(duration)
		f.startHandler(n)
	},
	"is closed and started": func(f *hotFeed, n int, duration time.Duration) {
		f.handlers[n].Close()
		f.without(n, duration)
		f.startHandler(n)
	},
	"stands down": func(f *hotFeed, n int, duration time.Duration) {
		require.NoError(f.t, f.handlers[n].MarkStale(">"))
		f.without(n, duration)
		require.NoError(f.t, f.handlers[n].MarkLive(">"))
	},
}

func (f *hotFeed) without(n int, duration time.Duration) {
	h := f.handlers[n]
	f.handlers[n] = nil
	f.run(duration)
	f.handlers[n] = h
}

// catchUp runs until every desk has long been live, and closes the market.
func (f *hotFeed) catchUp() {
	f.run(time.Second)
	f.until("the desks are live", 5*time.Minute, func() bool { return !slices.ContainsFunc(f.desks, func(d *desk) bool { return !d.complete() }) })
	f.run(7 * time.Second)
	f.closed = true
	f.run(2 * time.Second)
}

// outages each keep site c from hearing of something as it happens.
var outages = map[string]func(f *hotFeed, during func()){
	"cut": func(f *hotFeed, during func()) { f.cutOff(during, 0) },
	"cut, then thin": func(f *hotFeed, during func()) {
		f.cutOff(func() { during(); f.run(20 * time.Second) }, 4000)
	},
	"stalled": func(f *hotFeed, during func()) {
		f.wires[1].stall(true)
		f.wires[2].stall(true)
		during()
		f.run(100 * time.Millisecond)
		f.wires[1].stall(false)
		f.wires[2].stall(false)
	},
	"gateway replaced": func(f *hotFeed, during func()) {
		f.gateways[2].kill()
		during()
		f.gateways[2].start()
	},
}

func (f *hotFeed) cutOff(during func(), rateAfter int) {
	f.wires[1].cut, f.wires[2].cut = true, true
	f.run(time.Second)
	during()
	f.run(time.Second)
	for _, w := range f.wires[1:] {
		w.cut, w.rate = false, rateAfter
	}
}

func forEachOutage(t *testing.T, test func(t *testing.T, f *hotFeed, outage func(during func()))) {
	for name, outage := range outages {
		for _, keyed := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " with keys ", keyed), func(t *testing.T) {
				f := newHotFeed(t, 1, 0)
				f.keyed = keyed
				f.open()
				test(t, f, func(during func()) { outage(f, during); f.catchUp() })
			})
		}
	}
}

func TestASwitchDuringAnOutageIsToldAndLosesNothing(t *testing.T) {
	cases := map[string]func(*hotFeed){
		"dies":                 func(f *hotFeed) { f.killHandler(0); f.run(7 * time.Second) },
		"restarts":             func(f *hotFeed) { upsets["restarts"](f, 0, 6*time.Second); f.run(6 * time.Second) },
		"stands down":          func(f *hotFeed) { upsets["stands down"](f, 0, 6*time.Second); f.run(6 * time.Second) },
		"stands down a moment": func(f *hotFeed) { upsets["stands down"](f, 0, 500*time.Millisecond) },
		"comes back and dies": func(f *hotFeed) {
			upsets["stands down"](f, 0, 2*time.Second)
			f.run(4 * time.Second)
			f.killHandler(0)
		},
		"is paused": func(f *hotFeed) {
			f.handlers[0].Pause()
			f.without(0, 4*time.Second)
			f.handlers[0].Resume()
			f.run(time.Second)
		},
	}
	for name, upset := range cases {
		t.Run(name, func(t *testing.T) {
			forEachOutage(t, func(_ *testing.T, f *hotFeed, outage func(func())) {
				far := f.tallies()[2]
				outage(func() { upset(f) })
				far.requireAllOnceAndANotice(f.traded)
			})
		})
	}
}

func TestASwitchDuringAnOutageThatAnotherGatewayEndsLosesNothing(t *testing.T) {
	for name, upset := range upsets {
		for _, keyed := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " with keys ", keyed), func(t *testing.T) {
				f := newHotFeed(t, 1, 0)
				pair := []*gateway{f.gateways[2], f.sites[2].gateway()}
				f.link(pair[1], f.gateways[0])
				f.keyed = keyed
				f.open()
				far := f.tallies()[2]
				pair[slices.IndexFunc(pair, func(g *gateway) bool { return g.forwards("a") })].kill()
				upset(f, 0, 500*time.Millisecond)
				f.run(5 * time.Second)
				f.catchUp()
				far.requireAllOnceAndANotice(f.traded)
			})
		}
	}
}

func TestMoreTradesDuringAnOutageThanAReserveHoldsAreNotLost(t *testing.T) {
	for _, standsDown := range []bool{true, false} {
		f := newHotFeed(t, 1, 0)
		f.open()
		far := f.tallies()[2]
		f.cutOff(func() {
			if f.padding = (message.Record{{Name: "text", Value: message.String(strings.Repeat("x", 50_000))}}); standsDown {
				upsets["stands down"](f, 0, 16*time.Second)
			} else {
				f.run(16 * time.Second)
			}
			f.padding = nil
		}, 0)
		if f.catchUp(); standsDown {
			far.requireAllOnceAndANotice(f.traded)
		} else {
			f.requireLeader(0)
			far.requireNoGap()
		}
	}
}

func TestABackupThatRunsBehindDuringAnOutageDoublesNothing(t *testing.T) {
	forEachOutage(t, func(t *testing.T, f *hotFeed, outage func(func())) {
		f.closed = true
		outage(func() {
			for _, lull := range []time.Duration{0, 200 * time.Millisecond, 8 * time.Second} {
				for _, h := range f.handlers {
					for n := range int64(100) {
						require.NoError(t, h.Publish(f.trade(f.traded+n+1)))
						f.run(10 * step)
					}
				}
				f.traded += 100
				f.run(lull)
			}
		})
		require.Equal(t, f.traded+1, f.desks[2].next["trades"])
		f.desks[2].requireNoGap()
	})
}

func TestWhatBefallsAStandbyDuringAnOutageDoesNotShow(t *testing.T) {
	for name, upset := range upsets {
		t.Run(name, func(t *testing.T) {
			forEachOutage(t, func(_ *testing.T, f *hotFeed, outage func(func())) {
				outage(func() { upset(f, 1, 2*time.Second); f.run(4 * time.Second) })
				f.requireLeader(0)
				f.desks[2].requireNoGap()
			})
		})
	}
}

func TestNoFaultsOfHandlersDuringAnOutageCostATradeUntoldOrAnyWithKeys(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 3))
			upTo := func(ms int) time.Duration { return time.Duration(random.IntN(ms)) * time.Millisecond }
			f := newHotFeed(t, seed, random.IntN(2))
			for _, w := range f.wires {
				w.delay = upTo(80)
			}
			f.keyed = random.IntN(3) > 0
			f.open()
			tallies := f.tallies()
			anyOf(random, outages)(f, func() {
				for left := random.IntN(3); left >= 0; left-- {
					anyOf(random, upsets)(f, random.IntN(3)/2, upTo(7000))
					f.run(time.Duration(min(left, 1))*7*time.Second + upTo(1000))
				}
			})
			f.catchUp()
			for _, tally := range tallies {
				missing, repeats := tally.faults(f.traded)
				require.True(t, missing+repeats == 0 || !f.keyed && slices.Contains(tally.gaps, message.Switched),
					"%s lacks %d and had %d twice, with the notices %v", tally.site.name, missing, repeats, tally.gaps)
			}
		})
	}
}

func anyOf[T any](random *rand.Rand, all map[string]T) T {
	return all[slices.Sorted(maps.Keys(all))[random.IntN(len(all))]]
}
