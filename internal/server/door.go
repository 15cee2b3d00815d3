//go:build unix

package server

import (
	"context"
	"net"
	"slices"
	"sync/atomic"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/daemon"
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
	daemon.Door
	acceptors atomic.Pointer[[]*transport.Acceptor] // one for each listener
	handovers chan struct{}
	admitted  atomic.Int64 // connections that count against the limit
}

func (d *door) listen(s *Server, settings *config.Fanout) error {
	if err := d.configure(s, settings); err != nil {
		return err
	}
	return d.Listen(settings.Listeners, s.noisy)
}

func (d *door) acceptor(index int) *transport.Acceptor { return (*d.acceptors.Load())[index] }

func (d *door) open(s *Server) {
	d.handovers = make(chan struct{}, maxHandovers)
	d.Open(func(ctx context.Context, conn *net.TCPConn, index int) { d.receive(ctx, s, conn, index) })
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
	d.Go(func() {
		if layers, ok := d.acceptor(index).Accept(ctx, conn); !ok || !d.handOver(emptiest, conn, layers, index) {
			emptiest.sockets.Add(-1)
		}
	})
}

func (d *door) handOver(to *shard, conn *net.TCPConn, layers *transport.Layers, index int) bool {
	d.handovers <- struct{}{} // each holds a second descriptor meanwhile
	defer func() { <-d.handovers }()
	err := to.loop.Add(conn, layers, index)
	if err != nil {
		d.Failed(err)
	}
	return err == nil
}

// admit takes one of the places under the limit, if there is one.
func (d *door) admit(limit int) bool {
	if d.admitted.Add(1) > int64(limit) {
		d.admitted.Add(-1)
		return false
	}
	return true
}
