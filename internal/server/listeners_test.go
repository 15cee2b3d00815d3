//go:build unix

package server_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/testbed"
	"github.com/spillway/spillway/internal/testca"
	"github.com/spillway/spillway/internal/transport"
	"github.com/spillway/spillway/message"
)

// The places of the listeners of a layeredBed.
const (
	overTCP = iota
	overTLS
	overWS
	overWSS
)

// layeredBed has a listener of each scheme.
type layeredBed struct {
	*testbed.Bed
	t           *testing.T
	authority   *testca.Authority
	certificate testca.Pair
}

func newLayeredBed(t *testing.T) *layeredBed {
	t.Parallel()
	b := &layeredBed{Bed: testbed.New(t), t: t, authority: testca.New(t.TempDir())}
	b.certificate = b.authority.Issue("first")
	b.Settings.Listeners = []config.Listener{
		{URL: "tcp://127.0.0.1:0"}, {URL: "tls://127.0.0.1:0", Certificate: b.certificate.File, Key: b.certificate.KeyFile},
		{URL: "ws://127.0.0.1:0"}, {URL: "WSS://127.0.0.1:0", Certificate: b.certificate.File, Key: b.certificate.KeyFile},
	}
	return b
}

func (b *layeredBed) dial(url string, config *tls.Config) (*client.Client, error) {
	c, err := client.Dial(b.t.Context(), url, client.Options{TLS: config})
	if err == nil {
		b.t.Cleanup(func() { c.Close() })
	}
	return c, err
}

// watch connects a client, and subscribes it to everything.
func (b *layeredBed) watch(url string) (*client.Client, *testbed.Feed) {
	c, err := b.dial(url, b.authority.Client())
	require.NoError(b.t, err)
	feed := testbed.Subscribe(b.t, c, ">")
	feed.Expect("snapshot-end")
	return c, feed
}

func (b *layeredBed) stillServes(feed *testbed.Feed) {
	require.NoError(b.t, b.Publisher().Event("news", nil))
	feed.Expect("event news")
}

func as(scheme, url string) string {
	_, address, _ := strings.Cut(url, "://")
	return scheme + "://" + address
}

func TestTheLargestMessageCrossesEachTransportBothWays(t *testing.T) {
	b := newLayeredBed(t)
	s := b.Server()
	var clients []*client.Client
	var feeds []*testbed.Feed
	for i, scheme := range []string{"tcp", "tls", "ws", "wss"} {
		require.Regexp(t, "^"+scheme+`://127.0.0.1:[1-9]`, s.URLs()[i])
		c, feed := b.watch(s.URLs()[i])
		clients, feeds = append(clients, c), append(feeds, feed)
	}
	random, data := rand.NewChaCha8([32]byte{}), make([]byte, message.DefaultMaxSize-64)
	for _, c := range clients {
		_, _ = random.Read(data)
		require.NoError(t, c.Publish(t.Context(), &message.Message{Topic: "big", Kind: message.Event, Data: data}))
		for _, feed := range feeds {
			require.True(t, bytes.Equal(data, feed.Next().Data))
		}
	}
}

func TestAWrongSchemeIsNamedAndCounted(t *testing.T) {
	b := newLayeredBed(t)
	s := b.Server()
	for _, c := range []struct {
		scheme   string
		listener int
		want     string
	}{
		{"tcp", overTLS, "must start with tls://"}, {"tcp", overWS, "must start with ws://"}, {"tcp", overWSS, "must start with wss://"},
		{"tls", overTCP, "does not speak TLS"}, {"tls", overWS, "does not speak TLS"}, {"tls", overWSS, "must start with wss://"},
		{"ws", overTCP, "speak WebSocket"}, {"ws", overTLS, "must start with tls://"}, {"ws", overWSS, "must start with wss://"},
		{"wss", overTCP, "does not speak TLS"}, {"wss", overTLS, "speak WebSocket"}, {"wss", overWS, "does not speak TLS"},
	} {
		_, err := b.dial(as(c.scheme, s.URLs()[c.listener]), b.authority.Client())
		require.ErrorContains(t, err, c.want, c)
	}
	s.Await(`refusals_total{reason="tls"}`, 4)
	s.Await(`refusals_total{reason="websocket"}`, 4)
}

