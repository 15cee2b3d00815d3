package sim_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/sim"
	"github.com/spillway/spillway/message"
)

func TestTwentyReceiversThatShareALossShareItsRepair(t *testing.T) {
	const lost, rate = 100, 1_000_000
	network := sim.New(1)
	network.Settings.RepairRate = rate
	p, untouched := pair(t, network)
	var watchers []*watcher
	for range 20 {
		watchers = append(watchers, watch(t, network, ">"))
	}
	network.Run(time.Second)
	for _, w := range watchers {
		w.Drop = dropFirst(lost, isData)
	}

	sendEvents(t, p, 0, lost)
	const steps = 400
	for step := range int64(steps) {
		sendEvents(t, p, lost+step, lost+step+1)
		network.Run(time.Millisecond)
		require.Len(t, untouched.events, lost+int(step)+1, "live data goes on")
		const burstMillis = 4
		require.LessOrEqual(t, p.Stats().Repaired.Bytes, uint64(step+1+burstMillis)*rate/1000+uint64(network.Settings.PacketSize))
	}
	for _, w := range watchers {
		assert.Equal(t, upTo(lost+steps), w.events)
		assert.Equal(t, []string{synced}, w.news())
	}
	assert.LessOrEqual(t, p.Stats().Repaired.Packets, uint64(3*lost), "one repair for each receiver would take 2,000 packets")
}

func TestOneBadReceiverSlowsNoOtherAndIsNamed(t *testing.T) {
	network := sim.New(2)
	p, good := pair(t, network)
	unlucky, bad := watch(t, network, ">"), watch(t, network, ">")
	network.Run(time.Second)
	random := rand.New(rand.NewPCG(2, 2))
	bad.Drop = func(medium.Packet) bool { return random.IntN(2) == 0 }

	const steps, each = 500, 10
	for step := range int64(steps) {
		if step%50 == 0 {
			unlucky.Drop = dropFirst(1, isData)
		}
		sendEvents(t, p, step*each, (step+1)*each)
		network.Run(time.Millisecond)
		require.Len(t, good.events, int(step+1)*each)
		require.GreaterOrEqual(t, len(unlucky.events), int(step-2)*each, "its repairs do not queue behind the bad receiver's")
	}
	network.Run(time.Second)
	assert.Equal(t, upTo(steps*each), bad.events)
	askers := p.Stats().Askers
	require.Len(t, askers, 2)
	assert.Equal(t, []medium.Address{bad.Address, unlucky.Address}, []medium.Address{askers[0].Address, askers[1].Address})
	assert.Less(t, askers[0].Packets, uint64(steps*each*3/2), "it needs as many repairs as there were packets")
}

func TestALoneMessageArrivesThoughItAndItsHeartbeatAreLost(t *testing.T) {
	const promptly = 10 * time.Millisecond
	t.Run("from a quiet publisher", func(t *testing.T) {
		network := sim.New(3)
		p, w := pair(t, network)
		w.Drop = dropFirst(2, always)
		publish(t, p, message.Event, "a", 7)
		network.Run(promptly)
		assert.Equal(t, []int64{7}, w.events)
		assert.Equal(t, uint64(1), p.Stats().Repaired.Packets)
	})
	t.Run("from one that has never been heard", func(t *testing.T) {
		network := sim.New(3)
		w := watch(t, network, ">")
		network.Run(time.Second)
		w.Drop = dropFirst(3, always) // the announcement too
		publish(t, network.Publisher(), message.Event, "a", 7)
		network.Run(promptly)
		assert.Equal(t, []int64{7}, w.events)
		assert.Equal(t, []string{synced}, w.news())
	})
}

func TestAReceiversOwnTimerRepairsAHole(t *testing.T) {
	network := sim.New(4)
	p, w := pair(t, network)
	firstData := dropFirst(1, isData)
	w.Drop = func(packet medium.Packet) bool { return isHeartbeat(packet) || firstData(packet) }
	p.Drop = dropFirst(5, always)
	sendEvents(t, p, 0, 2)
	network.Run(200 * time.Millisecond)
	assert.Equal(t, upTo(2), w.events)
	assert.Equal(t, uint64(6), w.Stats().RepairRequests)
	assert.Empty(t, w.news())
}

func TestEachRepairReachesTheReceiverThatAsked(t *testing.T) {
	for order := range uint64(20) {
		network := sim.New(order)
		network.Faults.Loss = 0.2
		var publishers []*sim.Publisher
		var watchers []*watcher
		for _, role := range rand.New(rand.NewPCG(order, 6)).Perm(5) {
			if role < 2 {
				publishers = append(publishers, network.Publisher())
				publish(t, publishers[len(publishers)-1], message.Image, fmt.Sprint("state", role), 0)
			} else {
				watchers = append(watchers, watch(t, network, ">"))
			}
			network.Run(30 * time.Millisecond)
		}
		for turn, p := range publishers {
			sendEvents(t, p, int64(turn)*100, int64(turn+1)*100)
			network.Run(time.Second)
		}
		for _, w := range watchers {
			require.Equal(t, upTo(200), w.events)
			require.ElementsMatch(t, []string{`image state0 {"n":0}`, `image state1 {"n":0}`, synced}, w.news())
		}
	}
}

func TestAClosingPublisherRepairsItsLastMessages(t *testing.T) {
	network := sim.New(5)
	p, w := pair(t, network)
	w.Drop = dropFirst(4, always)
	publish(t, p, message.Image, "a", 1)
	p.Close()
	require.ErrorContains(t, p.MarkStale(">"), "closed")
	require.True(t, network.RunUntil(p.Closed, time.Second))
	assert.Equal(t, []string{`image a {"n":1}`, "a is publisher-ended"}, w.news())
}

func TestAReceiverThatKeepsAskingCannotKeepAPublisherOpen(t *testing.T) {
	network := sim.New(6)
	network.Settings.RepairDeadline = time.Hour
	p, w := pair(t, network)
	w.Drop = func(packet medium.Packet) bool { return !isHeartbeat(packet) }
	sendEvents(t, p, 0, 1)
	p.Close()
	assert.False(t, network.RunUntil(p.Closed, 4*time.Second))
	assert.True(t, network.RunUntil(p.Closed, 2*time.Second))
}
