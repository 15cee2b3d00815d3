package fanout_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/message"
)

func TestACounterNeverGoesBackwardsForClientsThatKeepSubscribing(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	desks := []*desk{r.desk(), r.desk()}
	desks[1].speed, desks[1].window = 40, 100
	var views []*view
	for _, n := range upTo(600) {
		r.publish(p, "counter", message.Update, number("n", n))
		d := desks[n%2]
		if views = append(views, d.subscribe("counter")); len(d.views) > 5 {
			d.unsubscribe(d.views[0])
		}
		r.step(millisecond)
	}
	for i, v := range views {
		got := v.numbers("counter")
		require.IsIncreasing(t, got)
		if i%2 == 1 { // the client that keeps up
			require.Equal(t, upTo(got[len(got)-1])[i:], got)
		}
	}
}

func TestASnapshotFarLargerThanTheQueueReachesASlowReader(t *testing.T) {
	const topics = 30_000
	r, p := readyRig(t, fanout.Config{QueuedPerClient: 56 << 10})
	write := func(topic, n int) { r.publish(p, fmt.Sprint("md.", topic%topics), message.Update, number("n", n)) }
	for topic := range topics {
		write(topic, 0)
	}
	r.step(100 * millisecond)
	d := r.desk()
	d.speed, d.window = 4000, 8000
	v := d.subscribe("md.>")
	for n := 1; !v.marked; n++ {
		require.Less(t, n, 1000, "the snapshot does not end")
		for i := range 50 {
			write(n*997+i, n)
		}
		r.step(millisecond)
	}
	require.Greater(t, d.consumed, uint64(20*r.config.QueuedPerClient))
	require.Equal(t, topics, slices.IndexFunc(v.log, func(d *message.Delivery) bool { return d.Notice != 0 }))
	r.catchUp()
	require.Len(t, v.values, topics)
	require.Equal(t, 1, v.marks)
}

func TestALateServerLearnsTheStateBeforeItsFirstMark(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	r.publish(p, "a", message.Image, number("bid", 1), number("ask", 2))
	r.publish(p, "a", message.Update, number("bid", 3))
	r.publish(p, "trades", message.Event, number("n", 1))
	r.run(time.Hour)
	r.restart()
	v := r.desk().subscribe(">")
	r.run(time.Second)
	require.Equal(t, []string{`image a {"bid":3,"ask":2}`, "snapshot-end"}, v.story())
}

func TestAnIncompleteSnapshotSaysSoAndIsMadeGood(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	v := r.desk().subscribe("x.*")
	r.publish(p, "x.kept", message.Image, number("n", 1))
	r.publish(p, "x.gone", message.Image, number("n", 1))
	r.run(time.Second)
	r.receiver.Kill()
	r.publish(p, "x.gone", message.Delete)
	r.network.Run(time.Second)
	v.story()

	p.Drop = func(medium.Packet) bool { return true } // it is heard, but hears no request
	r.restart()
	r.run(20 * time.Second)
	require.ElementsMatch(t, []string{
		"gap disconnected", "stale x.kept disconnected", "stale x.gone disconnected", "gap bus-loss", "snapshot-end incomplete",
	}, v.story())

	p.Drop = nil
	r.run(20 * time.Second)
	require.Equal(t, []string{"live x.kept", "delete x.gone", "complete"}, v.story())
}

func TestASnapshotWaitsForASourceThatIsBeingRefreshed(t *testing.T) {
	r := newRig(t, 1, fanout.Config{})
	r.network.Settings.Window = 1
	p := r.network.Publisher()
	r.run(time.Second)
	r.network.Faults.Loss = 1
	for n := range 20_000 {
		r.publish(p, fmt.Sprint("x.", n%10), message.Update, number("n", n))
	}
	r.step(millisecond)
	r.network.Faults.Loss = 0
	for r.engine.Stats().Cache.Gaps == 0 {
		require.Less(t, r.network.Now().Second(), 10, "no gap")
		r.step(20 * time.Microsecond)
	}
	v := r.desk().subscribe("x.*")
	r.step(0)
	r.run(time.Second)
	story := v.story()
	require.Len(t, story, 11)
	require.Equal(t, "snapshot-end", story[10])
}

func TestAWaitingSnapshotHoldsUpNoOtherEvents(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	d := r.desk()
	v := d.subscribe("fills")
	r.run(100 * time.Millisecond)
	_ = r.engine.Apply(input.Input{Source: 999, Kind: input.Joined}, r.network.Now())
	d.subscribe("news")
	r.run(40 * time.Millisecond)
	r.publish(p, "news", message.Event)
	r.run(40 * time.Millisecond)
	r.publish(p, "fills", message.Event, number("n", 1))
	r.run(1500 * time.Millisecond)
	require.Equal(t, []int{1}, v.numbers("fills"))
}
