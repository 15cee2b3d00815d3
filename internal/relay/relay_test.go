//go:build unix

package relay_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/testbed"
	"github.com/spillway/spillway/message"
)

var seeds = flag.Uint64("seeds", 3, "histories for the property test")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

func TestAPatternIsHeldOnceAndOnlyWhileWanted(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Settings.Server.Loops, bed.Settings.Limits.ResumeWindow = 2, config.Duration(10*time.Millisecond)
	p, root := bed.Publisher(), bed.Server()
	relay := bed.Relay(root.URLs()[0])
	require.NoError(t, p.Image("x.a", testbed.Number("n", 1)))
	root.Await("cache_topics", 1)
	var feeds []*testbed.Feed
	for range 4 {
		feed := testbed.Subscribe(t, relay.Dial(client.Options{}), "x.*")
		feed.Expect(`image x.a {"n":1}`, "snapshot-end")
		feeds = append(feeds, feed)
	}
	require.EqualValues(t, 1, root.Metric("subscriptions"))
	for _, feed := range feeds {
		feed.Close()
	}
	root.Await("subscriptions", 0)
	relay.Await("cache_topics", 0)
	require.NoError(t, p.Update("x.a", testbed.Number("n", 2)))
	root.Await("bus_messages_total", 2)
	testbed.Subscribe(t, relay.Dial(client.Options{}), "x.*").Expect(`image x.a {"n":2}`, "snapshot-end")
}

func TestStalenessWinnersAndGapsPassThrough(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	backup, primary, first, second := bed.Publisher(), bed.Publisher(), bed.Server(), bed.Server()
	network := testbed.NewProxy(t, first.URLs()[0])
	feed := testbed.Subscribe(t, bed.Relay(network.URL, second.URLs()[0]).Dial(client.Options{}), "a")
	feed.Expect("snapshot-end")
	require.NoError(t, backup.Image("a", testbed.Number("backup", 1)))
	feed.Expect(`image a {"backup":1}`)
	require.NoError(t, primary.Image("a", testbed.Number("primary", 1)))
	feed.Expect(`image a {"primary":1}`)
	require.NoError(t, primary.MarkStale("a"))
	feed.Expect(`image a {"backup":1}`)
	require.NoError(t, primary.Close())
	first.Await("cache_topics", 1)
	require.NoError(t, backup.MarkStale("a"))
	feed.Expect("stale a source-down")
	require.NoError(t, backup.MarkLive("a"))
	feed.Expect("live a")

	network.Cut()
	feed.Expect("stale a disconnected", "gap disconnected", "live a")
	require.NoError(t, backup.Delete("a"))
	feed.Expect("delete a")
}

func TestWithoutAnUpstreamASnapshotIsIncompleteAndIsMadeGood(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	p, network := bed.Publisher(), testbed.NewProxy(t, bed.Server().URLs()[0])
	network.Cut()
	require.NoError(t, p.Image("a", nil))
	feed := testbed.Subscribe(t, bed.Relay(network.URL).Dial(client.Options{MaxLag: testbed.Patience}), "a")
	require.True(t, feed.Next().Incomplete)
	network.Mend()
	require.ElementsMatch(t, []string{"image a", "gap disconnected"}, []string{testbed.Brief(feed.Next()), testbed.Brief(feed.Next())})
	feed.Expect("complete")
}

func TestWhatTheRelayMayNotHaveIsDeniedBelow(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	edge := *bed
	bed.Settings.Listeners = []config.Listener{{URL: "tcp://127.0.0.1:0", Anonymous: true}}
	entitle := func(patterns ...string) {
		bed.Settings.Roles = []config.Role{{Name: "anonymous"}}
		bed.Settings.Roles[0].Subscribe = patterns
	}
	entitle("a")
	p, root := bed.Publisher(), bed.Server()
	c := edge.Relay(root.URLs()[0]).Dial(client.Options{})
	testbed.Subscribe(t, c, "b").Expect("denied b", "snapshot-end")
	feed := testbed.Subscribe(t, c, "a")
	feed.Expect("snapshot-end")
	require.NoError(t, p.Image("a", nil))
	feed.Expect("image a")
	entitle("c")
	require.NoError(t, root.Reload(new(bed.Settings)))
	feed.Expect("denied a")
	entitle("a")
	require.NoError(t, root.Reload(new(bed.Settings)))
	feed.Expect("image a")
}

// watcher holds a subscription to every tick, and notes anything missed or repeated.
type watcher struct {
	*client.Subscription
	pattern string

	mutex  sync.Mutex
	values map[string]string
	last   map[string]uint64
	faults []string
}

func (w *watcher) handle(d *message.Delivery) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	last, known := w.last[d.Topic]
	if d.Notice == message.NoticeGap && d.Topic == "" || d.Kind == message.Event && known && d.Seq != last+1 || d.Seq != 0 && d.Seq <= last {
		w.faults = append(w.faults, fmt.Sprintf("%s after %d", d.AppendJSON(nil), last))
	}
	if d.Seq != 0 {
		w.last[d.Topic] = d.Seq
	}
	switch d.Kind {
	case message.Delete:
		delete(w.values, d.Topic)
	case message.Image, message.Update:
		w.values[d.Topic] = fmt.Sprint(d.Fields.Get("a"), d.Fields.Get("b"))
	}
}

