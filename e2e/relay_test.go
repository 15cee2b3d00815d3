//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/spillway/spillway/internal/testca"
)

func TestARequestAndItsReplyCrossARelay(t *testing.T) {
	t.Parallel()
	ca := testca.New(t.TempDir())
	site := newSite(t, secureListener("tls", ca), "[[user]]\nname = 'branch'\nrelay = true\npublish = ['quotes.>']", readsAll,
		user("pricer", "subscribe = ['quotes.>']", "publish = ['_inbox.>']"))
	centre, own := site.startServer(), ca.Issue("branch")
	relay := startRelay(t, []string{centre.at("tls").url}, fmt.Sprintf("ca = %q\ncertificate = %q\nkey = %q", ca.File, own.File, own.KeyFile),
		user("ann", "publish = ['>']"), user("bob", "subscribe = ['>', '_inbox.>']"))
	responder, bystander := centre.sub(as(t, "pricer", "quotes.>")...), relay.sub(as(t, "bob", ">", "_inbox.>")...)

	for n, answer := range []func(...string) *process{site.pub, func(args ...string) *process { return centre.run("pub", as(t, "pricer", args...)...) }} {
		asker := relay.run("request", as(t, "ann", "--json", "--timeout", patience.String(), "quotes.ask", fmt.Sprint("n=", n))...)
		asked := responder.prints(fmt.Sprintf(`"fields":{"n":%d}.*\n`, n))[0]
		assert.Contains(t, asked, `"user":"ann"`)
		answer(responder.prints(fmt.Sprintf(`"fields":{"n":%d}.*"reply_to":"([^"]+)"`, n))[1], "--kind", "event", "price=1.50").exits(0)
		assert.Contains(t, asker.exits(0), `"kind":"event"`)
		asker.prints(`"fields":{"price":1.50}`)
	}
	site.feed(trade)
	bystander.prints("trades.A")
	assert.NotContains(t, bystander.stdout.String(), "1.50")

	relay.run("request", as(t, "ann", "--timeout", "50ms", "quotes.other")...).fails("no reply came")
	relay.run("request", as(t, "ann", "orders.new")...).fails("not entitled to publish to orders.new")
}

func TestARelayFailsOverAndShowsWhenItHasNoUpstream(t *testing.T) {
	t.Parallel()
	site := newSite(t, user("branch", "subscribe = ['md.>']"))
	first, second := site.startServer(), site.startServer()
	relay := startRelay(t, []string{first.url, second.url}, fmt.Sprintf("user = 'branch'\npassword = %q", password))
	reader, feed := relay.sub("md.>"), site.feed(image)
	reader.expect(snapshotEnd, image)
	relay.sub("md.>")
	first.awaitMetric("spillway_clients", 1)
	relay.run("sub", "trades.>").fails("not entitled to trades.>")

	first.signal(syscall.SIGKILL).exits(-1)
	feed.write(update)
	reader.prints(`"bid":187.60`)
	await(t, "the state to be live", func() bool { return strings.Join(relay.snap("md.>"), "") == afterwards })

	second.signal(syscall.SIGKILL)
	reader.prints(`(?s)"bid":187.60.*{"notice":"stale","topic":"md.A","cause":"disconnected"}\n$`)
	relay.run("pub", "md.B", "bid=1").fails("upstream")
}
