package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/settings"
	"github.com/spillway/spillway/internal/bus/sim"
	"github.com/spillway/spillway/message"
)

func TestAPausePastTheWindowGivesOneGapAndARefresh(t *testing.T) {
	network := sim.New(1)
	network.Settings.Window = 256 << 10
	p, w := pair(t, network)
	for _, topic := range []string{"same", "changed", "deleted"} {
		publish(t, p, message.Image, topic, 1)
	}
	network.Run(time.Second)
	w.news()

	w.Buffer = 16 << 10
	w.Pause()
	const total = 3000
	for n := range int64(total) {
		switch sendEvents(t, p, n, n+1); n {
		case 100:
			publish(t, p, message.Update, "changed", 2)
			publish(t, p, message.Delete, "deleted", 0)
		case 2000:
			w.Resume()
		}
		network.Run(5 * time.Millisecond) // the pause lasts longer than SilentAfter
	}
	assert.Equal(t, []string{
		"gap [>] bus-loss", "same is bus-loss", "changed is bus-loss", "deleted is bus-loss",
		"delete deleted {}", `image changed {"n":2}`, "changed is live", "same is live",
	}, w.news())
	assert.IsIncreasing(t, w.events)
	assert.Equal(t, upTo(total)[2001:], w.events[len(w.events)-999:])
	assert.Equal(t, total, len(w.events)+int(w.lost))
}

func TestBlockedMulticastMakesAPublisherSilentUntilItLifts(t *testing.T) {
	for name, c := range map[string]struct {
		blocked time.Duration
		events  []int64
		after   []string
	}{
		"briefly":             {5 * time.Second, upTo(10), []string{`update a {"n":2}`, "a is live"}},
		"until it's given up": {2 * time.Minute, nil, []string{"gap [>] publisher-silent", `image a {"n":2}`, "a is live"}},
	} {
		t.Run(name, func(t *testing.T) {
			network := sim.New(2)
			p, w := pair(t, network)
			publish(t, p, message.Image, "a", 1)
			network.Run(time.Millisecond)
			w.Drop = isMulticast
			publish(t, p, message.Update, "a", 2)
			sendEvents(t, p, 0, 10)
			network.Run(settings.SilentAfter + 100*time.Millisecond)
			assert.Equal(t, []string{`image a {"n":1}`, "a is publisher-silent"}, w.news())
			assert.Equal(t, 1, w.Stats().SilentSources)

			network.Run(c.blocked)
			w.Drop = nil
			network.Run(200 * time.Millisecond)
			assert.Equal(t, c.after, w.news())
			assert.Equal(t, c.events, w.events)
			assert.Equal(t, []int{1, 0}, []int{w.Stats().LiveSources, w.Stats().SilentSources})
		})
	}
}

func TestBlockedUnicastGivesAGapAndStateStaysStaleUntilItLifts(t *testing.T) {
	network := sim.New(3)
	p, w := pair(t, network)
	publish(t, p, message.Image, "a", 1)
	network.Run(time.Millisecond)
	p.Drop, w.Drop = always, dropFirst(1, isData)
	publish(t, p, message.Update, "a", 2)
	network.Run(10 * time.Second)
	assert.Equal(t, []string{`image a {"n":1}`, "gap [>] bus-loss", "a is bus-loss"}, w.news())

	late := watch(t, network, ">")
	network.Run(11 * time.Second)
	assert.Equal(t, []string{"gap [>] bus-loss", "synced, complete: false"}, late.news())

	p.Drop = nil
	network.Run(time.Second)
	assert.Equal(t, []string{`image a {"n":2}`, "a is live"}, w.news())
	assert.Equal(t, []string{`image a {"n":2}`}, late.news())
}