func writeAtRandom(t *testing.T, p *bus.Publisher, random *rand.Rand, truth map[string][2]message.Value) {
	symbol := fmt.Sprint(random.IntN(4))
	switch topic, field := "state."+symbol, random.IntN(2); random.IntN(20) {
	case 0:
		delete(truth, topic)
		require.NoError(t, p.Delete(topic))
	case 1, 2, 3, 4, 5, 6:
		require.NoError(t, p.Event("events."+symbol, nil))
	default:
		value := truth[topic]
		value[field] = message.Int(random.Int64N(1000))
		truth[topic] = value
		require.NoError(t, p.Update(topic, message.Record{{Name: "ab"[field : field+1], Value: value[field]}}))
	}
}

func TestOverlappingPatternsComeAndGoOverALinkThatBreaks(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			bed, random := testbed.New(t), rand.New(rand.NewPCG(seed, 1))
			p, root := bed.Publisher(), bed.Server()
			network := testbed.NewProxy(t, root.URLs()[0])
			bed.Settings.Limits.ResumeWindow = config.Duration(5 * time.Millisecond) // so that patterns soon end
			relay := bed.Relay(network.URL)
			c, truth := relay.Dial(client.Options{MaxLag: testbed.Patience}), map[string][2]message.Value{}
			var watchers []*watcher
			for step := range 600 {
				for range random.IntN(10) {
					writeAtRandom(t, p, random, truth)
				}
				if random.IntN(4) == 0 {
					w := &watcher{values: map[string]string{}, last: map[string]uint64{}}
					w.pattern = []string{">", "state.*", "*.1", "state.1", "events.>", "state.2", "events.2"}[random.IntN(7)]
					var err error
					w.Subscription, err = c.Subscribe(client.Request{Patterns: []string{w.pattern}, EveryTick: true}, w.handle)
					require.NoError(t, err)
					if watchers = append(watchers, w); len(watchers) > 3 {
						watchers[len(watchers)-4].Close()
					}
				}
				if step%200 == 100 {
					network.Cut()
					network.Mend()
				}
				if step%3 == 0 {
					relay.Metric("clients") // paces the history by the relay's own turns
				}
			}
			for _, w := range watchers[len(watchers)-3:] {
				want := map[string]string{}
				for topic, value := range truth {
					if message.Match(w.pattern, topic) {
						want[topic] = fmt.Sprint(value[0], value[1])
					}
				}
				testbed.Until(t, func() bool {
					w.mutex.Lock()
					defer w.mutex.Unlock()
					return maps.Equal(want, w.values)
				})
			}
			for _, w := range watchers {
				w.mutex.Lock()
				require.Empty(t, w.faults, w.pattern)
				w.mutex.Unlock()
			}
		})
	}
}

func TestATopicDeletedDuringAnOutageGoesWhateverOrderBroughtIt(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	p, root := bed.Publisher(), bed.Server()
	bed.Settings.Limits.ResumeWindow = config.Duration(10 * time.Millisecond)
	network := testbed.NewProxy(t, root.URLs()[0])
	relay := bed.Relay(network.URL)
	require.NoError(t, p.Image("x.a", testbed.Number("n", 1)))
	root.Await("bus_messages_total", 1)
	old := testbed.Subscribe(t, relay.Dial(client.Options{}), "x.a")
	old.Expect(`image x.a {"n":1}`, "snapshot-end")
	network.Cut()
	old.Expect("stale x.a disconnected")
	f := testbed.Subscribe(t, relay.Dial(client.Options{}), "x.*")
	relay.Await("upstream_patterns", 2)
	old.Close()
	relay.Await("upstream_patterns", 1)
	require.NoError(t, p.Delete("x.a"))
	root.Await("bus_messages_total", 2)
	network.Mend()
	f.Expect("snapshot-end")
}

func TestAnyMessageThatTheUpstreamTakesPassesDown(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Settings.Bus.MaxMessage = 8 << 20
	p := bed.Publisher()
	feed := testbed.Subscribe(t, bed.Relay(bed.Server().URLs()[0]).Dial(client.Options{MaxLag: testbed.Patience}), "big")
	feed.Expect("snapshot-end")
	require.NoError(t, p.Publish(&message.Message{Topic: "big", Kind: message.Event, Data: make([]byte, 6<<20)}))
	require.Len(t, feed.Next().Data, 6<<20)
}

func TestClientsMoveBetweenRelaysThatHoldTheirPatternsWithoutLoss(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	p, root := bed.Publisher(), bed.Server()
	bed.Settings.Upstream.Hold, bed.Settings.Server.Drain = []string{"trades.>"}, config.Duration(8*time.Second)
	first, second := bed.Relay(root.URLs()[0]), bed.Relay(root.URLs()[0])
	root.Await("subscriptions", 2)
	testbed.MoveWithoutLoss(t, p, "trades.a", first, second)
	require.EqualValues(t, 1, second.Metric("upstream_patterns"))
}
