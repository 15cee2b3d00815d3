package fanout_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

func TestRulesHoldUnderWildcardsAndInSnapshots(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	r.publish(p, "md.a", message.Image)
	r.publish(p, "md.secret", message.Image)
	r.step(millisecond)
	d := r.desk()
	d.entitle([]string{"md.>"}, []string{"*.secret"})
	wide, exact, other := d.subscribe(">"), d.subscribe("md.secret"), d.subscribe("news.>", "_inbox.>", "_inbox.desk.>")
	r.step(millisecond)
	for _, topic := range []string{"md.secret", "md.b", "news.a"} {
		r.publish(p, topic, message.Image)
	}
	r.publish(p, "_inbox.desk.1", message.Event)
	r.publish(p, "_inbox.desk2.1", message.Event)
	r.step(millisecond)
	require.Equal(t, []string{"image md.a", "snapshot-end", "image md.b"}, wide.story())
	require.Equal(t, []string{"denied md.secret", "snapshot-end"}, exact.story())
	require.ElementsMatch(t, []string{"denied news.>", "denied _inbox.>", "snapshot-end", "event _inbox.desk.1"}, other.story())
}

func TestRevokedDataThatIsQueuedIsNeverSent(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	d := r.desk()
	v := d.subscribe("x.price", "x.trades", "y")
	r.step(millisecond)
	write := func(n int) {
		r.publish(p, "x.price", message.Update, number("n", n))
		r.publish(p, "x.trades", message.Event, number("n", n))
		r.publish(p, "y", message.Event, number("n", n))
		r.step(millisecond)
	}
	write(1)
	v.story()
	d.stall()
	write(2)
	r.visits = 0 // so that these are still in the lane
	write(3)
	d.entitle([]string{"y"}, nil)
	r.visits = 100
	r.catchUp()
	require.ElementsMatch(t, []string{"denied x.price", "denied x.trades", `event y {"n":2}`, `event y {"n":3}`}, v.story())
	require.EqualValues(t, 3, r.engine.Stats().Account.Withheld)

	d.reconnect()
	r.catchUp()
	require.Empty(t, append(v.numbers("x.price"), v.numbers("x.trades")...), "resuming brought it back")
	v.story()

	d.entitle([]string{">"}, nil)
	r.step(millisecond)
	write(4)
	require.Equal(t, []string{`image x.price {"n":3}`, `update x.price {"n":4}`, `event x.trades {"n":4}`, `event y {"n":4}`}, v.story())
}

func TestUnchangedRulesChangeNothing(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	d := r.desk()
	v := d.subscribe(">")
	for _, n := range upTo(1000) {
		d.entitle([]string{">"}, []string{"secret"})
		r.publish(p, "open", message.Update, number("n", n))
		r.publish(p, "secret", message.Update, number("n", n))
		r.step(millisecond)
	}
	require.Equal(t, upTo(1000), v.numbers("open"))
	require.Len(t, v.story(), 1001)
}

func TestAUsersTopRateBindsEverySubscription(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	d := r.desk()
	plain, ticks := d.subscribe("a"), d.subscribeWith(fanout.Request{Patterns: []string{"a"}, EveryTick: true})
	d.rights.MaxRate = 10
	d.session.Regrant(d.grant())
	for _, n := range upTo(1000) {
		r.publish(p, "a", message.Update, number("n", n))
		r.step(millisecond)
	}
	require.Len(t, plain.numbers("a"), 10)
	require.Equal(t, stream.CodeDenied, ticks.ended.Code)
}

func TestUsageIsCountedByTheRuleThatAllowsIt(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	d := r.desk()
	d.entitle([]string{"md.>", "md.x.>"}, nil)
	var log []string
	d.session.Client.Meter(func(rule, topic string) { log = append(log, rule+" "+topic) }, func(topic string) { log = append(log, "revoked "+topic) })
	r.publish(p, "md.x.a", message.Image)
	r.step(millisecond)
	v := d.subscribe(">")
	write := func() {
		for _, topic := range []string{"md.x.a", "md.x.a", "md.y", "other"} {
			r.publish(p, topic, message.Image)
		}
		r.run(time.Second)
	}
	write()
	require.Equal(t, map[string]uint64{"md.x.>": 2, "md.>": 1}, d.session.Client.Usage())
	write()
	d.entitle([]string{"md.x.>"}, nil)
	write()
	d.unsubscribe(v)
	write()
	require.Equal(t, map[string]uint64{"md.x.>": 4, "md.>": 1}, d.session.Client.Usage())
	require.ElementsMatch(t, []string{"md.x.> md.x.a", "md.> md.y", "revoked md.y"}, log)
}

func TestOneReloadCanRevokeATopicAndAllowAnother(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	d := r.desk()
	d.entitle([]string{"a"}, nil)
	v := d.subscribe("a", "b")
	r.run(100 * time.Millisecond)
	d.entitle([]string{"b"}, nil)
	r.run(100 * time.Millisecond)
	r.publish(p, "b", message.Event, number("n", 1))
	r.run(time.Second)
	require.Equal(t, []int{1}, v.numbers("b"))
}

func TestAGapNoticeNamesNoDeniedTopic(t *testing.T) {
	config := fanout.Config{}
	config.Cache.Topics = 1
	r, p := readyRig(t, config)
	r.tolerant = true
	d := r.desk()
	d.entitle([]string{"md.>"}, nil)
	d.subscribe("md.a")
	r.publish(p, "md.a", message.Image)
	r.run(100 * time.Millisecond)
	d.speed = 0
	r.publish(p, "orders.acme.takeover", message.Event)
	r.run(2 * time.Second)
	require.NotContains(t, string(d.socket), "orders.acme")
}

func TestASuppliersDenialVoidsWhatIsQueued(t *testing.T) {
	r, p := readyRig(t, fanout.Config{})
	d := r.desk()
	v := d.subscribe("x")
	r.run(100 * time.Millisecond)
	d.stall()
	r.publish(p, "x", message.Event, number("n", 1))
	r.run(100 * time.Millisecond)
	_ = r.engine.Apply(input.Input{Source: 1, Kind: input.Denied, Payload: []byte("x")}, r.network.Now())
	r.catchUp()
	require.Equal(t, []string{"snapshot-end", "denied x"}, v.story())
}
