//go:build unix

package server

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/transport"
)

const (
	// Handing a connection over waits for a loop's turn to end, so many are handed over at once.
	maxHandovers = 512
	// Beyond the connection limit this many are told of it. Any more are just closed.
	maxTurnedAway = 1024
)

// door accepts connections, shakes hands, and gives them to the shards. gnet's own
// listeners would stop the whole server when descriptors run out.
type door struct {
	listeners []*net.TCPListener
	acceptors atomic.Pointer[[]*transport.Acceptor] // one for each listener
	cancel    context.CancelFunc
	working   sync.WaitGroup
	handovers chan struct{}
	admitted  atomic.Int64 // connections that count against the limit
	errors    atomic.Uint64
}

func (d *door) listen(s *Server, settings *config.Fanout) error {
	if err := d.configure(s, settings); err != nil {
		return err
	}
	for _, l := range settings.Listeners {
		listener, err := transport.Listen(l.Address())
		if err != nil {
			return fmt.Errorf("listener: %w", err)
		}
		d.listeners = append(d.listeners, listener)
	}
	return nil
}

func (d *door) acceptor(index int) *transport.Acceptor { return (*d.acceptors.Load())[index] }

func (d *door) urls() (urls []string) {
	for index, listener := range d.listeners {
		urls = append(urls, fmt.Sprintf("%s://%s", d.acceptor(index).Scheme, listener.Addr()))
	}
	return urls
}

func (d *door) open(s *Server) {
	ctx, cancel := context.WithCancel(context.Background())
	d.cancel, d.handovers = cancel, make(chan struct{}, maxHandovers)
	for index, listener := range d.listeners {
		d.working.Go(func() {
			transport.Serve(listener, func(conn *net.TCPConn) { d.receive(ctx, s, conn, index) }, func(err error) { d.failed(s, err) })
		})
	}
}

// receive counts a handshake as a connection. With a smaller limit of their own, a few that stalled would keep all others out.
func (d *door) receive(ctx context.Context, s *Server, conn *net.TCPConn, index int) {
	emptiest := slices.MinFunc(s.shards, func(a, b *shard) int { return int(a.sockets.Load() - b.sockets.Load()) })
	if int(emptiest.sockets.Load())*len(s.shards) >= s.settings.Load().Limits.Connections+maxTurnedAway {
		s.refusals.WithLabelValues(tooManyConnections).Inc()
		conn.Close()
		return
	}
	emptiest.sockets.Add(1)
	d.working.Go(func() {
		if layers, ok := d.acceptor(index).Accept(ctx, conn); !ok || !d.handOver(s, emptiest, conn, layers, index) {
			emptiest.sockets.Add(-1)
		}
	})
}

func (d *door) handOver(s *Server, to *shard, conn *net.TCPConn, layers *transport.Layers, index int) bool {
	d.handovers <- struct{}{} // each holds a second descriptor meanwhile
	defer func() { <-d.handovers }()
	err := to.loop.Add(conn, layers, index)
	if err != nil {
		d.failed(s, err)
	}
	return err == nil
}

func (d *door) failed(s *Server, err error) {
	d.errors.Add(1)
	s.noisy.Warn("cannot accept a connection; if files have run out, raise ulimit -n", "error", err)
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
	if d.cancel != nil {
		d.cancel()
	}
	d.working.Wait()
}
