//go:build unix

package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	image      = `{"topic":"md.A","kind":"image","fields":{"bid":187.50,"ask":187.75}}`
	update     = `{"topic":"md.A","kind":"update","fields":{"bid":187.60,"ask":null}}`
	afterwards = `{"topic":"md.A","kind":"image","fields":{"bid":187.60}}`
	trade      = `{"topic":"trades.A","kind":"event","fields":{"price":0.00000001,"id":9007199254740993}}`
)

func TestEveryKindCrossesTheServerAsWritten(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	server := site.startServer()
	all, trades := server.sub(">"), server.sub("--count", "1", "trades.*")
	sent := []string{
		image, update, trade,
		`{"topic":"news.é","kind":"event","text":"a\u001b[2Jb","headers":{"wire":"a1"}}`,
		`{"topic":"raw","kind":"image","base64":"/w=="}`,
		`{"topic":"raw","kind":"delete"}`,
	}
	feed := site.feed()
	all.expect(snapshotEnd)
	for _, line := range sent {
		feed.write(line)
		all.expect(line)
	}
	assert.Equal(t, []string{snapshotEnd, trade}, lines(trades.exits(0)))
	assert.Equal(t, []string{afterwards}, server.snap(">"))
	server.sub("md.>").expect(afterwards, snapshotEnd)
	all.signal(syscall.SIGINT).exits(0)
}

func TestOneMessageOutlastsItsPublisherAndAFileDoesNot(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	server := site.startServer()
	watcher := server.sub("md.>")
	site.pub("ref.A", "lot=100", "name=Acme Corp").exits(0)
	site.pub("--file", writeFile(t, "tape.jsonl", image)).exits(0)
	watcher.prints(`publisher-ended`)
	assert.Equal(t, []string{
		`{"topic":"md.A","kind":"image","stale":true,"cause":"publisher-ended","fields":{"bid":187.50,"ask":187.75}}`,
		`{"topic":"ref.A","kind":"image","fields":{"lot":100,"name":"Acme Corp"},"lasting":true}`,
	}, server.snap(">"))

	site.pub("ref.A", "--kind", "delete").exits(0)
	await(t, "the delete", func() bool { return len(server.snap("ref.>")) == 0 })
}

func TestAKilledPublishersStateIsStaleUntilAnotherReplacesIt(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	server := site.startServer()
	reader := server.sub("md.>")
	feed := site.feed(image)
	reader.expect(snapshotEnd, image)

	feed.signal(syscall.SIGKILL)
	reader.prints(`{"notice":"stale","topic":"md.A","cause":"publisher-silent"}`)
	assert.Equal(t, []string{strings.Replace(image, `"fields"`, `"stale":true,"cause":"publisher-silent","fields"`, 1)}, server.snap(">"))

	site.feed(afterwards)
	reader.prints(`"kind":"image","time":"[^"]+","fields":{"bid":187.60}`)
	reader.prints(`{"notice":"live","topic":"md.A"}`)
	assert.Equal(t, []string{afterwards}, server.snap(">"))
}

func TestAPausedPublisherIsLiveAgainWhenItResumes(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	server := site.startServer()
	reader := server.sub("md.>")
	feed := site.feed(image)
	reader.expect(snapshotEnd, image)

	feed.signal(syscall.SIGSTOP)
	reader.prints(`{"notice":"stale","topic":"md.A","cause":"publisher-silent"}`)
	feed.signal(syscall.SIGCONT)
	reader.prints(`{"notice":"live","topic":"md.A"}`)
	assert.Equal(t, []string{image}, server.snap(">"))
}

func TestASubscriberOutlivesItsServer(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	first := site.startServer()
	reader := first.sub("md.>")
	feed := site.feed(image)
	reader.expect(snapshotEnd, image)

	first.signal(syscall.SIGKILL).exits(-1)
	reader.prints(`{"notice":"stale","topic":"md.A","cause":"disconnected"}`)
	reader.logs(`not connected to tcp://`)
	feed.write(update)
	require.NoError(t, os.WriteFile(site.config, []byte(strings.Replace(site.settings(), anyPort, first.url, 1)), 0o600))
	second := site.startServer()
	reader.prints(`(?s)disconnected.*"bid":187.60`)
	reader.prints(`(?s)disconnected.*` + snapshotEnd)
	reader.prints(`{"notice":"live","topic":"md.A"}`)
	assert.Equal(t, []string{afterwards}, second.snap(">"))
}

func TestSubEndsQuietlyWhenItsPipeCloses(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	server := site.startServer()
	pipeline := start(t, "sh", "-c", `"$0" sub --json --server "$1" '>' | head -n 1`, program(t, "spillway"), server.url)
	pipeline.prints(snapshotEnd)
	feed := site.feed()
	await(t, "the pipeline to end", func() bool {
		feed.write(trade)
		return pipeline.hasExited()
	})
	assert.Empty(t, pipeline.stderr.String())
}

// numbered returns events that count from 0.
func numbered(count, padding int) (events []string) {
	for n := range count {
		events = append(events, fmt.Sprintf(`{"topic":"orders.A","kind":"event","fields":{"n":%d,"note":%q}}`, n, strings.Repeat("x", padding)))
	}
	return events
}

func TestAReaderWhoseQueueOverflowsIsToldHowManyItLost(t *testing.T) {
	t.Parallel()
	site := newSite(t, "[limits]", `queued_per_client = "2 MiB"`)
	server := site.startServer()
	reader := server.sub(">")
	reader.stdout.stalled.Store(true)
	witness := server.sub("end")
	events := numbered(8000, 1000)
	site.feed(append(events, `{"topic":"end","kind":"event","text":"end"}`)...)
	witness.prints(`"end"`)
	reader.stdout.stalled.Store(false)
	reader.prints(`"topic":"end".*\n`)

	got, next, gaps := lines(reader.stdout.String()), 0, 0
	for _, line := range got[1 : len(got)-1] {
		var lost int
		if _, err := fmt.Sscanf(line, `{"notice":"gap","topic":"orders.A","cause":"overflow","lost":%d}`, &lost); err == nil {
			next, gaps = next+lost, gaps+1
			continue
		}
		require.Equal(t, events[next], line)
		next++
	}
	assert.Equal(t, len(events), next)
	assert.Positive(t, gaps)
}

func TestMaxRateGivesTheFirstChangeAtOnceAndEventsRegardless(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	server := site.startServer()
	limited := server.sub("--max-rate", "0.001", ">")
	feed := site.feed(image)
	limited.expect(snapshotEnd, image)
	feed.write(update, trade)
	limited.expect(trade)
}
