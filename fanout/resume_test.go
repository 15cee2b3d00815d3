package fanout_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/sim"
	"github.com/spillway/spillway/message"
)

// away returns a client that has had a checkpoint, and whose connection has then broken.
func away(t *testing.T, config fanout.Config) (*rig, *sim.Publisher, *desk, *view) {
	r, p := readyRig(t, config)
	d := r.desk()
	v := d.subscribe("x.>")
	for _, topic := range []string{"x.same", "x.changed", "x.deleted"} {
		require.NoError(t, p.Publish(&message.Message{Topic: topic, Kind: message.Image, Data: make([]byte, 10_000)}))
	}
	r.publish(p, "x.trades", message.Event, number("n", 1))
	r.run(time.Second)
	d.probe()
	r.publish(p, "x.trades", message.Event, number("n", 2))
	r.step(0)
	r.step(millisecond)
	d.session.Closed()
	v.story()
	return r, p, d, v
}

func TestResumingSendsOnlyWhatWasMissed(t *testing.T) {
	r, p, d, v := away(t, fanout.Config{})
	r.publish(p, "x.changed", message.Image, number("n", 1))
	r.publish(p, "x.deleted", message.Delete)
	r.publish(p, "x.trades", message.Event, number("n", 3))
	brief := r.network.Publisher()
	r.publish(brief, "x.news", message.Event)
	brief.Close()
	r.run(5 * time.Second)
	d.meter = true
	d.reconnect()
	v.story()
	r.step(millisecond)
	require.Equal(t, map[string]uint64{">": 3}, d.session.Client.Usage(), "replayed events count")
	story := v.story()
	require.ElementsMatch(t, []string{"live x.same", `image x.changed {"n":1}`, "live x.changed", "delete x.deleted"}, story[:4])
	require.ElementsMatch(t, []string{"snapshot-end", `event x.trades {"n":3}`, "event x.news"}, story[4:])
	require.Less(t, d.consumed, uint64(1000))
}

func TestResumingTooLateGivesAGapNotice(t *testing.T) {
	for _, config := range []fanout.Config{{ResumeWindow: time.Second}, {ResumeBytes: 1}} {
		r, p, d, v := away(t, config)
		for range 3 {
			require.NoError(t, p.Publish(&message.Message{Topic: "x.trades", Kind: message.Event, Data: make([]byte, 50_000)}))
		}
		r.run(5 * time.Second)
		d.reconnect()
		r.step(millisecond)
		require.Contains(t, v.story(), "gap disconnected")
	}
}

func TestAnotherServerReplaysByTimeAndWarnsUnlessTheLastVouched(t *testing.T) {
	for _, c := range []struct{ moved, young, gap bool }{{true, false, false}, {false, false, true}, {true, true, true}} {
		r, p, d, v := away(t, fanout.Config{})
		if c.young {
			r.receiver.Kill()
			r.start()
			r.run(time.Second)
		}
		r.config.Epoch += 2
		r.engine.Configure(r.config)
		r.publish(p, "x.trades", message.Event, number("n", 3))
		r.step(millisecond)
		v.moved = c.moved
		d.reconnect()
		r.step(millisecond)
		require.Equal(t, []int{3}, v.numbers("x.trades"), c)
		if story := v.story(); c.gap {
			require.Contains(t, story, "gap disconnected", c)
		} else {
			require.NotContains(t, story, "gap disconnected", c)
		}
	}
}

func TestTheHistoryAndItsTopicsAreReleased(t *testing.T) {
	r, _ := readyRig(t, fanout.Config{})
	p := r.network.Publisher()
	for n := range 1000 {
		r.publish(p, fmt.Sprint("order.", n), message.Event)
	}
	p.Close()
	r.run(time.Second)
	require.NotZero(t, r.engine.Stats().HistoryBytes)
	r.run(2 * time.Minute)
	stats := r.engine.Stats()
	require.Zero(t, stats.HistoryBytes)
	require.Zero(t, stats.Cache.Names)
}

func TestAMovedClientLosesNothingWhileItsRequestWaits(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	for n := range 100_000 {
		r.inject(message.Image, fmt.Sprintf("md.s%d.book", n), 7, 1)
	}
	d := r.desk()
	for n := range 12 {
		d.subscribe(fmt.Sprintf("md.*.halt%d", n))
	}
	v := d.subscribe("fills")
	r.run(5 * time.Second)
	d.probe()
	r.run(40 * time.Millisecond)
	r.publish(p, "fills", message.Event, number("n", 1))
	r.run(40 * time.Millisecond)
	d.session.Closed() // moved; another server has had the same input
	r.config.Epoch += 2
	r.engine.Configure(r.config)
	for _, each := range d.views {
		each.moved = true
	}
	d.reconnect()
	for n := 2; n <= 30; n++ {
		r.publish(p, "fills", message.Event, number("n", n))
		r.run(100 * time.Millisecond)
	}
	require.Equal(t, upTo(30), v.numbers("fills"))
}

func TestAClientIsNotMovedWhileItIsOwedANotice(t *testing.T) {
	r, _ := readyRig(t, fanout.Config{})
	d := r.desk()
	d.subscribe("fills")
	r.run(100 * time.Millisecond)
	d.stall()
	for _, in := range []input.Input{{Kind: input.Gap, Payload: []byte(">")}, {Kind: input.RefreshStart}, {Kind: input.RefreshEnd}} {
		in.Source = 999
		_ = r.engine.Apply(in, r.network.Now())
	}
	r.run(100 * time.Millisecond)
	require.True(t, r.engine.Whole())
	require.True(t, d.session.Client.Behind())
	require.False(t, d.session.Settled(), "it is owed a gap notice, and would be moved without it")
}

func TestResumingDoesNotCountALossTwice(t *testing.T) {
	r, _ := readyRig(t, fanout.Config{})
	d := r.desk()
	v := d.subscribe("x")
	r.run(100 * time.Millisecond)
	r.inject(message.Event, "x", 7, 1)
	r.inject(message.Event, "x", 7, 5)
	r.run(100 * time.Millisecond)
	d.reconnect()
	r.run(100 * time.Millisecond)
	var lost uint64
	for _, each := range v.log {
		lost += each.Lost
	}
	require.EqualValues(t, 3, lost, v.story())
}
