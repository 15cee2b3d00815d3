package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/admin"
)

const acceptPause = 50 * time.Millisecond

// Door is a server's listeners. Its wait group has their goroutines, and those that the server starts for connections.
type Door struct {
	sync.WaitGroup
	log       *NoisyLog
	listeners []*net.TCPListener
	urls      []string
	cancel    context.CancelFunc
	errors    atomic.Uint64
}

// Listen takes the addresses. Connections wait until [Door.Open].
func (d *Door) Listen(listeners []config.Listener, log *NoisyLog) error {
	d.log = log
	listen := net.ListenConfig{KeepAlive: -1} // the protocols have heartbeats
	listen.SetMultipathTCP(false)             // its sockets are slower
	for _, l := range listeners {
		listener, err := listen.Listen(context.Background(), "tcp", l.Address())
		if err != nil {
			return fmt.Errorf("listener: %w", err)
		}
		d.listeners = append(d.listeners, listener.(*net.TCPListener))
		d.urls = append(d.urls, fmt.Sprintf("%s://%s", l.Scheme(), listener.Addr()))
	}
	return nil
}

// URLs returns the listeners' addresses, with the ports that they were given.
func (d *Door) URLs() []string { return slices.Clone(d.urls) }

// Open passes on each connection, with the index of its listener and a context that [Door.Close] ends. Receive must not wait.
func (d *Door) Open(receive func(ctx context.Context, conn *net.TCPConn, listener int)) {
	var ctx context.Context
	ctx, d.cancel = context.WithCancel(context.Background())
	for index, listener := range d.listeners {
		d.Go(func() { d.accept(listener, func(conn *net.TCPConn) { receive(ctx, conn, index) }) })
	}
}

func (d *Door) accept(listener *net.TCPListener, receive func(*net.TCPConn)) {
	for {
		conn, err := listener.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			d.Failed(err)
			time.Sleep(acceptPause)
		default:
			receive(conn)
		}
	}
}

// Failed reports a connection that could not be taken.
func (d *Door) Failed(err error) {
	d.errors.Add(1)
	d.log.Warn("cannot accept a connection; if files have run out, raise ulimit -n", "error", err)
}

// Collect sends the count of those.
func (d *Door) Collect(m admin.Metrics) {
	m.Counter("accept_errors", "Connections that could not be accepted, as when descriptors run out.", d.errors.Load())
}

// Close stops accepting. It does not wait.
func (d *Door) Close() {
	for _, listener := range d.listeners {
		listener.Close()
	}
	if d.cancel != nil {
		d.cancel()
	}
}
