package fanout_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

const millisecond = time.Millisecond

func TestSlowClientsEndOnTheLastValueOfAHotAndAQuietTopic(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	var views []*view
	for i := range 3 {
		d := r.desk()
		d.speed, d.window = 5+10*i, 100
		views = append(views, d.subscribe("hot", "quiet"))
	}
	for n := range 2000 {
		if r.publish(p, "hot", message.Update, number("n", n)); n == 1000 {
			r.publish(p, "quiet", message.Update, number("n", n))
		}
		r.step(millisecond)
	}
	for _, v := range views {
		require.Equal(t, []int{1000}, v.numbers("quiet"), "the hot topic starved the quiet one")
	}
	r.run(2 * time.Second)
	for _, v := range views {
		require.Equal(t, message.Int(1999), v.values["hot"]["n"])
	}
}

func TestEachClientGetsItsOwnTopRate(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	ten := r.desk().subscribeWith(fanout.Request{Patterns: []string{"a"}, Shape: fanout.Shape{Interval: 100 * millisecond}})
	two := r.desk().subscribeWith(fanout.Request{Patterns: []string{"a"}, Shape: fanout.Shape{Interval: 500 * millisecond}})
	r.step(millisecond)
	for n := 1; n <= 5000; n++ {
		r.publish(p, "a", message.Update, number("n", n))
		if r.step(millisecond); n == 1 {
			require.Equal(t, []int{1}, two.numbers("a"), "the first change goes at once")
		}
	}
	r.run(time.Second)
	for v, count := range map[*view]int{ten: 51, two: 11} {
		require.Len(t, v.numbers("a"), count)
		require.Equal(t, message.Int(5000), v.values["a"]["n"], "the last change is never withheld")
	}
}

func TestAPriceAndAStaleNoticeInOneWindowBothArrive(t *testing.T) {
	for _, interval := range []time.Duration{0, time.Minute} {
		r, p := readyRig(t, fanout.Config{})
		r.publish(p, "a", message.Image, number("bid", 1))
		r.step(millisecond)
		d := r.desk()
		v := d.subscribeWith(fanout.Request{Patterns: []string{"a"}, Shape: fanout.Shape{Interval: interval}})
		r.step(millisecond)
		d.stall()
		r.publish(p, "a", message.Update, number("bid", 2))
		require.NoError(t, p.MarkStale("a"))
		r.step(millisecond)
		r.catchUp()
		require.Equal(t, []string{`image a {"bid":1}`, "snapshot-end", `update a source-down {"bid":2}`, "stale a source-down"}, v.story())
	}
}

func TestAStalledClientEndsRightAfterChangesThatUndoEachOther(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	for _, topic := range []string{"x.a", "x.b", "x.c"} {
		r.publish(p, topic, message.Image, number("kept", 1), number("back", 1))
	}
	r.step(millisecond)
	d := r.desk()
	v := d.subscribe("x.*")
	r.step(millisecond)
	v.story()
	d.stall()
	r.publish(p, "x.a", message.Update, number("back", 2), number("brief", 1))
	r.publish(p, "x.a", message.Update, number("back", 1), message.Field{Name: "brief"})
	r.publish(p, "x.b", message.Delete)
	r.publish(p, "x.b", message.Update, number("new", 1))
	r.publish(p, "x.c", message.Delete)
	r.publish(p, "x.d", message.Image, number("unseen", 1))
	r.publish(p, "x.d", message.Delete)
	r.step(millisecond)
	r.catchUp()
	require.Equal(t, []string{`update x.a {"back":1,"brief":null}`, `image x.b {"new":1}`, "delete x.c"}, v.story())
}

func TestAFullQueueDropsTheOldestEventsAndSaysHowMany(t *testing.T) {
	r, p := readyRig(t, fanout.Config{QueuedPerClient: 1000})
	d := r.desk()
	v := d.subscribe("trades")
	r.step(millisecond)
	d.stall()
	for _, n := range upTo(100) {
		r.publish(p, "trades", message.Event, number("n", n))
	}
	r.step(millisecond)
	r.catchUp()
	got := v.numbers("trades")
	require.NotEmpty(t, got)
	require.Equal(t, upTo(100)[100-len(got):], got)
	require.Equal(t, fmt.Sprint("gap trades overflow ", 100-len(got)), v.story()[1])
}

func TestEveryTickOverflowsIntoAGapAndAnImage(t *testing.T) {
	r, p := readyRig(t, fanout.Config{QueuedPerClient: 1000})
	d := r.desk()
	v := d.subscribeWith(fanout.Request{Patterns: []string{"a"}, EveryTick: true})
	r.step(millisecond)
	burst := func(count int) {
		d.stall()
		for _, n := range upTo(count) {
			r.publish(p, "a", message.Update, number("n", n))
		}
		r.step(millisecond)
		r.catchUp()
	}
	burst(3)
	require.Equal(t, []string{"snapshot-end", `image a {"n":1}`, `update a {"n":2}`, `update a {"n":3}`}, v.story())
	burst(100)
	require.Equal(t, []string{"gap a overflow 99", `image a {"n":100}`}, v.story())
}

func TestAnEventThatExpiresInTheQueueIsWithheld(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	d := r.desk()
	v := d.subscribe("orders")
	r.step(millisecond)
	d.stall()
	for n, life := range []time.Duration{time.Second, time.Hour} {
		expiry := message.Extensions("").WithExpiry(r.network.Now().Add(life))
		require.NoError(t, p.Publish(&message.Message{Topic: "orders", Kind: message.Event, Fields: message.Record{number("n", n)}, Extensions: expiry}))
	}
	r.run(2 * time.Second)
	r.catchUp()
	require.Equal(t, []int{1}, v.numbers("orders"))
	require.EqualValues(t, 1, r.engine.Stats().Account.Withheld)
}

func TestTheLimitOnAllQueuesNeverTakesTicksBackwards(t *testing.T) {
	for _, kind := range []message.Kind{message.Image, message.Update} {
		t.Run(kind.String(), func(t *testing.T) {
			r, p := readyRig(t, fanout.Config{QueuedTotal: 20_000})
			other, d := r.desk(), r.desk()
			other.subscribe("news")
			v := d.subscribeWith(fanout.Request{Patterns: []string{"a"}, EveryTick: true})
			r.publish(p, "a", message.Image, number("n", 0))
			r.run(100 * time.Millisecond)
			other.stall()
			d.stall()
			r.publish(p, "news", message.Event)
			r.run(100 * time.Millisecond)
			n := 0
			for range 140 {
				n++
				r.publish(p, "a", kind, number("n", n))
			}
			r.run(100 * time.Millisecond)
			r.visits = 1 // as with more clients in line than one turn visits
			for range 90 {
				r.publish(p, "news", message.Event)
			}
			for range 3 {
				n++
				r.publish(p, "a", kind, number("n", n))
			}
			r.step(10 * time.Millisecond)
			d.speed, d.window = unlimited, stream.MaxWindow
			d.read()
			r.catchUp()
			got := v.numbers("a")
			require.IsIncreasing(t, got)
			require.Equal(t, n, got[len(got)-1])
		})
	}
}
