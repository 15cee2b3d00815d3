//go:build unix

package server

import (
	"context"
	"time"
)

// Shutdown stops accepting and leaves the bus, gives each client what it is still
// owed and a goodbye, and returns when all have gone or the time for draining is up.
func (s *Server) Shutdown() { s.shutdown() }

func (s *Server) stop() {
	s.stopping.Store(true)
	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(s.settings.Load().Server.Drain))
	defer cancel()
	s.door.close()
	if feed := s.feed.Load(); feed != nil {
		s.warn(feed.Close())
	}
	_, err := askShards(s, (*shard).startDraining)
	s.warn(err)
	for _, shard := range s.shards {
		select {
		case <-shard.drained:
		case <-ctx.Done():
		}
	}
	if cutOff, _ := askShards(s, (*shard).dismissAll); sum(cutOff) > 0 {
		s.log.Warn("the time for draining is up", "clients_cut_off", sum(cutOff))
	}
	if s.admin != nil {
		s.warn(s.admin.Close())
	} else if s.adminAt != nil {
		s.warn(s.adminAt.Close())
	}
	for _, shard := range s.shards {
		s.warn(shard.loop.Stop())
	}
}

func (s *Server) warn(err error) {
	if err != nil {
		s.log.Warn("while stopping", "error", err)
	}
}

func sum(numbers []int) (total int) {
	for _, n := range numbers {
		total += n
	}
	return total
}
