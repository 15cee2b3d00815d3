//go:build unix

package server

import (
	"errors"
	"sync"
	"time"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/admin"
	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/session"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

// source is where topics come from and where clients' messages go: a bus, or an upstream server.
type source interface {
	supplier() fanout.Supplier
	refresh()
	// current reports whether all that was published a moment ago has come.
	current() bool
	// newAuthor makes an origin for a connection. With a sibling, it shares that one's limit on memory.
	newAuthor(c *connection, sibling author) (author, error)
	// reload reads files again, and returns what puts them to use.
	reload(*config.Fanout) (apply func(), err error)
	collect(admin.Metrics)
	stopInput() error
	close() error
}

type author interface {
	// publish returns as [session.Host.Publish] does.
	publish(*message.Message) error
	end()
}

// patternsOf returns what a server takes: its topics, and replies whatever those are.
func patternsOf(settings *config.Fanout) []string {
	return append([]string{message.Inbox + ".>"}, settings.Server.Topics...)
}

type busSource struct {
	feed   *bus.Feed
	topics block.Patterns

	// The publisher starts with the first message, since every receiver on the bus keeps track of it.
	config    bus.Config
	mutex     sync.Mutex
	publisher *bus.Publisher
}

func (s *Server) openBus(settings *config.Fanout) (source, error) {
	b := &busSource{config: settings.Bus.Config(), topics: patternsOf(settings)}
	b.config.Logger = s.log
	var err error
	if b.feed, err = bus.OpenFeed(b.config, b.topics, &splitter{shards: s.shards}); err != nil {
		return nil, err
	}
	for _, pattern := range settings.Server.Hold {
		b.Want(pattern, 0)
	}
	return b, nil
}

// Want asks other sites only for the part of a pattern that this server takes.
func (b *busSource) Want(pattern string, lookBack time.Duration) (order uint64) {
	for _, part := range b.topics.Narrow(pattern) {
		order = max(order, b.feed.Want(part, lookBack))
	}
	return order
}

func (b *busSource) Release(pattern string) {
	for _, part := range b.topics.Narrow(pattern) {
		b.feed.Release(part)
	}
}

func (b *busSource) supplier() fanout.Supplier { return b }
func (b *busSource) refresh()                  { b.feed.Refresh() }
func (b *busSource) current() bool             { return !b.feed.Stats().Behind }
func (b *busSource) stopInput() error          { return b.feed.Close() }

func (b *busSource) reload(*config.Fanout) (func(), error) { return func() {}, nil }

func (b *busSource) close() error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.publisher == nil {
		return nil
	}
	return b.publisher.Close()
}

func (b *busSource) newAuthor(c *connection, sibling author) (_ author, err error) {
	if sibling != nil {
		return busAuthor{sibling.(busAuthor).Sibling()}, nil
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.publisher == nil {
		if b.publisher, err = bus.NewPublisher(b.config); err != nil {
			return nil, session.Refusef("bus", stream.CodeInternal, "the server cannot publish: %v", err)
		}
	}
	return busAuthor{b.publisher.NewAuthor(int64(c.shard.server.settings.Load().Limits.PublishedBytes))}, nil
}

type busAuthor struct{ *bus.Author }

func (a busAuthor) end() { a.End(message.Disconnected) }

func (a busAuthor) publish(m *message.Message) error {
	switch err := a.TryPublish(m); {
	case errors.Is(err, bus.ErrWouldBlock):
		return session.ErrBusy
	case errors.Is(err, bus.ErrAuthorFull):
		return session.Refusef("published_bytes", stream.CodeLimit, "%v (limits.published_bytes)", err)
	default:
		return err
	}
}
