//go:build unix

package loop

import (
	"bytes"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/testca"
	"github.com/spillway/spillway/internal/transport"
)

const listenerNumber = 7

// connectOver lets a client called alice in through the handshakes of a scheme. She speaks before the loop has her.
func (o *owner) connectOver(scheme transport.Scheme) (client, socket net.Conn, p *probe) {
	authority := testca.New(o.t.TempDir())
	acceptor := transport.Acceptor{Scheme: scheme, Timeout: time.Minute, Refused: func(string, *transport.Refusal) {}, TLS: transport.ServerTLS(&tls.Config{
		Certificates: []tls.Certificate{authority.Issue("server").Certificate}, ClientCAs: authority.Pool(), ClientAuth: tls.RequireAndVerifyClientCert,
	})}
	socket, err := net.Dial("tcp", o.listener.Addr().String())
	require.NoError(o.t, err)
	o.t.Cleanup(func() { socket.Close() })
	accepted, err := o.listener.AcceptTCP()
	require.NoError(o.t, err)
	shaken := make(chan *transport.Layers)
	go func() {
		layers, _ := acceptor.Accept(o.t.Context(), accepted)
		shaken <- layers
	}()
	client, err = transport.Client(socket, string(scheme)+"://"+o.listener.Addr().String(), authority.Client(authority.Issue("alice")))
	require.NoError(o.t, err)
	_, err = client.Write([]byte("hello"))
	require.NoError(o.t, err)
	require.NoError(o.t, o.Add(accepted, <-shaken, listenerNumber))
	p = <-o.opened
	<-p.received
	return client, socket, p
}

func TestASlowReaderBlocksAndRecoversOverEachTransport(t *testing.T) {
	for _, scheme := range []transport.Scheme{"tcp", "tls", "ws", "wss"} {
		t.Run(string(scheme), func(t *testing.T) {
			o := start(t)
			client, _, p := o.connectOver(scheme)
			require.Equal(t, listenerNumber, p.Listener())
			require.Equal(t, scheme.Secure(), on(o, p.Certificate) != nil)
			random := rand.NewChaCha8([32]byte{})
			for _, last := range []bool{false, false, true} {
				var sent []byte
				for blocked := false; !blocked; {
					data := make([]byte, 1+random.Uint64()%100_000)
					_, _ = random.Read(data)
					sent, blocked = append(sent, data...), o.write(p, data, false)
				}
				sent = append(sent, "end"...)
				o.write(p, []byte("end"), last)
				got := make([]byte, len(sent))
				_, err := io.ReadFull(client, got)
				require.NoError(t, err)
				require.True(t, bytes.Equal(sent, got))
				for on(o, p.Blocked) {
					<-p.writable
				}
			}
			_, err := client.Read(make([]byte, 100))
			require.ErrorIs(t, err, io.EOF)
		})
	}
}

func TestARefusedClientThatStaysIsDropped(t *testing.T) {
	o := start(t)
	client, socket, p := o.connectOver("ws")
	_, err := socket.Write(append([]byte{0x82, 0xff, 0, 0, 1, 0, 0, 0, 0, 0}, make([]byte, 200_000)...))
	require.NoError(t, err)
	_, err = client.Read(make([]byte, 100))
	require.ErrorContains(t, err, "a frame of 1099511627776 bytes is over the limit")
	require.True(t, o.write(p, []byte("more"), false))
	<-p.closed
	require.Empty(t, p.received)
}

func TestPostsRunInOrder(t *testing.T) {
	o := start(t)
	var got, want []int
	for i := range 5000 {
		want = append(want, i)
		o.Post(func() { got = append(got, i) })
	}
	done := make(chan struct{})
	o.Post(func() { o.Post(func() { close(done) }) })
	<-done
	require.Equal(t, want, got)
}
