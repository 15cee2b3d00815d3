//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/ipv4"

	"github.com/spillway/spillway/internal/stream"
)

func TestCheckListsEveryFaultAndStartsNothing(t *testing.T) {
	t.Parallel()
	good := start(t, program(t, "fanout"), "--check", "--config", newSite(t).config)
	good.exits(0)
	assert.Empty(t, good.stderr.String())

	file := writeFile(t, "bad.toml", "[bus]\nintreface = 'lo'\n[[listener]]\nurl = 'tcp://0.0.0.0:7700'\n")
	bad := start(t, program(t, "fanout"), "--check", "--config", file)
	assert.Empty(t, bad.exits(1))
	bad.logs(`bad.toml:2: bus.intreface: unknown key; did you mean "interface"\?\n.*bad.toml:4: .*anonymous = true`)
}

func TestHealthAndMetrics(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	server := site.startServer()
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusOK, "/other": http.StatusNotFound} {
		status, _ := server.get(path)
		assert.Equal(t, want, status, path)
	}
	all, trades := server.sub("--every-tick", ">"), server.sub("trades.>")
	site.feed(image, update, trade)
	all.expect(snapshotEnd, image, update, trade)
	trades.expect(snapshotEnd, trade)
	for name, value := range map[string]float64{
		"clients": 2, "subscriptions": 2, "bus_live_sources": 1, "matched_total": 4, "delivered_total": 4, "pending": 0, "lost_total": 0,
	} {
		server.awaitMetric("spillway_"+name, value)
	}
	all.signal(syscall.SIGKILL)
	server.awaitMetric("spillway_clients", 1)
}

func TestReadyMeansThatTheMorningsStateIsCached(t *testing.T) {
	t.Parallel()
	const topics = 3000
	site := newSite(t, `refresh_rate = "200 kB"`)
	var tape strings.Builder
	for n := range topics {
		fmt.Fprintf(&tape, `{"topic":"md.%d","kind":"image","text":"%0100d"}`+"\n", n, n)
	}
	site.pub("--hold", "--file", writeFile(t, "tape.jsonl", tape.String())).logs("holding")
	server := site.startServer()
	assert.InDelta(t, topics, server.metric("spillway_cache_topics"), 0)
	assert.Len(t, server.snap(">"), topics)
}

func TestSIGTERMDrainsASlowReader(t *testing.T) {
	t.Parallel()
	site := newSite(t, "[server]", `drain = "10s"`, "[limits]", `queued_per_client = "64 MiB"`)
	server := site.startServer()
	reader := server.sub(">")
	reader.stdout.stalled.Store(true)
	events := numbered(4000, 1000)
	site.feed(events...)
	server.awaitMetric("spillway_matched_total", float64(len(events)))
	require.Positive(t, server.metric("spillway_pending"))

	server.signal(syscall.SIGTERM)
	await(t, "/readyz to fail", func() bool {
		status, _ := server.get("/readyz")
		return status == http.StatusServiceUnavailable
	})
	reader.stdout.stalled.Store(false)
	server.exits(0)
	reader.expect(append([]string{snapshotEnd}, events...)...)
	reader.logs("the server is stopping")
}

func TestAReaderThatNeverReadsCannotHoldUpTheExit(t *testing.T) {
	t.Parallel()
	site := newSite(t, "[server]", `drain = "100ms"`)
	server := site.startServer()
	reader := server.sub(">").signal(syscall.SIGSTOP)
	site.feed(numbered(4000, 1000)...)
	server.awaitMetric("spillway_matched_total", 4000)
	server.signal(syscall.SIGTERM).exits(0)
	server.logs("clients_cut_off=1")
	reader.signal(syscall.SIGCONT).prints(`{"notice":"gap".*"cause":"disconnected"`)
}

