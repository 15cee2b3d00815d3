package transport

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/testca"
)

func upgradeRequest(path, host string, headers ...string) string {
	return strings.Join(slices.Concat([]string{
		"GET " + path + " HTTP/1.1", "Host: " + host, "Upgrade: WebSocket", "Connection: keep-alive, Upgrade",
		"Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==",
	}, headers, []string{"", ""}), "\r\n")
}

// upgrade sends a request in pieces, and returns the answer's head and the layers, if any.
func (p *port) upgrade(request string, piece int) (int, http.Header, *Layers) {
	arrived := p.expect(p.t.Context())
	conn := p.dial(p.underWebSocket())
	for part := range slices.Chunk([]byte(request), piece) {
		_, err := conn.Write(part)
		require.NoError(p.t, err)
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(p.t, err)
	response.Body.Close()
	conn.Close()
	return response.StatusCode, response.Header, (<-arrived).layers
}

func TestTheUpgradeAndItsSubprotocol(t *testing.T) {
	for _, scheme := range []Scheme{"ws", "wss"} {
		for offer, chosen := range map[string]string{
			"X-Offer: none": "", "Sec-WebSocket-Protocol: chat": "", "Sec-WebSocket-Protocol: chat, spillway": "spillway",
			"Sec-WebSocket-Extensions: permessage-deflate": "", "Cookie: " + strings.Repeat("c", 9000): "",
		} {
			status, header, _ := listen(t, scheme).upgrade(upgradeRequest("/?page=1", "localhost", offer), 1+len(offer)/100)
			require.Equal(t, http.StatusSwitchingProtocols, status)
			require.Equal(t, "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=", header.Get("Sec-WebSocket-Accept"), "the example of RFC 6455")
			require.Equal(t, chosen, header.Get("Sec-WebSocket-Protocol"))
			require.Empty(t, header.Get("Sec-WebSocket-Extensions"))
		}
	}
}

func TestFramesThatComeWithTheUpgradeAreKept(t *testing.T) {
	for scheme, size := range map[Scheme]int{"ws": 100, "wss": 900} { // with TLS, more than the request's reader takes
		request := upgradeRequest("/", "localhost") + string(masked(ws.OpBinary, true, pattern(size)))
		_, _, layers := listen(t, scheme).upgrade(request, len(request))
		layers.Attach(&pair{}, &Scratch{})
		var got []byte
		require.True(t, layers.Receive(nil, func(data []byte) { got = append(got, data...) }))
		require.Equal(t, pattern(size), got)
	}
}

func TestOrigins(t *testing.T) {
	for _, c := range []struct {
		scheme               Scheme
		host, origin, listed string
		allowed              bool
	}{
		{"ws", "127.0.0.1:7708", "http://127.0.0.1:7708", "", true},
		{"ws", "[::1]:7708", "http://[::1]:7708", "", true},
		{"ws", "LocalHost:80", "http://localhost", "", true},
		{"ws", "md1:7708", "http://md1:7708", "", true},
		{"wss", "desk.example", "https://desk.example", "", true},
		{"ws", "localhost:7708", "http://localhost:3000", "", false},
		{"ws", "localhost:7708", "https://other.example", "", false},
		{"ws", "localhost:7708", "null", "", false},
		{"ws", "localhost:7708", "", "", false},
		{"wss", "desk.example", "http://desk.example", "", false},
		{"ws", "rebound.example:7708", "http://rebound.example:7708", "", false},
		{"ws", "localhost.rebound.example", "http://localhost.rebound.example", "", false},
		{"wss", "rebound.example", "https://rebound.example", "", false},
		{"ws", "localhost:7708", "https://app.example", "HTTPS://App.Example:443", true},
		{"ws", "localhost:7708", "https://app.example.net", "https://app.example", false},
		{"ws", "localhost:7708", "null", "*", true},
	} {
		p := listen(t, c.scheme)
		p.Names, p.Origins = []string{"MD1", ""}, strings.Fields(c.listed)
		status, _, layers := p.upgrade(upgradeRequest("/", c.host, "Origin: "+c.origin), 1000)
		require.Equal(t, c.allowed, layers != nil, c)
		if !c.allowed {
			require.Equal(t, http.StatusForbidden, status, c)
			p.refused(RefusedOrigin, c.origin)
		}
	}
}

func TestBadRequestsAreToldWhy(t *testing.T) {
	for _, c := range []struct{ request, status, label, text string }{
		{upgradeRequest("/feed", "localhost"), "404", RefusedWebSocket, `is at /, not at "/feed"`},
		{strings.Replace(upgradeRequest("/", "localhost"), ": 13", ": 8", 1), "426", RefusedWebSocket, "Sec-WebSocket-Version"},
		{strings.Replace(upgradeRequest("/", "localhost"), "GET", "PUT", 1), "405", RefusedWebSocket, "method"},
		{"HELLO\r\n\r\n", "400", RefusedWebSocket, "malformed HTTP request"},
		{"GET / HTTP/1.1\r\nCookie: " + strings.Repeat("c", maxHandshake), "431", RefusedHandshake, "over the limit of 65536 bytes"},
	} {
		for _, scheme := range []Scheme{"ws", "wss"} {
			p := listen(t, scheme)
			answer := p.exchange(p.underWebSocket(), c.request)
			require.Regexp(t, "^HTTP/1.1 "+c.status, answer)
			require.Contains(t, answer, c.text)
			p.refused(c.label, c.text)
		}
	}
}

func TestAHalfSentHandshakeIsCutOff(t *testing.T) {
	for _, c := range []struct {
		scheme              Scheme
		sent, answer, layer string
	}{
		{"tls", "", "^$", "TLS"},
		{"wss", "\x16\x03\x01\x02\x00\x01", "^$", "TLS"},
		{"ws", "GET / HTTP/1.1\r\nHos", "(?s)^HTTP/1.1 408.*limit of 200ms", "WebSocket"},
	} {
		p := listen(t, c.scheme)
		p.Timeout = 200 * time.Millisecond
		require.Regexp(t, c.answer, p.exchange("tcp", c.sent))
		p.refused(RefusedHandshake, "the "+c.layer+" handshake did not end within the limit of 200ms")
	}
}

func TestStalledHandshakesHoldNobodyUpAndEndWithTheirContext(t *testing.T) {
	p := listen(t, "wss")
	ctx, cancel := context.WithCancel(t.Context())
	var stalled []<-chan arrival
	for range 2*cap(turns) + 10 {
		stalled = append(stalled, p.expect(ctx))
		conn := p.dial("tcp")
		// This client sends its hello, sees that the server has answered, and goes no further.
		err := tls.Client(&halfDuplex{conn}, &tls.Config{ServerName: "localhost"}).Handshake()
		require.ErrorIs(t, err, io.ErrNoProgress)
	}
	p.pair(p.authority.Client())
	cancel()
	for _, arrived := range stalled {
		require.False(t, (<-arrived).ok)
	}
	require.Empty(t, p.refusals)
	require.Empty(t, turns)
}

type halfDuplex struct{ net.Conn }

func (c *halfDuplex) Read(into []byte) (int, error) {
	if _, err := c.Conn.Read(into); err != nil {
		return 0, err
	}
	return 0, io.ErrNoProgress
}

func TestAProbeOfThePortIsNoFault(t *testing.T) {
	for _, scheme := range layered {
		p := listen(t, scheme)
		arrived := p.expect(t.Context())
		p.dial("tcp").Close()
		require.False(t, (<-arrived).ok)
		require.Empty(t, p.refusals)
	}
}

func TestAClientWithTheWrongSchemeIsToldWhy(t *testing.T) {
	for _, c := range []struct {
		server, client Scheme
		label, text    string
	}{
		{"tls", "tcp", RefusedTLS, "needs TLS"}, {"wss", "tcp", RefusedTLS, "needs TLS"},
		{"ws", "tcp", RefusedWebSocket, "needs WebSocket"}, {"wss", "tls", RefusedWebSocket, "needs WebSocket"},
	} {
		p := listen(t, c.server)
		require.Regexp(t, "^\x00farewell: this port "+c.text+".* "+string(c.server)+"://$", p.exchange(c.client, "\x00hello there"))
		p.refused(c.label, c.text)
	}
	for _, c := range []struct {
		server, client     Scheme
		label, text, heard string
	}{
		{"wss", "ws", RefusedTLS, "needs TLS", "must start with wss://"},
		{"ws", "wss", RefusedWebSocket, "the client uses TLS", "does not speak TLS"},
	} {
		p := listen(t, c.server)
		arrived := p.expect(t.Context())
		_, err := Dial(t.Context(), p.url(c.client), p.authority.Client())
		require.ErrorContains(t, err, c.heard)
		require.False(t, (<-arrived).ok)
		p.refused(c.label, c.text)
	}
}

func TestOnlyAVerifiedCertificateIsReported(t *testing.T) {
	forEachStack(t, func(t *testing.T, c *pair) {
		require.Nil(t, c.layers.Certificate())
		if !c.Scheme.Secure() {
			return
		}
		c.TLS = ServerTLS(c.TLS)
		c.TLS.ClientCAs, c.TLS.ClientAuth = c.authority.Pool(), tls.VerifyClientCertIfGiven
		require.Equal(t, "alice", c.pair(c.authority.Client(c.authority.Issue("alice"))).layers.Certificate().Subject.CommonName)
		require.Nil(t, c.pair(c.authority.Client()).layers.Certificate())
		c.TLS.ClientAuth = tls.RequestClientCert
		require.Nil(t, c.pair(c.authority.Client(c.authority.Issue("alice"))).layers.Certificate())
	})
}

func TestFailedTLSHandshakesNameTheirCause(t *testing.T) {
	p := listen(t, "wss")
	p.TLS.ClientCAs, p.TLS.ClientAuth = p.authority.Pool(), tls.RequireAndVerifyClientCert
	stranger := testca.New(t.TempDir())
	for _, c := range []struct {
		config        *tls.Config
		logged, heard string
	}{
		{p.authority.Client(), "didn't provide a certificate", "certificate required"},
		{p.authority.Client(stranger.Issue("mallory")), "unknown authority", "unknown certificate authority"},
		{nil, "bad certificate", "failed to verify certificate"},
		{&tls.Config{MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11}, "unsupported versions", "protocol version"},
	} {
		arrived := p.expect(t.Context())
		_, err := Dial(t.Context(), p.url("wss"), c.config)
		require.ErrorContains(t, err, c.heard)
		require.False(t, (<-arrived).ok)
		p.refused(RefusedTLS, c.logged)
	}
}

func TestFilesAreServedUnderAStrictPolicy(t *testing.T) {
	for _, scheme := range []Scheme{"ws", "wss"} {
		p := listen(t, scheme)
		for request, want := range map[string]string{
			"GET /?server=x":           "200.*text/html.*<p>board$",
			"GET /board/main.js":       "200.*/javascript.*let a$",
			"HEAD /":                   "200.*Content-Length: 8.*\r\n\r\n$",
			"GET /board":               "404",
			"GET /board/../index.html": "404",
			"POST /":                   "405",
		} {
			answer := p.exchange(p.underWebSocket(), request+" HTTP/1.1\r\nHost: localhost\r\n\r\n")
			require.Regexp(t, "(?s)^HTTP/1.1 "+want, answer)
			require.Regexp(t, "Content-Security-Policy: default-src 'none'; script-src 'self';.* connect-src 'self';", answer)
		}
		require.Empty(t, p.refusals)
	}
}
