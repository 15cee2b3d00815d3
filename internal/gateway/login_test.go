//go:build unix

package gateway_test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/internal/testbed"
	"github.com/spillway/spillway/internal/testca"
	"github.com/spillway/spillway/message"
)

func pair(p testca.Pair) string { return fmt.Sprintf("certificate = %q\nkey = %q", p.File, p.KeyFile) }

func trust(key string, ca *testca.Authority) string { return fmt.Sprintf("%s = %q", key, ca.File) }

func secureListener(ca *testca.Authority, lines ...string) string {
	return "[[listener]]\nurl = 'wan+tls://127.0.0.1:0'\n" + pair(ca.Issue("server")) + "\n" + strings.Join(lines, "\n")
}

func refusals(reason string) string { return fmt.Sprintf("refusals_total{reason=%q}", reason) }

func TestTLSWithCompressionAndAToken(t *testing.T) {
	t.Parallel()
	ca, a, b := testca.New(t.TempDir()), newSite(t, "a"), newSite(t, "b")
	atB := b.gateway(secureListener(ca), admit("a", "token = 'sesame'")).reaches()
	atA := a.gateway(dial(atB.url, trust("ca", ca), "token = 'sesame'", "compression = 'on'")).reaches("b")
	feed, w := b.source(), a.watch("trades.>")
	for range 2000 {
		feed.send(message.Event, "trades.X", message.Field{Name: "venue", Value: message.String(strings.Repeat("XNAS ", 40))})
	}
	feed.send(message.Event, "trades.X", noise(200_000)) // many TLS records
	feed.flows("trades.X", w)
	assert.Less(t, atB.Metric(of("a", "link_sent_wire_bytes_total")), atB.Metric(of("a", "link_sent_bytes_total"))/2)
	assert.Less(t, atA.Metric(of("b", "link_received_wire_bytes_total")), atA.Metric(of("b", "link_received_bytes_total"))/2)
}

func TestWrongPeersAreToldWhyWhileAnotherLinkCarriesOn(t *testing.T) {
	t.Parallel()
	ca, stranger := testca.New(t.TempDir()), testca.New(t.TempDir())
	hub, good := newSite(t, "hub"), newSite(t, "good")
	atHub := hub.gateway(secureListener(ca, trust("client_ca", ca)), "[[listener]]\nurl = 'wan://127.0.0.1:0'\nanonymous = true",
		admit("good"), admit("keyed", "token = 'sesame'"), admit("other", "token = 'barley'")).reaches()
	secure, open, trusting := atHub.URLs()[0], atHub.URLs()[1], trust("ca", ca)
	good.gateway(dial(secure, trusting, pair(ca.Issue("good")))).reaches("hub")
	feed, w := hub.source(), good.watch("trades.>")

	for _, c := range []struct{ site, entry, told, reason string }{
		{"keyed", dial(secure, trusting, "token = 'wrong'"), "the site or the token is wrong", "login"},
		{"keyed", dial(secure, trusting, "token = 'barley'"), "the site or the token is wrong", "login"},
		{"unknown", dial(secure, trusting, "token = 'sesame'"), "the site or the token is wrong", "login"},
		{"keyed", dial(open), "needs a log-in", "login"},
		{"unknown", dial(secure, trusting), "needs a log-in", "login"},
		{"keyed", dial(secure, trusting, pair(ca.Issue("good"))), "is for 'good', not for 'keyed'", "login"},
		{"unknown", dial(secure, trusting, pair(ca.Issue("unknown"))), `which no \[\[link\]\] here names`, "login"},
		{"keyed", dial(secure, trusting, pair(stranger.Issue("keyed"))), "unknown certificate authority", "tls"},
		{"keyed", dial(secure, trust("ca", stranger)), "signed by unknown authority", "tls"},
		{"keyed", dial(strings.Replace(secure, "+tls", "", 1)), `must start with wan\+tls://`, "tls"},
		{"keyed", dial(strings.Replace(open, "wan", "wan+tls", 1)), "does not speak TLS on this port; try wan://", "malformed"},
	} {
		before := atHub.Metric(refusals(c.reason))
		peer := newSite(t, c.site).gateway(c.entry)
		peer.logs("cannot link.*" + c.told)
		atHub.exceeds(refusals(c.reason), before)
		peer.Shutdown()
		feed.flows("trades.X", w)
	}
	assert.Equal(t, 1, atHub.log.count("refused: login.*the token is wrong"), "a reason that repeats is logged once")
	assert.Zero(t, atHub.log.count("sesame|barley|link down"))

	peer := newSite(t, "unknown").gateway(dial(open, "site = 'elsewhere'"))
	peer.logs("cannot link.*elsewhere")
	assert.Zero(t, peer.log.count("link up"))
}

