//go:build unix

package loop

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

// owner hands each connection to the test.
type owner struct {
	*Loop
	t        *testing.T
	listener *net.TCPListener
	opened   chan *probe
	echoing  bool // its connections send back what they get
	restless bool // it always has more work
}

type probe struct {
	*Conn
	echoing                    bool
	received, writable, closed chan struct{}
}

func (o *owner) Open(conn *Conn, _ time.Time) Protocol {
	p := &probe{conn, o.echoing, make(chan struct{}, 10), make(chan struct{}, 10), make(chan struct{})}
	o.opened <- p
	return p
}

func (o *owner) Turn(time.Time) {}

func (o *owner) Deadline() time.Time {
	if o.restless {
		return time.Time{}
	}
	return time.Now().Add(time.Hour)
}

func (p *probe) Receive(data []byte, _ time.Time) {
	if p.echoing {
		p.Write(data)
	}
	signal(p.received)
}

func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

func (p *probe) Writable() { signal(p.writable) }
func (p *probe) Closed()   { close(p.closed) }

func start(t *testing.T) *owner {
	o := &owner{t: t, opened: make(chan *probe, 1)}
	var err error
	o.listener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	o.Loop, err = New(o, slog.Default())
	require.NoError(t, err)
	require.NoError(t, o.Start())
	t.Cleanup(func() {
		require.NoError(t, o.Stop())
		o.listener.Close()
	})
	return o
}

func (o *owner) connect() (net.Conn, *probe) {
	client, err := net.Dial("tcp", o.listener.Addr().String())
	require.NoError(o.t, err)
	o.t.Cleanup(func() { client.Close() })
	accepted, err := o.listener.AcceptTCP()
	require.NoError(o.t, err)
	require.NoError(o.t, o.Add(accepted, nil, 0))
	return client, <-o.opened
}

func on[T any](o *owner, question func() T) T {
	answer := make(chan T)
	o.Post(func() { answer <- question() })
	return <-answer
}

func (o *owner) write(p *probe, data []byte, last bool) (blocked bool) {
	return on(o, func() bool {
		if p.Write(data); last {
			p.CloseWrite()
		}
		return p.Blocked()
	})
}

func TestAClosedConnectionNeverWritesToItsSuccessor(t *testing.T) {
	o := start(t)
	for range 100 {
		first, old := o.connect()
		descriptor := on(o, func() int { return old.socket.Fd() })
		first.Close()
		<-old.closed
		second, heir := o.connect()
		o.write(old, []byte("secret"), true)
		reused := on(o, func() bool { return heir.socket.Fd() == descriptor })
		o.write(heir, []byte("own"), true)
		got, err := io.ReadAll(second)
		require.NoError(t, err)
		require.Equal(t, "own", string(got))
		if reused {
			return
		}
	}
	t.Fatal("no descriptor was used again")
}

func TestABlockedConnectionIsToldOfRoomAndEndsOnlyWhenFlushed(t *testing.T) {
	o := start(t)
	client, p := o.connect()
	data := bytes.Repeat([]byte("0123456789abcdef"), 1<<19)
	require.True(t, o.write(p, data, true))
	got, err := io.ReadAll(client)
	require.NoError(t, err)
	require.True(t, bytes.Equal(data, got))
	<-p.writable
}

func TestEndlessWorkDoesNotStarveConnections(t *testing.T) {
	o := start(t)
	on(o, func() bool { o.restless = true; return true })
	client, p := o.connect()
	_, err := client.Write([]byte{1})
	require.NoError(t, err)
	<-p.received
}
