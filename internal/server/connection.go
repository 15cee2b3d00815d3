//go:build unix

package server

import (
	"context"
	"time"

	"github.com/spillway/spillway/internal/auth"
	"github.com/spillway/spillway/internal/loop"
	"github.com/spillway/spillway/internal/session"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

const (
	tooManyConnections = "connections"
	// A relay has an author for each of its clients that publishes.
	maxAuthors, maxRelayAuthors = 1024, 1 << 18
)

// connection is a session in its shard's list, and that session's host.
type connection struct {
	*session.Session
	shard    *shard
	conn     *loop.Conn
	place    int
	admitted bool // under the limit on connections
	soon     bool // it is in the shard's list of those to continue

	identity    auth.Identity
	grant       session.Grant // its rights are nil until the log-in
	cancelLogIn context.CancelFunc
	ledger      *ledger // nil without an audit log

	authors map[uint64]author
	eldest  author // whose limit on memory the others share
}

func (s *shard) Open(conn *loop.Conn, now time.Time) loop.Protocol {
	limit := s.server.settings.Load().Limits.Connections
	c := &connection{shard: s, conn: conn, place: len(s.connections), admitted: s.server.door.admit(limit)}
	c.Session = session.New(s.engine, &s.sessions, conn, c, now)
	s.connections = append(s.connections, c)
	if !c.admitted {
		c.Refuse(session.Refusef(tooManyConnections, stream.CodeBusy, "the server is at its limit of %d connections", limit), now)
	}
	return c
}

func (c *connection) Closed() {
	c.Session.Closed()
	if c.cancelLogIn != nil {
		c.cancelLogIn()
	}
	s, last := c.shard, len(c.shard.connections)-1
	s.connections[last].place = c.place
	s.connections[c.place], s.connections[last] = s.connections[last], nil
	s.connections = s.connections[:last]
	if s.sockets.Add(-1); c.admitted {
		s.server.door.admitted.Add(-1)
	}
	if last == 0 && s.drain != nil {
		s.markDrained()
	}
}

func (c *connection) Refused(why *session.Refusal) {
	server := c.shard.server
	server.refusals.WithLabelValues(why.Label).Inc()
	server.noisy.Warn("refused: "+why.Label, "client", c.conn.Remote(), "name", c.Name, "user", c.identity.User, "why", why.Text)
	if why.Label == session.PublishDenied {
		c.noteDenied(why.Text)
	}
}

func (c *connection) Leaving() {
	c.closeLedger()
	c.shard.server.logins.leave(c.identity.User)
	for _, a := range c.authors {
		a.end()
	}
	c.authors, c.eldest = nil, nil
}

func (c *connection) Soon() {
	if !c.soon {
		c.soon, c.shard.soon = true, append(c.shard.soon, c)
	}
}

func (c *connection) Publish(id uint64, m *message.Message) (err error) {
	a := c.authors[id]
	if a == nil {
		if len(c.authors) >= maxAuthors && !c.grant.Relay || len(c.authors) >= maxRelayAuthors {
			return session.Refusef("authors", stream.CodeLimit, "over the limit of %d authors on one connection, or %d with relay = true", maxAuthors, maxRelayAuthors)
		}
		if a, err = c.shard.source.newAuthor(c, c.eldest); err != nil {
			return err
		}
		if c.authors == nil {
			c.authors = map[uint64]author{}
		}
		if c.authors[id] = a; !c.grant.Relay { // a relay's authors are other clients, each with its own limit
			c.eldest = a
		}
	}
	return a.publish(m)
}

func (c *connection) EndAuthor(id uint64) {
	if a := c.authors[id]; a != nil {
		a.end()
		delete(c.authors, id)
	}
}
