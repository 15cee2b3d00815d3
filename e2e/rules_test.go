//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const options = `{"topic":"md.opra.A","kind":"image","fields":{"bid":1.05}}`

func TestRulesApplyToEachTopic(t *testing.T) {
	t.Parallel()
	site := newSite(t, user("ann", "subscribe = ['md.>']", "deny_subscribe = ['md.opra.>']", "publish = ['orders.>']", "deny_publish = ['orders.big']"))
	server, feed := site.startServer(), site.feed(options, image)
	server.awaitMetric("spillway_cache_topics", 2)
	all, partly := server.sub(as(t, "ann", ">")...), server.sub(as(t, "ann", "trades.>", "md.A")...)
	feed.write(options, trade, update)
	all.expect(image, snapshotEnd, update)
	partly.expect(denied("trades.>"), image, snapshotEnd, update)

	server.run("sub", as(t, "ann", "trades.>", "md.opra.A")...).fails(`not entitled to trades.> or md.opra.A`)
	server.run("snap", as(t, "ann", "md.opra.*")...).fails(`not entitled to md.opra.\*`)
	snap := server.run("snap", as(t, "ann", "--json", "md.>", "trades.A")...)
	assert.Equal(t, []string{afterwards}, lines(snap.exits(0)))
	snap.logs("not entitled to trades.A")

	server.run("pub", as(t, "ann", "orders.small", "n=1")...).exits(0)
	for _, topic := range []string{"orders.big", "md.A", "_inbox.x.1"} {
		server.run("pub", as(t, "ann", topic, "--kind", "event")...).fails("not entitled to publish to " + topic)
	}
}

// stall leaves a reader with thousands of events waiting for it at the server.
func stall(site *site, server *server, reader *process) (feed *process, events []string) {
	reader.stdout.stalled.Store(true)
	events = numbered(6000, 1000)
	feed = site.feed(events...)
	server.awaitMetric("spillway_matched_total", float64(len(events)))
	require.Positive(site.t, server.metric("spillway_pending"))
	return feed, events
}

func TestRevokedDataThatIsQueuedIsNeverSent(t *testing.T) {
	t.Parallel()
	const limits = "[limits]\nqueued_per_client = '64 MiB'"
	allowed, withoutOrders := user("ann", readsAll), user("ann", readsAll, "deny_subscribe = ['orders.>']")
	for name, revoke := range map[string]string{"by a rule": withoutOrders, "with the user": user("bob")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := newSite(t, limits, allowed)
			server := site.startServer()
			reader := server.sub(as(t, "ann", ">")...)
			feed, events := stall(site, server, reader)

			site.reload(server, limits, revoke)
			written := int(server.metric("spillway_delivered_total"))
			require.Less(t, written, len(events))
			reader.stdout.stalled.Store(false)
			if revoke == withoutOrders {
				reader.prints(denied("orders.A"))
			} else {
				reader.logs("revoked: the user has been removed")
				site.reload(server, limits, withoutOrders)
				reader.prints(`(?s)orders.A.*` + snapshotEnd) // it has resumed
			}
			feed.write(events[0], trade)
			reader.prints(`trades.A`)

			site.reload(server, limits, allowed)
			feed.write(`{"topic":"orders.A","kind":"event","text":"restored"}`)
			reader.prints(`"restored"`)
			assert.Equal(t, written, strings.Count(reader.stdout.String(), `"note"`))
			assert.InDelta(t, len(events)-written, server.metric("spillway_withheld_total"), 0)
		})
	}
}

func TestStateGoesAndComesBackWithItsRule(t *testing.T) {
	t.Parallel()
	site := newSite(t, user("ann", readsAll))
	server := site.startServer()
	reader, feed := server.sub(as(t, "ann", "md.>")...), site.feed(image)
	reader.expect(snapshotEnd, image)
	site.reload(server, user("ann"))
	reader.expect(denied("md.A"), denied("md.>"))
	feed.write(update, options)
	server.awaitMetric("spillway_cache_topics", 2)
	site.reload(server, user("ann", "subscribe = ['md.A']"))
	reader.expect(afterwards)
}

func TestAThousandReloadsUnderLoadLetNothingThroughAndLoseNothing(t *testing.T) {
	t.Parallel()
	const reloads = 1000
	ann := user("ann", readsAll, "deny_subscribe = ['md.opra.>']")
	site := newSite(t, ann)
	server := site.startServer()
	reader, feed := server.sub(as(t, "ann", "--every-tick", ">")...), site.feed()
	want := []string{snapshotEnd}
	for n := range reloads {
		for i := range 5 {
			allowed := fmt.Sprintf(`{"topic":"trades.%d","kind":"event","fields":{"n":%d}}`, n, i)
			feed.write(options, strings.Replace(allowed, "trades", "md.opra", 1), allowed)
			want = append(want, allowed)
		}
		site.reload(server, ann)
	}
	reader.expect(want...)
	assert.Empty(t, reader.stderr.String())
}

func TestARolesTopRateBindsAClientThatAsksForNone(t *testing.T) {
	t.Parallel()
	site := newSite(t, "[[role]]\nname = 'trial'\nmax_rate = 0.001", readsAll, user("ann", "roles = ['trial']"))
	server := site.startServer()
	reader, feed := server.sub(as(t, "ann", ">")...), site.feed(image)
	reader.expect(snapshotEnd, image)
	feed.write(update, trade)
	reader.expect(trade)
	site.reload(server, user("ann", readsAll))
	reader.expect(update)
}