// exchange sends bytes to a listener, and returns the reason in the goodbye that must follow.
func exchange(t *testing.T, url string, data []byte) *stream.Reason {
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "wan://"))
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(testbed.Patience)))
	_, err = conn.Write(data)
	require.NoError(t, err)
	answer, err := io.ReadAll(conn)
	require.NoError(t, err)
	var frame stream.Frame
	for len(answer) > 0 && frame.Type != stream.TypeGoodbye {
		size, err := frame.Read(answer, len(answer))
		require.NoError(t, err)
		require.NotZero(t, size)
		answer = answer[size:]
	}
	var reason *stream.Reason
	require.ErrorAs(t, stream.ReadGoodbye(frame.Payload), &reason)
	return reason
}

func TestBadInputIsRefusedWhileAnotherLinkCarriesOn(t *testing.T) {
	t.Parallel()
	hub, good := newSite(t, "hub"), newSite(t, "good")
	atHub := hub.gateway("silence = '3s'").reaches()
	good.gateway(dial(atHub.url)).reaches("hub")
	feed, w := hub.source(), good.watch("trades.>")
	admitted := (&stream.Peer{Version: stream.Version, Node: 1, Site: "other"}).Append(stream.Hello{Version: stream.Version}.Append(nil))
	for _, c := range []struct {
		data         []byte
		code         stream.Code
		told, reason string
	}{
		{stream.Hello{Version: 0}.Append(nil), stream.CodeVersion, "version 0", "version"},
		{(&stream.Peer{Version: 2, Site: "future"}).Append(stream.Hello{Version: 2}.Append(nil)), stream.CodeVersion, "version 2", "version"},
		{[]byte{0, 0}, stream.CodeMalformed, "no type", "malformed"},
		{append(admitted, 0, 0xff, 0xff, 0xff, 0xff, 0x7f), stream.CodeMalformed, "longer than the limit", "malformed"},
		{[]byte("GET / HTTP/1.1\r\n" + strings.Repeat("a", 100_000)), stream.CodeMalformed, "not the stream protocol", "malformed"},
		{nil, stream.CodeSilent, "3s", "handshake"},
	} {
		before := atHub.Metric(refusals(c.reason))
		reason := exchange(t, atHub.url, c.data)
		assert.Equal(t, c.code, reason.Code, reason.Text)
		assert.Contains(t, reason.Text, c.told)
		atHub.Await(refusals(c.reason), before+1)
		atHub.logs("refused: " + c.reason + ".*" + c.told)
		feed.flows("trades.X", w)
	}
}

func TestTheLimitOnLinks(t *testing.T) {
	t.Parallel()
	atHub := newSite(t, "hub").gateway("[limits]\nlinks = 1")
	first := newSite(t, "first").gateway(dial(atHub.url)).reaches("hub")
	second := newSite(t, "second").gateway(dial(atHub.url))
	second.logs(`cannot link.*limit of 1 links \(limits.links\)`)
	atHub.exceeds(refusals("links"), 0)
	first.Shutdown()
	second.reaches("hub")

	for range 300 {
		conn, err := net.Dial("tcp", strings.TrimPrefix(atHub.url, "wan://"))
		require.NoError(t, err)
		defer conn.Close()
	}
	atHub.logs("256 connections are open beyond the limit")
	assert.Zero(t, second.log.count("link down"))
}
