//go:build unix

package server

import (
	"context"
	"errors"
	"time"

	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/admin"
	"github.com/spillway/spillway/internal/relay"
	"github.com/spillway/spillway/internal/session"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

const (
	// A relay keeps a pattern this long after its last client, or for the resume window if that is shorter.
	maxLinger = 15 * time.Second
	// currentLag is within the margin that clients look back by when they move.
	currentLag = 300 * time.Millisecond
)

type upstreamSource struct{ relay *relay.Relay }

func (s *Server) openUpstream(settings *config.Fanout) (source, error) {
	upstream := settings.Upstream
	options := client.Options{Name: "relay", User: upstream.User, Password: upstream.Password, PlainPasswords: upstream.PlainPasswords, Logger: s.log.With("to", "upstream")}
	if upstream.TokenFile != "" {
		options.Token = func(context.Context) (string, error) { return config.ReadSecret(upstream.TokenFile) }
	}
	var err error
	if options.TLS, err = upstream.TLS(); err != nil {
		return nil, err
	}
	linger := min(max(time.Duration(settings.Limits.ResumeWindow), time.Millisecond), maxLinger)
	r, err := relay.Start(upstream.URLs, upstream.Hold, options, linger, &splitter{shards: s.shards})
	return upstreamSource{r}, err
}

func (u upstreamSource) supplier() fanout.Supplier { return u.relay }
func (u upstreamSource) refresh()                  { u.relay.Refresh() }
func (u upstreamSource) stopInput() error          { return u.relay.Close() }
func (u upstreamSource) close() error              { return nil }

func (u upstreamSource) reload(settings *config.Fanout) (apply func(), err error) {
	secure, err := settings.Upstream.TLS()
	return func() { u.relay.SetTLS(secure) }, err
}

func (u upstreamSource) current() bool {
	status := u.relay.Status()
	return status.Server != "" && status.Lag < currentLag
}

func (u upstreamSource) collect(m admin.Metrics) {
	status := u.relay.Status()
	m.Flag("upstream_connected", "Whether the relay has a connection.", status.Server != "")
	m.Gauge("upstream_patterns", "Patterns subscribed to upstream.", int64(u.relay.Patterns()))
	m.Seconds("upstream_lag", "How far the relay is behind its upstream.", status.Lag)
}

func (u upstreamSource) newAuthor(c *connection, _ author) (author, error) {
	settle := func(err error) { c.shard.loop.Post(func() { c.Settle(passOn(err)) }) }
	return &upstreamAuthor{u.relay.NewAuthor(), settle}, nil
}

type upstreamAuthor struct {
	*client.Author
	settle func(error)
}

func (a *upstreamAuthor) end() { a.Close() }

func (a *upstreamAuthor) publish(m *message.Message) error {
	relay.Address(m)
	switch err := a.TrySend(m, a.settle); {
	case err == nil:
		return session.ErrLater
	case errors.Is(err, client.ErrBusy):
		return session.ErrBusy
	default:
		return passOn(err)
	}
}

// passOn gives an error of the upstream link its code.
func passOn(err error) error {
	switch reason, refused := errors.AsType[*client.ServerError](err); {
	case refused:
		return session.Refusef("upstream", reason.Code, "upstream: %s", reason.Text)
	case errors.Is(err, client.ErrUnconfirmed):
		return session.Refusef("upstream", stream.CodeUnconfirmed, "upstream: %v", err)
	case errors.Is(err, client.ErrDisconnected), errors.Is(err, client.ErrClosed):
		return session.Refusef("upstream", stream.CodeInternal, "upstream: %v", err)
	}
	return err
}
