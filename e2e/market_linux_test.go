//go:build interop

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/spillway/spillway/internal/testca"
)

// booksSpeed plays the six minutes of books in three seconds.
const booksSpeed = "120"

func TestRealTapes(t *testing.T) {
	for _, c := range []struct {
		name                  string
		lossy, separate, late bool
	}{
		{name: "as they are"},
		{name: "a tenth of packets dropped", lossy: true, separate: true},
		{name: "a tenth of offloaded batches dropped", lossy: true},
		{name: "server started after the books", late: true},
		{name: "server started after the books, a tenth of packets dropped", late: true, lossy: true, separate: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			isolate(t)
			if c.separate {
				separatePackets(t)
			}
			play := playLive
			if c.late {
				play = playBeforeTheServer
			}
			if !c.lossy {
				play(t, readMarket(t), newSite(t))
				return
			}
			dropped := dropATenth(t)
			server := play(t, readMarket(t), newSite(t))
			requests := server.metric("spillway_bus_repair_requests_total")
			t.Logf("%d packets dropped, %v requests for repair", dropped(), requests)
			assert.Positive(t, dropped())
			assert.Positive(t, requests)
		})
	}
}

func (s *site) play(tape string, args ...string) *process {
	return s.pub(append(args, "--hold", "--file", tapePath(tape))...)
}

func playLive(t *testing.T, m *market, site *site) *server {
	server := site.startServer()
	fast, everyTick := server.sub(">"), server.sub("--every-tick", ">")
	limited, stalling := server.sub("--max-rate", "5", ">"), server.sub(">")
	onBus := spillway(t, "sub", "--json", "--bus", site.bus, ">")
	onBus.prints(snapshotEnd)

	// The stalling reader sleeps through the first third of the books, reads for a sixth, and sleeps through the rest.
	stalling.stdout.stalled.Store(true)
	site.play("books.jsonl", "--speed", booksSpeed)
	reach := func(changes int) {
		await(t, "the books to play", func() bool { return strings.Count(everyTick.stdout.String(), "\n") > changes })
	}
	reach(len(m.changes) / 3)
	stalling.stdout.stalled.Store(false)
	reach(len(m.changes) / 2)
	stalling.stdout.stalled.Store(true)
	site.play("trades.jsonl")
	m.awaitEnd(fast)
	stalling.stdout.stalled.Store(false)

	m.check(t, "fast", fast)
	assert.Equal(t, len(m.changes), m.check(t, "every tick", everyTick))
	assert.Equal(t, len(m.changes), m.check(t, "on the bus", onBus))
	assert.Less(t, m.check(t, "rate-limited", limited), len(m.changes)/4, "its changes were not merged")
	assert.Less(t, m.check(t, "stalling", stalling), len(m.changes), "its changes were not merged")
	assert.Equal(t, m.final, booksOf(parseLines(t, strings.Join(server.snap(">"), "\n")+"\n")))
	return server
}

// playBeforeTheServer sends the trades only once the readers are there, since events are not state.
func playBeforeTheServer(t *testing.T, m *market, site *site) *server {
	site.play("books.jsonl").logs("published 12,437 messages; holding")
	server := site.startServer()
	readers := map[string]*process{"fast": server.sub(">"), "rate-limited": server.sub("--max-rate", "5", ">"), "stalling": server.sub(">")}
	for name, reader := range readers {
		snapshot, _, _ := strings.Cut(reader.stdout.String(), snapshotEnd)
		assert.Equal(t, m.final, booksOf(parseLines(t, snapshot)), "the snapshot of the %s reader", name)
	}
	readers["stalling"].stdout.stalled.Store(true)
	site.play("trades.jsonl")
	m.awaitEnd(readers["fast"])
	readers["stalling"].stdout.stalled.Store(false)
	for name, reader := range readers {
		assert.Equal(t, len(m.final), m.check(t, name, reader))
	}
	return server
}

func TestRealTapesThroughTwoTiers(t *testing.T) {
	m, ca := readMarket(t), testca.New(t.TempDir())
	site := newSite(t, secureListener("tls", ca), user("branch", readsAll))
	centre := site.startServer()
	relay := startRelay(t, []string{centre.at("tls").url}, fmt.Sprintf("ca = %q\nuser = 'branch'\npassword = %q", ca.File, password),
		secureListener("wss", ca), user("ann", readsAll)).at("wss")
	ann := func(args ...string) []string { return as(t, "ann", append(args, "--ca", ca.File, ">")...) }
	fast, everyTick, limited := relay.sub(ann()...), relay.sub(ann("--every-tick")...), relay.sub(ann("--max-rate", "5")...)
	site.play("books.jsonl", "--speed", booksSpeed)
	site.play("trades.jsonl")

	m.check(t, "fast", fast)
	assert.Equal(t, len(m.changes), m.check(t, "every tick", everyTick))
	assert.Less(t, m.check(t, "rate-limited", limited), len(m.changes)/4, "its changes were not merged")
	assert.Equal(t, m.final, booksOf(parseLines(t, strings.Join(relay.snap(ann()...), "\n")+"\n")))
	centre.awaitMetric("spillway_subscriptions", 1)
}