func TestBadClientsAreRefusedAndHarmNobody(t *testing.T) {
	b := newLayeredBed(t)
	s := b.Server()
	_, feed := b.watch(s.URLs()[overWSS])
	send := func(listener int, start string) net.Conn {
		socket, err := transport.Dial(t.Context(), as("tcp", s.URLs()[listener]), nil)
		require.NoError(t, err)
		t.Cleanup(func() { socket.Close() })
		_, err = io.WriteString(socket, start)
		require.NoError(t, err)
		return socket
	}

	socket := send(overWS, "")
	conn, err := transport.Client(socket, s.URLs()[overWS], nil)
	require.NoError(t, err)
	_, err = socket.Write([]byte{0x82, 0xff, 0, 0, 0, 0, 1, 0, 0, 1})
	require.NoError(t, err)
	_, err = io.ReadAll(conn)
	require.ErrorContains(t, err, "code 1009: \"a frame of 16777217 bytes is over the limit of 16777216\"")
	s.Await(`refusals_total{reason="websocket"}`, 1)
	socket.Close()

	b.Settings.Limits.Handshake = config.Duration(100 * time.Millisecond)
	require.NoError(t, s.Reload(new(b.Settings)))
	for range 20 {
		send(overTLS, "\x16\x03\x01\x02")
		send(overWS, "GET / HT")
	}
	s.Await(`refusals_total{reason="handshake"}`, 40)
	b.stillServes(feed)

	b.Settings.Limits.Handshake = config.Duration(time.Hour) // so only the shutdown can end this one
	require.NoError(t, s.Reload(new(b.Settings)))
	send(overTLS, "\x16\x03\x01\x02")
	b.watch(s.URLs()[overTLS])
	s.Shutdown()
}

func TestCertificatesAreReloadedAndABadFileChangesNothing(t *testing.T) {
	b := newLayeredBed(t)
	s := b.Server()
	_, feed := b.watch(s.URLs()[overTLS])
	shows := func(name string) {
		config := b.authority.Client()
		config.ServerName = name
		for _, listener := range []int{overTLS, overWSS} {
			_, err := b.dial(s.URLs()[listener], config)
			require.NoError(t, err)
		}
	}
	second := b.authority.Issue("second")
	require.NoError(t, os.Rename(second.File, b.certificate.File))
	require.ErrorContains(t, s.Reload(new(b.Settings)), "private key does not match")
	shows("first")
	require.NoError(t, os.Rename(second.KeyFile, b.certificate.KeyFile))
	require.NoError(t, s.Reload(new(b.Settings)))
	shows("second")
	b.stillServes(feed)
}

func TestAReplacedClientAuthorityCannotBeResumed(t *testing.T) {
	b := newLayeredBed(t)
	old, successor := testca.New(t.TempDir()), testca.New(t.TempDir())
	secure := &b.Settings.Listeners[overTLS]
	secure.ClientCA, secure.RequireClientCertificate = old.File, true
	b.Settings.Users = []config.User{{Name: "alice"}}
	s := b.Server()
	url, alice := s.URLs()[overTLS], b.authority.Client(old.Issue("alice"))
	alice.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	var resumed bool
	alice.VerifyConnection = func(state tls.ConnectionState) error {
		resumed = state.DidResume
		return nil
	}
	for _, again := range []bool{false, true} {
		c, err := b.dial(url, alice)
		require.NoError(t, err)
		require.Equal(t, again, resumed)
		require.NoError(t, c.Close())
	}

	require.NoError(t, os.Rename(successor.File, old.File))
	require.NoError(t, s.Reload(new(b.Settings)))
	_, err := b.dial(url, alice)
	require.ErrorContains(t, err, "unknown certificate authority")
	_, err = b.dial(url, b.authority.Client(successor.Issue("alice")))
	require.NoError(t, err)
}

func TestTheBoardIsServedAndOriginsAreReloaded(t *testing.T) {
	b := newLayeredBed(t)
	s := b.Server()
	page := as("https", s.URLs()[overWSS])
	get := func(path string, header http.Header) int {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, page+path, nil)
		require.NoError(t, err)
		request.Header = header
		response, err := (&http.Transport{TLSClientConfig: b.authority.Client()}).RoundTrip(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode
	}
	from := func(origin string) int {
		return get("/", http.Header{
			"Origin": {origin}, "Upgrade": {"websocket"}, "Connection": {"Upgrade"},
			"Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"dGhlIHNhbXBsZSBub25jZQ=="},
		})
	}
	require.Equal(t, http.StatusOK, get("/", http.Header{}))
	require.Equal(t, http.StatusOK, get("/client/index.js", http.Header{}))
	require.Equal(t, http.StatusSwitchingProtocols, from(page))
	require.Equal(t, http.StatusForbidden, from("https://portal.example"))
	s.Await(`refusals_total{reason="origin"}`, 1)

	changed := b.Settings
	changed.Listeners = slices.Clone(changed.Listeners)
	changed.Listeners[overWSS].Origins = []string{"https://portal.example"}
	require.NoError(t, s.Reload(new(changed)))
	require.Equal(t, http.StatusSwitchingProtocols, from("https://portal.example"))
	changed.Listeners = changed.Listeners[:overWSS]
	require.EqualError(t, s.Reload(&changed), "only a restart can change listener")
}
