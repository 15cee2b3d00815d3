package wan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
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
		trade := message.Message{Topic: "trades", Kind: message.Event, Fields: message.Record{number("n", f.traded)}}
		if f.keyed {
			trade.Extensions = trade.Extensions.With(message.TagKey, fmt.Sprint(f.traded))
		}
		for _, h := range slices.Backward(f.handlers[:]) {
			if h != nil {
				require.NoError(f.t, h.Publish(&trade))
				require.NoError(f.t, h.Publish(&message.Message{Topic: "md", Kind: message.Update, Fields: trade.Fields}))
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
