//go:build unix

package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spillway/spillway/config"
)

const (
	// Handing a connection over waits for a loop's turn to end, so many are handed over at once.
	maxHandovers = 512
	// Beyond the connection limit this many are told of it. Any more are just closed.
	maxTurnedAway = 1024
	acceptPause   = 50 * time.Millisecond
)

// door accepts connections and gives them to the shards. gnet's own
// listeners would stop the whole server when descriptors run out.
type door struct {
	listeners []net.Listener
	accepting sync.WaitGroup
	handovers errgroup.Group
	admitted  atomic.Int64 // connections that count against the limit
	errors    atomic.Uint64
}

func (d *door) listen(listeners []config.Listener) error {
	listen := net.ListenConfig{KeepAlive: -1} // the protocol has heartbeats
	listen.SetMultipathTCP(false)             // its sockets are slower
	for _, l := range listeners {
		listener, err := listen.Listen(context.Background(), "tcp", l.Address())
		if err != nil {
			return fmt.Errorf("listener: %w", err)
		}
		d.listeners = append(d.listeners, listener)
	}
	return nil
}

func (d *door) open(s *Server) {
	d.handovers.SetLimit(maxHandovers)
	for _, listener := range d.listeners {
		d.accepting.Go(func() { d.accept(s, listener.(*net.TCPListener)) })
	}
}

func (d *door) accept(s *Server, listener *net.TCPListener) {
	for {
		conn, err := listener.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			d.failed(s, err)
			time.Sleep(acceptPause)
		default:
			d.handOver(s, conn)
		}
	}
}

func (d *door) handOver(s *Server, conn *net.TCPConn) {
	emptiest := slices.MinFunc(s.shards, func(a, b *shard) int { return int(a.sockets.Load() - b.sockets.Load()) })
	if int(emptiest.sockets.Load())*len(s.shards) >= s.settings.Load().Limits.Connections+maxTurnedAway {
		s.refusals.WithLabelValues(tooManyConnections).Inc()
		conn.Close()
		return
	}
	emptiest.sockets.Add(1)
	d.handovers.Go(func() error {
		if err := emptiest.loop.Add(conn); err != nil {
			emptiest.sockets.Add(-1)
			conn.Close()
			d.failed(s, err)
		}
		return nil
	})
}

func (d *door) failed(s *Server, err error) {
	d.errors.Add(1)
	s.noisy.warn("cannot accept a connection; if files have run out, raise ulimit -n", "error", err)
}

// admit takes one of the places under the limit, if there is one.
func (d *door) admit(limit int) bool {
	if d.admitted.Add(1) > int64(limit) {
		d.admitted.Add(-1)
		return false
	}
	return true
}

func (d *door) close() {
	for _, listener := range d.listeners {
		listener.Close()
	}
	d.accepting.Wait()
	_ = d.handovers.Wait() // none returns an error
}