func TestSIGHUPReloadsLimitsAndRefusesTheRestByName(t *testing.T) {
	t.Parallel()
	site := newSite(t, "[limits]", "subscriptions = 1")
	server := site.startServer()
	reader := server.sub("md.>")
	reload := func(settings ...string) {
		require.NoError(t, os.WriteFile(site.config, []byte(site.settings(settings...)), 0o600))
		server.signal(syscall.SIGHUP)
	}
	twoPatterns := func() *process { return spillway(t, "snap", "--server", server.url, "a", "b") }

	reload("ttl = 2", "[limits]", "subscriptions = 2")
	server.logs(`not reloaded.*bus\.ttl`)
	reload("[limits]", "patterns = 2")
	server.logs(`not reloaded.*fanout.toml:\d+: limits\.patterns`)
	refused := twoPatterns()
	refused.exits(1)
	refused.logs(`limit`)

	reload("[limits]", "subscriptions = 2")
	server.logs(`msg=reloaded`)
	twoPatterns().exits(0)
	site.feed(image)
	reader.expect(snapshotEnd, image)
}

func TestMalformedFramesHarmNoOtherClient(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	server := site.startServer()
	reader, feed := server.sub(">"), site.feed()
	reader.expect(snapshotEnd)
	hello := string(stream.Hello{Version: stream.Version, Credit: stream.FirstWindow}.Append(nil))
	afterHello := fmt.Sprintf("at byte %d of the stream: ", len(hello))
	cases := map[string]string{
		"GET / HTTP/1.1\r\n\r\n":           "not the stream protocol",
		"\x00\x02\x04\x00":                 "the first frame must be a hello",
		hello + "\x00\x00":                 afterHello + "frame has no type",
		hello + "\x00\xff\xff\xff\xff\x0f": afterHello + "frame is longer than the limit",
		hello + "\x00\x01\x1f":             afterHello + "unexpected frame type",
		hello + "\x00\x02\x07\x01":         afterHello + "subscribe",
	}
	for sent, want := range cases {
		conn := server.dial(server.url)
		_, err := io.WriteString(conn, sent)
		require.NoError(t, err)
		answer, err := io.ReadAll(conn)
		require.NoError(t, err)
		assert.Contains(t, string(answer), want)
		feed.write(trade)
		reader.expect(trade)
	}
	server.awaitMetric(`spillway_refusals_total{reason="malformed"}`, float64(len(cases)))
}

func TestMalformedPacketsHarmNoClient(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	server := site.startServer()
	reader := server.sub(">")
	group, err := net.ResolveUDPAddr("udp4", strings.TrimPrefix(site.bus, "udp://"))
	require.NoError(t, err)
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, ipv4.NewPacketConn(conn).SetMulticastInterface(loopback(t)))
	_, err = conn.WriteTo([]byte("too short"), group)
	require.NoError(t, err)

	server.awaitMetric("spillway_bus_malformed_packets_total", 1)
	server.logs("packet header.*cut short")
	site.feed(image)
	reader.expect(snapshotEnd, image)
}

func loopback(t *testing.T) *net.Interface {
	all, err := net.Interfaces()
	require.NoError(t, err)
	return &all[slices.IndexFunc(all, func(i net.Interface) bool { return i.Flags&net.FlagLoopback != 0 })]
}

func TestClientsCarryOnWhenDescriptorsRunOut(t *testing.T) {
	t.Parallel()
	const descriptors = 48
	site := newSite(t, "[server]", "loops = 1", "[limits]", `handshake = "1m"`)
	server := awaitServer(start(t, "sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, descriptors), "sh", program(t, "fanout"), "--config", site.config))
	reader, feed := server.sub(">"), site.feed(image)
	reader.expect(snapshotEnd, image)

	var crowd []net.Conn
	for range 2 * descriptors {
		crowd = append(crowd, server.dial(server.url))
	}
	server.logs("too many open files")
	feed.write(update, trade)
	reader.expect(update, trade)

	for _, conn := range crowd {
		conn.Close()
	}
	await(t, "accepting to resume", func() bool { // a connection that comes with the last of the crowd may still be dropped
		snap := spillway(t, "snap", "--json", "--server", server.url, ">")
		await(t, "snap to exit", snap.hasExited)
		return slices.Equal([]string{afterwards}, lines(snap.stdout.String()))
	})
	assert.Positive(t, server.metric("spillway_accept_errors_total"))
	assert.Empty(t, reader.stderr.String(), "its connection never broke")
}
