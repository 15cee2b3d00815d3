package fanout_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

func TestOverlappingSubscriptionsComeAndGoWithoutHarm(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	other, restless := r.desk().subscribe("a.b.c"), r.desk()
	own := restless.subscribe("a.b.*")
	r.step(millisecond)
	for _, n := range upTo(100) {
		wide := restless.subscribe("*.*.*")
		r.publish(p, "a.b.c", message.Update, number("n", n))
		r.step(millisecond)
		restless.unsubscribe(wide)
	}
	require.Equal(t, upTo(100), other.numbers("a.b.c"))
	require.Equal(t, upTo(100), own.numbers("a.b.c"))
}

func TestMemoryReturnsAfterSlowClientsClose(t *testing.T) {
	r := newRig(t, 1, fanout.Config{ResumeWindow: time.Second})
	r.network.Settings.Window = 1
	p := r.network.Publisher()
	heap := func() int64 {
		var stats runtime.MemStats
		r.run(3 * time.Second)
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	for range 10 {
		for range 10 {
			d := r.desk()
			d.subscribe(">")
			r.step(millisecond)
			d.stall()
		}
		for n := range 3000 {
			require.NoError(t, p.Publish(&message.Message{Topic: fmt.Sprint("t.", n%100), Kind: message.Event, Data: make([]byte, 1000)}))
		}
		r.step(millisecond)
		require.Greater(t, r.engine.Stats().QueuedBytes, int64(3_000_000))
		for len(r.desks) > 0 {
			r.desks[0].close()
		}
	}
	require.Less(t, heap()-before, int64(1<<20))
	runtime.KeepAlive(r)
}

func TestASubscriptionPastALimitEndsAloneAndNamesIt(t *testing.T) {
	for setting, config := range map[string]fanout.Config{
		"subscriptions":     {Subscriptions: 3},
		"topics_per_client": {TopicsPerClient: 3},
		"cached_topics":     {Cache: cache.Config{Topics: 2}},
	} {
		r, p := readyRig(t, config)
		d := r.desk()
		good, bad := d.subscribe("a"), d.subscribe("b", "c", "d", "e")
		r.step(millisecond)
		r.publish(p, "a", message.Image, number("n", 1))
		r.step(millisecond)
		require.Equal(t, stream.CodeLimit, bad.ended.Code)
		require.Contains(t, bad.ended.Text, "limits."+setting)
		require.Equal(t, []string{"snapshot-end", `image a {"n":1}`}, good.story())
	}
}

func TestAWildcardThatOutgrowsItsLimitEnds(t *testing.T) {
	r, p := readyRig(t, fanout.Config{TopicsPerClient: 2})
	v := r.desk().subscribe(">")
	for _, topic := range []string{"a", "b", "c"} {
		require.Nil(t, v.ended)
		r.publish(p, topic, message.Image)
		r.step(millisecond)
	}
	require.Contains(t, v.ended.Text, "2 topics per client")
}

func TestAFullCacheSaysWhatItRefuses(t *testing.T) {
	r, p := readyRig(t, fanout.Config{Cache: cache.Config{Topics: 1}})
	r.tolerant = true
	v := r.desk().subscribe(">")
	r.step(millisecond)
	r.publish(p, "a", message.Image, number("n", 1))
	r.publish(p, "b", message.Image, number("n", 2))
	r.run(2 * time.Second)
	require.Equal(t, []string{"snapshot-end", `image a {"n":1}`, "gap over-limit"}, v.story())
	require.ErrorContains(t, r.errors[0], `no room for topic "b": it would pass the limit of 1 cached topics`)

	r.engine.Configure(fanout.Config{})
	r.run(10 * time.Second)
	require.Equal(t, []string{`image b {"n":2}`}, v.story())
}

func TestAnInvalidRequestIsRefused(t *testing.T) {
	r, _ := readyRig(t, fanout.Config{})
	d := r.desk()
	for text, request := range map[string]fanout.Request{
		"needs a pattern": {},
		"a..b":            {Patterns: []string{"a..b"}},
		"not both":        {Patterns: []string{"a"}, EveryTick: true, Shape: fanout.Shape{Interval: time.Second}},
		"top rate":        {Patterns: []string{"a"}, Shape: fanout.Shape{Interval: 2 * time.Hour}},
		"field name":      {Patterns: []string{"a"}, Shape: fanout.Shape{Fields: []string{""}}},
	} {
		v := d.subscribeWith(request)
		r.step(millisecond)
		require.Equal(t, stream.CodeInvalid, v.ended.Code)
		require.Contains(t, v.ended.Text, text)
	}
}

func TestSubscriptionsPastTheirLimitTakeNoMoreMemory(t *testing.T) {
	r, _ := readyRig(t, fanout.Config{TopicsPerClient: 2000})
	d := r.desk()
	for range 2000 {
		d.subscribe("x.>")
	}
	r.run(time.Second)
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	for n := range 2000 { // one turn's input
		r.inject(message.Image, fmt.Sprint("x.", n), 7, 1)
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	runtime.KeepAlive(r)
	require.Less(t, after.HeapAlloc, before.HeapAlloc+20<<20)
}

func TestManyWildcardsCostAboutAsMuchAsTwo(t *testing.T) {
	r, _ := readyRig(t, fanout.Config{})
	const topics = 2000
	for n := range topics {
		r.inject(message.Image, fmt.Sprintf("md.s%d.x%d", n, n), 7, 1)
	}
	var patterns []string
	for n := range 200 {
		patterns = append(patterns, fmt.Sprint("md.*.x", n))
	}
	work, err := r.desk().session.Client.Subscribe(1, fanout.Request{Patterns: patterns})
	require.NoError(t, err)
	require.Less(t, work, 6*topics)
	require.EqualValues(t, len(patterns), r.engine.Stats().Account.Matched)
}

func TestAmongThousandsOfOriginsTheNewestStateWins(t *testing.T) {
	r, _ := readyRig(t, fanout.Config{})
	const origins = 50_000
	for origin := range origins {
		r.inject(message.Image, "a", origin+1, 1+origin%1000)
	}
	v := r.desk().subscribe("a")
	r.step(millisecond)
	require.EqualValues(t, origins, v.log[0].Origin)
}

func TestThousandsOfOriginsOnOneTopicAreKeptApartAndReleased(t *testing.T) {
	r, _ := readyRig(t, fanout.Config{})
	v := r.desk().subscribe("orders")
	r.step(millisecond)
	const origins = 10_000
	for _, seq := range []int{1, 2, 2} {
		for origin := range origins {
			r.inject(message.Event, "orders", origin+1, seq)
		}
	}
	require.NoError(t, r.engine.Apply(input.Input{Source: 999, Kind: input.Ended}, r.network.Now()))
	r.catchUp()
	require.Len(t, v.log, 1+2*origins)
	require.Zero(t, r.engine.Stats().Cache.Topics)
}
