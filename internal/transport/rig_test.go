package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"os"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/spillway/spillway/internal/testca"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds every wait. Only a failing test uses it up.
const patience = 30 * time.Second

var layered = []Scheme{"tls", "ws", "wss"}

// port is an acceptor on loopback. A test takes each connection through it by hand.
type port struct {
	Acceptor
	t         testing.TB
	authority *testca.Authority
	listener  net.Listener
	refusals  chan *Refusal
}

func listen(t testing.TB, scheme Scheme) *port {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	p := &port{t: t, authority: testca.New(t.TempDir()), listener: listener, refusals: make(chan *Refusal, 10)}
	p.Acceptor = Acceptor{
		Scheme: scheme, Timeout: patience, Subprotocols: []string{Subprotocol},
		Files:    fstest.MapFS{"index.html": {Data: []byte("<p>board")}, "board/main.js": {Data: []byte("let a")}},
		Farewell: func(reason string) []byte { return []byte("\x00farewell: " + reason) },
		Refused:  func(_ string, why *Refusal) { p.refusals <- why },
	}
	if scheme.Secure() {
		p.TLS = ServerTLS(&tls.Config{Certificates: []tls.Certificate{p.authority.Issue("desk.example").Certificate}})
	}
	return p
}

func (p *port) url(scheme Scheme) string { return string(scheme) + "://" + p.listener.Addr().String() }

type arrival struct {
	socket net.Conn
	layers *Layers
	ok     bool
}

// expect accepts one connection in the background.
func (p *port) expect(ctx context.Context) <-chan arrival {
	arrived := make(chan arrival, 1)
	go func() {
		var a arrival
		if socket, err := p.listener.Accept(); err == nil {
			p.t.Cleanup(func() { socket.Close() })
			a.socket = socket
			a.layers, a.ok = p.Accept(ctx, socket)
		}
		arrived <- a
	}()
	return arrived
}

func (p *port) dial(scheme Scheme) net.Conn {
	conn, err := Dial(p.t.Context(), p.url(scheme), p.authority.Client())
	require.NoError(p.t, err)
	p.t.Cleanup(func() { conn.Close() })
	require.NoError(p.t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

// underWebSocket is the scheme on which a client can write its own HTTP.
func (p *port) underWebSocket() Scheme {
	if p.Scheme.Secure() {
		return "tls"
	}
	return "tcp"
}

// exchange sends some bytes, and returns all that comes back before the connection is ended.
func (p *port) exchange(scheme Scheme, send string) string {
	arrived := p.expect(p.t.Context())
	conn := p.dial(scheme)
	_, err := io.WriteString(conn, send)
	require.NoError(p.t, err)
	answer, err := io.ReadAll(conn)
	require.NoError(p.t, err)
	conn.Close()
	require.False(p.t, (<-arrived).ok)
	return string(answer)
}

// refused checks the one refusal that there must have been.
func (p *port) refused(label, text string) {
	p.t.Helper()
	require.Len(p.t, p.refusals, 1)
	why := <-p.refusals
	require.Equal(p.t, label, why.Label, why.Text)
	require.Contains(p.t, why.Text, text)
}

// pair is a client and a server's layers whose bytes, after the handshakes, the test carries by hand.
type pair struct {
	*port
	client net.Conn
	layers *Layers

	net.Conn     // the client's socket, until the handshakes end
	up, down     bytes.Buffer
	sends        int
	blocked      bool
	received     bytes.Buffer
	keepReceived func([]byte)
}

func (p *port) pair(config *tls.Config) *pair {
	arrived := p.expect(p.t.Context())
	c := &pair{port: p, Conn: p.dial("tcp")}
	var err error
	c.client, err = Client(c, p.url(p.Scheme), config)
	require.NoError(p.t, err)
	a := <-arrived
	require.True(p.t, a.ok)
	c.Conn, c.layers, c.keepReceived = nil, a.layers, func(data []byte) { c.received.Write(data) }
	c.layers.Attach(c, &Scratch{})
	return c
}

func (c *pair) Read(into []byte) (int, error) {
	switch {
	case c.Conn != nil:
		return c.Conn.Read(into)
	case c.down.Len() == 0:
		return 0, os.ErrDeadlineExceeded
	}
	return c.down.Read(into)
}

func (c *pair) Write(data []byte) (int, error) {
	if c.Conn != nil {
		return c.Conn.Write(data)
	}
	return c.up.Write(data)
}

func (*pair) SetWriteDeadline(time.Time) error { return nil }
func (*pair) Remote() string                   { return "client" }
func (c *pair) Blocked() bool                  { return c.blocked }

func (c *pair) Send(head, body []byte) {
	c.sends++
	c.down.Write(head)
	c.down.Write(body)
}

// sent has the client write, and returns what that puts on the network.
func (c *pair) sent(data []byte) []byte {
	_, err := c.client.Write(data)
	require.NoError(c.t, err)
	return c.up.Next(c.up.Len())
}

func (c *pair) receive(data []byte) (open bool) { return c.layers.Receive(data, c.keepReceived) }

// waiting returns what the client can read now.
func (c *pair) waiting() []byte {
	data, err := io.ReadAll(c.client)
	require.ErrorIs(c.t, err, os.ErrDeadlineExceeded)
	return data
}

// forEachStack runs a test over each kind of layers, and each version of TLS.
func forEachStack(t *testing.T, test func(*testing.T, *pair)) {
	for _, scheme := range layered {
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			if !scheme.Secure() && version == tls.VersionTLS12 {
				continue
			}
			t.Run(string(scheme)+" "+tls.VersionName(version), func(t *testing.T) {
				p := listen(t, scheme)
				config := p.authority.Client()
				config.MinVersion, config.MaxVersion = version, version
				test(t, p.pair(config))
			})
		}
	}
}
