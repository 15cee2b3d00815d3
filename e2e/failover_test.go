//go:build unix

package e2e

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// restartAt starts a server on the address of one that has gone.
func (s *site) restartAt(old *server) *server {
	s.t.Helper()
	settings, err := os.ReadFile(s.config)
	require.NoError(s.t, err)
	return awaitServer(start(s.t, program(s.t, "fanout"), "--config", writeFile(s.t, "again.toml", strings.Replace(string(settings), anyPort, old.url, 1))))
}

// trickle writes a line to a publisher every few milliseconds. Calling stop gives the number written.
func trickle(feed *process, line func(n int) string) (stop func() int) {
	var stopped atomic.Bool
	written := make(chan int, 1)
	go func() {
		n := 0
		for ; !stopped.Load(); time.Sleep(2 * time.Millisecond) {
			if _, err := fmt.Fprintln(feed.stdin, line(n)); err != nil {
				break
			}
			n++
		}
		written <- n
	}()
	return func() int {
		stopped.Store(true)
		return <-written
	}
}

func order(n int) string {
	return fmt.Sprintf(`{"topic":"orders.%d","kind":"event","fields":{"n":%d}}`, n%3, n)
}

func TestARollingRestartLosesNoEvent(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	servers := []*server{site.startServer(), site.startServer()}
	relay := startRelay(t, []string{servers[0].url, servers[1].url})
	readers := []*process{servers[0].sub("--server", servers[1].url, ">"), servers[1].sub("--server", servers[0].url, ">"), relay.sub(">")}
	feed := site.feed(image)
	stop := trickle(feed, order)
	for _, reader := range readers {
		reader.prints(`"n":50\b`)
	}
	for i, old := range servers {
		old.signal(syscall.SIGTERM).exits(0)
		servers[i] = site.restartAt(old)
	}
	servers[0].awaitMetric("spillway_clients", float64(len(readers)))
	want := map[string][]string{}
	for n := range stop() {
		want[order(n)[:20]] = append(want[order(n)[:20]], order(n))
	}
	feed.write(update, trade)

	for _, reader := range readers {
		reader.prints(`"trades.A".*\n`)
		reader.prints(`"bid":187.60`)
		got := map[string][]string{} // by topic, which is the order that is promised
		for _, line := range lines(reader.stdout.String()) {
			if assert.NotContains(t, line, `"gap"`); strings.Contains(line, `"n":`) {
				got[line[:20]] = append(got[line[:20]], line)
			}
		}
		assert.Equal(t, want, got, reader.command.String())
	}
}

func TestChangesWhileAClientIsAwayAreRightAfterFailover(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	first, second := site.startServer(), site.startServer()
	reader, feed := first.sub("--server", second.url, "md.>"), site.feed(image)
	reader.expect(snapshotEnd, image)
	feed.write(options)
	reader.expect(options)

	reader.signal(syscall.SIGSTOP)
	first.signal(syscall.SIGKILL).exits(-1)
	feed.write(update, `{"topic":"md.opra.A","kind":"delete"}`)
	await(t, "the changes", func() bool { return strings.Join(second.snap(">"), "") == afterwards })
	reader.signal(syscall.SIGCONT)
	reader.prints(`(?s)"topic":"md.A","cause":"disconnected".*"bid":187.60.*{"notice":"live","topic":"md.A"}`)
	reader.prints(`"topic":"md.opra.A","kind":"delete"`)
}
