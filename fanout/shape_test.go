package fanout_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

func TestFieldsCanBeSelectedAndChanged(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	r.publish(p, "a", message.Image, number("bid", 1), number("ask", 1))
	r.step(millisecond)
	d := r.desk()
	v := d.subscribeWith(fanout.Request{Patterns: []string{">"}, Shape: fanout.Shape{Fields: []string{"bid"}}})
	r.step(millisecond)
	r.publish(p, "a", message.Update, number("ask", 2))
	r.publish(p, "a", message.Update, number("ask", 3), number("bid", 3))
	r.publish(p, "trades", message.Event, number("size", 4), number("bid", 4))
	r.publish(p, "a", message.Update, number("ask", 5))
	require.NoError(t, p.MarkStale("a"))
	r.step(millisecond)
	require.Equal(t, []string{`image a {"bid":1}`, "snapshot-end", `update a {"bid":3}`, `event trades {"bid":4}`, "stale a source-down"}, v.story())

	for fields, want := range map[string]string{"ask": `{"ask":5}`, "bid": `{"bid":3}`} {
		d.modify(v, fanout.Shape{})
		r.step(millisecond)
		d.modify(v, fanout.Shape{Fields: []string{fields}})
		r.step(millisecond)
		require.Equal(t, []string{`image a source-down {"bid":3,"ask":5}`, "image a source-down " + want}, v.story())
	}
}

func TestANewTopRateTakesEffectAtOnce(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	d := r.desk()
	v := d.subscribe("a")
	write := func(from, to int) {
		for n := from; n <= to; n++ {
			r.publish(p, "a", message.Update, number("n", n))
			r.step(millisecond)
		}
	}
	write(1, 2)
	d.modify(v, fanout.Shape{Interval: time.Hour})
	write(3, 6)
	d.modify(v, fanout.Shape{})
	r.step(millisecond)
	write(7, 8)
	require.Equal(t, []int{1, 2, 3, 6, 7, 8}, v.numbers("a"))
}

func TestABandwidthIsKeptAndSharedAmongTopics(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	d := r.desk()
	v := d.subscribe(">")
	for _, bandwidth := range []uint64{2000, 8000} {
		d.send(stream.AppendNumber(nil, stream.TypeBandwidth, bandwidth))
		before, quiet := d.consumed, fmt.Sprint("quiet", bandwidth)
		for _, n := range upTo(5000) {
			if r.publish(p, "hot", message.Update, number("n", n)); n == 4500 {
				r.publish(p, quiet, message.Update, number("n", n))
			}
			r.step(millisecond)
		}
		require.InEpsilon(t, 5*bandwidth, d.consumed-before, 0.1)
		require.Equal(t, []int{4500}, v.numbers(quiet))
	}
}

func TestAProbeIsAnsweredBehindAllThatIsOwed(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	d := r.desk()
	v := d.subscribe(">")
	r.step(millisecond)
	d.stall()
	for _, n := range upTo(100) {
		r.publish(p, fmt.Sprint("price.", n), message.Image)
		r.publish(p, "trades", message.Event)
		r.publish(p, "trades", message.Event)
	}
	r.step(millisecond)
	answeredAt := 0
	d.mirror.Answered = func(uint64) { answeredAt = len(v.log) }
	d.probe()
	d.speed, d.window = 50, 100
	for range 1000 { // later events do not hold it back
		r.publish(p, "trades", message.Event)
		r.step(millisecond)
	}
	require.InDelta(t, 302, answeredAt, 1)
}

func TestSelectionsShareAnOpaqueBody(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	d := r.desk()
	for n := range fanout.MaxSelections {
		d.subscribeWith(fanout.Request{Patterns: []string{"doc"}, Shape: fanout.Shape{Fields: []string{fmt.Sprint("f", n)}}})
	}
	r.run(time.Second)
	d.stall()
	require.NoError(t, p.Publish(&message.Message{Topic: "doc", Kind: message.Image, Data: make([]byte, 900_000)}))
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	r.run(200 * time.Millisecond)
	runtime.GC()
	runtime.ReadMemStats(&after)
	runtime.KeepAlive(r)
	require.Less(t, after.HeapAlloc, before.HeapAlloc+16<<20)
}

func TestSelectionsAreLimitedAndALargeRecordReachesAllOfThem(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	var views []*view
	for desk := range 2 {
		d := r.desk()
		for n := range fanout.MaxSelections + 1 {
			views = append(views, d.subscribeWith(fanout.Request{Patterns: []string{"doc"}, Shape: fanout.Shape{Fields: []string{"text", fmt.Sprint(desk, n)}}}))
		}
	}
	r.publish(p, "doc", message.Image)
	r.run(time.Second)
	text := message.String(strings.Repeat("x", 900_000))
	r.publish(p, "doc", message.Update, message.Field{Name: "text", Value: text})
	r.catchUp()
	for i, v := range views {
		if i%(fanout.MaxSelections+1) == fanout.MaxSelections {
			require.Contains(t, v.ended.Text, "64 different selections")
		} else {
			require.True(t, text == v.values["doc"]["text"])
		}
	}
}

func TestNamesOnlyShowsNothingThatTopicsHoldAndIsNotUsage(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	require.NoError(t, p.Publish(&message.Message{Topic: "doc", Kind: message.Image, Data: []byte("secret")}))
	r.step(millisecond)
	d := r.desk()
	d.session.Client.Meter(func(_, topic string) { t.Error("given", topic) }, nil)
	v := d.subscribeWith(fanout.Request{Patterns: []string{">"}, NamesOnly: true})
	r.step(millisecond)
	for _, kind := range []message.Kind{message.Image, message.Update, message.Image} {
		r.publish(p, "price", kind, number("n", 1))
		r.publish(p, "trades", message.Event, number("n", 1))
		r.step(millisecond)
	}
	require.NoError(t, p.MarkStale(">"))
	r.publish(p, "doc", message.Delete)
	r.step(millisecond)
	require.Nil(t, v.log[0].Data)
	require.Equal(t, []string{"image doc", "snapshot-end", "image price", "event trades", "delete doc"}, v.story())
	d.reconnect()
	r.step(millisecond)
	require.Equal(t, []string{"stale price disconnected", "live price", "snapshot-end"}, v.story())
	require.Empty(t, d.session.Client.Usage())
}