func TestLateJoinersShareAPacedRefreshAndGetNoOldEvents(t *testing.T) {
	const topics = 5000
	network := sim.New(4)
	network.Settings.RefreshRate = 200_000
	p := network.Publisher()
	for n := range int64(topics) {
		publish(t, p, message.Image, fmt.Sprint("md.", n), n)
	}
	sendEvents(t, p, 0, 10)
	network.Run(time.Second)

	var watchers []*watcher
	for range 10 {
		watchers = append(watchers, watch(t, network, "md.>", "trades"))
	}
	before := p.Stats().Sent.Bytes
	network.Run(500 * time.Millisecond)
	assert.InDelta(t, 90_000, p.Stats().Sent.Bytes-before, 20_000)
	network.Run(3 * time.Second)
	assert.Equal(t, uint64(1), p.Stats().Refreshes)
	for _, w := range watchers {
		news := w.news()
		require.Len(t, news, topics+1)
		assert.Equal(t, synced, news[topics])
		assert.Empty(t, w.events)
		assert.Zero(t, w.lost)
	}
}

func TestAGapTouchesOnlyItsGroup(t *testing.T) {
	network := sim.New(5)
	network.Settings.Window = 64 << 10
	network.Settings.Groups = settings.Groups{{"trades", "fx.>"}, block.Everything()}
	p, w := pair(t, network)
	publish(t, p, message.Image, "fx.eur", 1)
	publish(t, p, message.Image, "md.a", 1)
	network.Run(time.Second)
	w.news()
	w.Drop = dropFirst(500, isData)
	sendEvents(t, p, 0, 500)
	network.Run(time.Second)
	assert.Equal(t, []string{"gap [trades fx.>] bus-loss", "fx.eur is bus-loss", "fx.eur is live"}, w.news())
	assert.Equal(t, uint64(500), w.lost)
}

func TestIdleTopicsAreReleasedAndMayBeUsedAgain(t *testing.T) {
	network := sim.New(6)
	p, w := pair(t, network)
	publish(t, p, message.Image, "kept", 1)
	for n := range int64(1000) {
		publish(t, p, message.Event, fmt.Sprint("order.", n), n)
		publish(t, p, message.Image, fmt.Sprint("option.", n), n)
		publish(t, p, message.Delete, fmt.Sprint("option.", n), 0)
	}
	network.Run(30 * time.Minute)
	publish(t, p, message.Event, "order.0", 1000)
	network.Run(31 * time.Minute)
	assert.Equal(t, []int{2, 2}, []int{p.Stats().Topics, w.cache.Stats().Topics})

	w.news()
	publish(t, p, message.Event, "order.1", 1001)
	publish(t, p, message.Update, "order.2", 5)
	network.Run(time.Second)
	assert.Equal(t, []string{`image order.2 {"n":5}`}, w.news())
	assert.Equal(t, upTo(1002), w.events)
	assert.Zero(t, w.lost)
}

func TestThousandsOfShortLivedPublishersLeaveNothingBehind(t *testing.T) {
	const count = 5000 // more than a receiver remembers
	network := sim.New(7)
	network.Faults.Loss, network.Faults.Duplication = 0.05, 0.05
	w := watch(t, network, ">")
	for n := range int64(count) {
		p := network.Publisher()
		publish(t, p, message.Event, "a", n)
		p.Close()
		network.Run(100 * time.Millisecond)
	}
	network.Run(time.Second)
	assert.Equal(t, upTo(count), w.events)
	assert.Equal(t, []string{synced}, w.news())
	assert.Zero(t, w.Stats().Sessions)
	assert.Zero(t, w.cache.Stats().Names)
}

func TestAJoinerIsToldIfWhatItMissedHasLeftTheWindow(t *testing.T) {
	network := sim.New(8)
	network.Settings.Window = 64 << 10
	p := network.Publisher()
	sendEvents(t, p, 0, 1)
	network.Run(time.Second)
	network.Settings.Window = settings.Window // so that it holds all that the publisher still has, and more
	w := watch(t, network, ">")
	w.Drop = dropFirst(1, isData)
	sendEvents(t, p, 1, 500)
	network.Run(time.Second)
	sendEvents(t, p, 500, 501)
	network.Run(time.Second)
	assert.Equal(t, []string{"gap [>] bus-loss", synced}, w.news())
	assert.Equal(t, upTo(501)[2:], w.events)
}
