//go:build unix

package server

import (
	"time"

	"github.com/spillway/spillway/internal/loop"
	"github.com/spillway/spillway/internal/session"
	"github.com/spillway/spillway/internal/stream"
)

const tooManyConnections = "connections"

// connection is a session in its shard's list.
type connection struct {
	*session.Session
	shard    *shard
	place    int
	admitted bool
}

func (s *shard) Open(conn *loop.Conn, now time.Time) loop.Protocol {
	limit := s.server.settings.Load().Limits.Connections
	c := &connection{Session: session.New(s.engine, &s.sessions, conn, now), shard: s, place: len(s.connections), admitted: s.server.door.admit(limit)}
	s.connections = append(s.connections, c)
	if !c.admitted {
		c.Refuse(session.Refusef(tooManyConnections, stream.CodeBusy, "the server is at its limit of %d connections", limit), now)
	}
	return c
}

func (c *connection) Closed() {
	c.Session.Closed()
	s, last := c.shard, len(c.shard.connections)-1
	s.connections[last].place = c.place
	s.connections[c.place], s.connections[last] = s.connections[last], nil
	s.connections = s.connections[:last]
	if s.sockets.Add(-1); c.admitted {
		s.server.door.admitted.Add(-1)
	}
	if last == 0 && s.draining {
		s.markDrained()
	}
}
