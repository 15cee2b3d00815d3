package fanout_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/message"
)

func TestABackupPublisherTakesOverWithAWholeImage(t *testing.T) {
	r, backup := readyRig(t, fanout.Config{})
	primary := r.network.Publisher()
	v := r.desk().subscribe("a")
	r.publish(backup, "a", message.Update, number("backup", 1))
	r.step(millisecond)
	r.publish(primary, "a", message.Update, number("primary", 1))
	r.step(millisecond)
	primary.Kill()
	r.run(5 * time.Second)
	require.Equal(t, []string{`image a {"backup":1}`, "snapshot-end", `image a {"primary":1}`, `image a {"backup":1}`}, v.story())
}

func TestOnlyLastingStateOutlivesItsPublisher(t *testing.T) {
	r, p := readyRig(t, fanout.Config{Cache: cache.Config{StaleRetention: time.Hour}})
	v := r.desk().subscribe(">")
	r.publish(p, "price", message.Image)
	require.NoError(t, p.Publish(&message.Message{Topic: "calendar", Kind: message.Image, Extensions: message.Extensions("").WithLasting()}))
	r.step(millisecond)
	v.story()
	p.Close()
	r.run(time.Minute)
	require.Equal(t, []string{"stale price publisher-ended"}, v.story())
	r.run(time.Hour)
	require.Equal(t, []string{"delete price"}, v.story())
	require.Equal(t, 1, r.engine.Stats().Cache.Topics)
}

func TestAGapIsShownCountedAndHealed(t *testing.T) {
	r := newRig(t, 1, fanout.Config{})
	r.network.Settings.Window = 1
	p := r.network.Publisher()
	r.run(time.Second)
	v := r.desk().subscribe("price", "trades")
	r.publish(p, "price", message.Image, number("n", 1))
	r.step(millisecond)
	v.story()

	r.network.Faults.Loss = 1
	r.publish(p, "price", message.Update, number("n", 2))
	for range 7 {
		r.publish(p, "trades", message.Event)
	}
	for range 10 { // these push the others out of the publisher's window
		require.NoError(t, p.Publish(&message.Message{Topic: "other", Kind: message.Event, Data: make([]byte, 100_000)}))
	}
	r.step(millisecond)
	r.network.Faults.Loss = 0
	for range 100 {
		r.step(millisecond)
	}
	r.run(time.Second)
	story := v.story()
	require.Subset(t, story, []string{"gap bus-loss", "stale price bus-loss", `image price {"n":2}`, "live price", "gap trades bus-loss 7"})
	require.Len(t, story, 5)
	require.Equal(t, message.Live, v.stale["price"])
}
