package transport

import (
	"bytes"
	"context"
	"io"
	"os"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
	"github.com/stretchr/testify/require"
)

func TestURLs(t *testing.T) {
	for url, want := range map[string]string{
		"tcp://127.0.0.1:7700": "127.0.0.1:7700", "TLS://[::1]:7700/": "[::1]:7700",
		"ws://desk.example": "desk.example:80", "wss://desk.example/feed?a=b": "desk.example:443",
	} {
		_, address, err := parseURL(url)
		require.NoError(t, err)
		require.Equal(t, want, address)
	}
	for url, want := range map[string]string{
		"": "such as", "127.0.0.1:7700": "such as", "localhost:7700": "such as", "tcp://:7700": "such as",
		"http://localhost:80": "use tcp, tls, ws or wss", "wan+tls://localhost:1": "use tcp, tls, ws or wss", "tls://localhost": "needs a port", "ws://localhost:65536": "needs a port",
		"tcp://localhost:0": "needs a port", "tcp://localhost:1/feed": "no path", "wss://alice:secret@localhost": "no user or password",
	} {
		require.ErrorContains(t, CheckURL(url), want, url)
		require.NotContains(t, CheckURL(url).Error(), "secret")
	}
}

func TestTheContextBoundsOnlyTheHandshakes(t *testing.T) {
	for _, scheme := range layered {
		p := listen(t, scheme)
		ctx, cancel := context.WithCancel(t.Context())
		arrived := p.expect(t.Context())
		conn, err := Dial(ctx, p.url(scheme), p.authority.Client())
		require.NoError(t, err)
		require.True(t, (<-arrived).ok)
		cancel()
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
		_, err = conn.Read(make([]byte, 1))
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		require.NoError(t, conn.Close())

		ctx, cancel = context.WithTimeout(t.Context(), 10*time.Millisecond)
		_, err = Dial(ctx, p.url(scheme), nil) // nobody accepts it
		require.ErrorIs(t, err, context.DeadlineExceeded)
		cancel()
	}
}

// Proxies send pings, and may pass a server's first frames on together with its answer.
func TestTheClientAnswersPingsAndKeepsEarlyFrames(t *testing.T) {
	p := listen(t, "tcp")
	arrived := p.expect(t.Context())
	socket := p.dial("tcp")
	server := (<-arrived).socket
	pongs := make(chan []wsutil.Message, 1)
	go func() {
		defer close(pongs)
		var answer bytes.Buffer
		_, _ = ws.Upgrade(readWriter{server, &answer})
		for _, frame := range []ws.Frame{ws.NewFrame(ws.OpBinary, false, []byte("ear")), ws.NewPingFrame([]byte("token")), ws.NewFrame(ws.OpContinuation, true, []byte("ly"))} {
			answer.Write(ws.MustCompileFrame(frame))
		}
		_, _ = answer.WriteTo(server)
		if pong, err := wsutil.ReadClientMessage(server, nil); err == nil {
			pongs <- pong
		}
	}()
	conn, err := Client(socket, p.url("ws"), nil)
	require.NoError(t, err)
	got := make([]byte, 5)
	_, err = io.ReadFull(conn, got)
	require.NoError(t, err)
	require.Equal(t, "early", string(got))
	require.Equal(t, []wsutil.Message{{OpCode: ws.OpPong, Payload: []byte("token")}}, <-pongs)
}
