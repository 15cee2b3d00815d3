//go:build unix

package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAFileThroughAServerIsLiveWhileItIsHeld(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	first, second := site.startServer(), site.startServer()
	reader := second.sub("--every-tick", ">")
	tape := append(numbered(2000, 300), image, update) // more than the server's credit
	pub := first.run("pub", "--hold", "--file", writeFile(t, "tape.jsonl", strings.Join(tape, "\n")))
	pub.logs("published 2,002 messages; holding")
	reader.expect(append([]string{snapshotEnd}, tape...)...)

	first.signal(syscall.SIGKILL)
	pub.fails("the state is no longer held")
	reader.prints(`{"notice":"stale","topic":"md.A"`)
}

func TestPubStopsAtARefusalAndQueuesNothing(t *testing.T) {
	t.Parallel()
	server := newSite(t, user("ann", readsAll, "publish = ['trades.>']")).startServer()
	refused := server.run("pub", as(t, "ann", "--file", "-")...)
	refused.write(trade, image)
	refused.fails(`message 2, to md.A: .*not entitled to publish to md.A.* \(stopped there, with 1 message published\)`)

	reader, orphaned := server.sub(as(t, "ann", "--count", "1", ">")...), server.run("pub", as(t, "ann", "--file", "-")...)
	await(t, "pub to connect", func() bool {
		orphaned.write(trade)
		return reader.hasExited()
	})
	server.signal(syscall.SIGKILL)
	await(t, "pub to fail", func() bool {
		_, _ = orphaned.stdin.Write([]byte(trade + "\n")) // it may have exited
		return orphaned.hasExited()
	})
	orphaned.fails("not sent|not confirmed")
}

func TestFieldsAndBandwidth(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	server := site.startServer()
	asks, narrow, wide := server.sub("--fields", "ask, price", "md.>", "trades.>"), server.sub("--bandwidth", "1kB", "orders.>"), server.sub("orders.>")
	feed := site.feed(image)
	asks.expect(snapshotEnd, `{"topic":"md.A","kind":"image","fields":{"ask":187.75}}`)
	feed.write(`{"topic":"md.A","kind":"update","fields":{"bid":1}}`, trade)
	asks.expect(`{"topic":"trades.A","kind":"event","fields":{"price":0.00000001}}`)

	events := numbered(1000, 1000) // a quarter of an hour's worth
	feed.write(events...)
	wide.expect(append([]string{snapshotEnd}, events...)...)
	narrow.expect(snapshotEnd, events[0], events[1], events[2])
	assert.Less(t, len(lines(narrow.stdout.String())), len(events)/10)
}
