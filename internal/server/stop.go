//go:build unix

package server

import (
	"time"
)

// The stages of a shutdown, as fractions of the time for draining.
const (
	// A server that was started just before this one stopped needs a while to have the events that clients will ask it for.
	firstMove   = 0.4
	longestWait = 2 * time.Second
	lastMove    = 0.7
	// After this no more input is taken, so that slow clients can catch up.
	endOfInput = 0.75
	// Few clients need not be spread over the whole time.
	minMovesPerSecond = 500
)

// drain is a shard's part of a shutdown.
type drain struct {
	from, until time.Time
	clients     int
	moved       int
	inputEnded  bool
}

// Shutdown stops accepting, and sends the clients away gradually, each once it has all that
// it is owed. It returns when all have gone, or the time for draining is up.
func (s *Server) Shutdown() { s.shutdown() }

func (s *Server) stop() {
	s.stopping.Store(true)
	start, length := time.Now(), float64(s.settings.Load().Server.Drain)
	at := func(fraction float64) time.Time { return start.Add(time.Duration(fraction * length)) }
	from := start.Add(min(at(firstMove).Sub(start), longestWait))
	s.door.Close()
	s.door.Wait()
	s.tellShards(func(shard *shard) {
		shard.drain, shard.nextSweep = &drain{from: from, until: at(lastMove), clients: len(shard.connections)}, time.Time{}
	})
	s.awaitDrained(at(endOfInput))
	if s.source != nil {
		s.warn(s.source.stopInput())
	}
	s.tellShards(func(shard *shard) { shard.drain.inputEnded = true })
	s.awaitDrained(at(1))
	s.tellShards((*shard).dismissAll)

	if s.admin != nil {
		s.warn(s.admin.Close())
	} else if s.adminAt != nil {
		s.warn(s.adminAt.Close())
	}
	for _, shard := range s.shards {
		s.warn(shard.loop.Stop())
	}
	if s.source != nil {
		s.warn(s.source.close())
	}
	s.warn(s.audit.Close())
	if s.authority != nil {
		s.authority.Close()
	}
}

func (s *Server) awaitDrained(until time.Time) {
	for _, shard := range s.shards {
		select {
		case <-shard.drained:
		case <-time.After(time.Until(until)):
		}
	}
}

func (s *Server) warn(err error) {
	if err != nil {
		s.log.Warn("while stopping", "error", err)
	}
}

// moveClients follows the taking of input, so that each client that goes has had all of it.
func (s *shard) moveClients(now time.Time) {
	d := s.drain
	if len(s.connections) == 0 {
		s.markDrained()
		return
	}
	elapsed := now.Sub(d.from).Seconds()
	due := int(elapsed * max(float64(d.clients)/d.until.Sub(d.from).Seconds(), minMovesPerSecond))
	whole := !d.inputEnded && s.engine.Whole() && s.source.current()
	for _, c := range s.connections {
		switch {
		case c.Ended():
		case c.Client == nil:
			c.Dismiss(false, now)
		// While the source is behind, waiting may spare a client its gap notice.
		case (d.moved < due && whole || d.inputEnded) && c.Settled():
			c.Dismiss(whole, now)
			d.moved++
		}
	}
}

func (s *shard) dismissAll() {
	now, unsettled := time.Now(), 0
	for _, c := range s.connections {
		if !c.Settled() {
			unsettled++
		}
		c.Dismiss(false, now)
	}
	if unsettled > 0 {
		s.server.log.Warn("the time for draining is up", "clients_cut_off", unsettled)
	}
}
