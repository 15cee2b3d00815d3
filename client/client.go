// Package client subscribes and publishes through fanout servers.
//
// A handler gets each topic's whole current record and the fields that changed. While
// it keeps up it gets every change. When it is slow the client gives the server less
// credit, and the server merges: nothing piles up here, so what arrives is fresh.
// A broken connection makes all state stale; the client dials again by itself, and resumes.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/internal/transport"
)

// ErrClosed is the error of a client that has been closed, and of its subscriptions.
var ErrClosed = errors.New("the client is closed")

// ServerError is a server's reason for refusing or ending a connection, a subscription or a message.
type ServerError = stream.Reason

// Client is a connection to one of some servers. It is safe for concurrent use, also from its
// handlers, which all run on one goroutine.
type Client struct {
	servers []string
	options Options
	began   time.Time
	ctx     context.Context // ends with the client
	stop    context.CancelCauseFunc
	author  *Author
	secure  atomic.Pointer[tls.Config]

	mutex         sync.Mutex
	subscriptions map[*Subscription]uint64 // each with its place in the order made
	made          uint64                   // subscriptions, authors and requests
	bandwidth     int64
	connection    *connection // nil between connections
}

// Dial connects to the first that answers of some servers, which are separated by commas, such as
// "tls://a:7700,tls://b:7700". The context bounds only this first attempt, whose failure is returned.
func Dial(ctx context.Context, servers string, options Options) (*Client, error) {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.MaxLag = cmp.Or(options.MaxLag, DefaultMaxLag)
	if options.MaxLag < 0 || options.Bandwidth < 0 {
		return nil, errors.New("neither the lag limit nor the bandwidth may be negative")
	}
	c := &Client{options: options, began: time.Now(), subscriptions: map[*Subscription]uint64{}, bandwidth: options.Bandwidth}
	c.author = &Author{client: c}
	c.SetTLS(options.TLS)
	for server := range strings.SplitSeq(servers, ",") {
		server = strings.TrimSpace(server)
		if err := transport.CheckURL(server); err != nil {
			return nil, err
		}
		if (options.Password != "" || options.Token != nil) && !options.PlainPasswords && !transport.Private(server) {
			return nil, fmt.Errorf("the password or token would travel to %s unencrypted; use tls:// or wss://, or set PlainPasswords", server)
		}
		c.servers = append(c.servers, server)
	}
	var conn *connection
	if !options.Background {
		var err error
		if conn, err = c.connectAny(ctx, 0); err != nil {
			return nil, err
		}
		c.use(conn)
	}
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	go c.run(conn)
	return c, nil
}

// Close ends the client and its subscriptions. It does not wait for a handler that is running.
func (c *Client) Close() error {
	c.end(ErrClosed)
	return nil
}

func (c *Client) end(why error) {
	c.mutex.Lock()
	subscriptions := c.inOrder()
	for _, s := range subscriptions { // first, or they would hear of the connection's end
		s.follower.Stopped.Store(true)
	}
	c.stop(why)
	c.connection = nil
	c.mutex.Unlock()
	for _, s := range subscriptions {
		s.end(why)
	}
}

// SetTLS replaces [Options.TLS] for the connections to come, as when a certificate has been renewed.
func (c *Client) SetTLS(config *tls.Config) { c.secure.Store(config) }

// SetBandwidth changes the most bytes a second that the server may send. 0 means no limit.
func (c *Client) SetBandwidth(bytesPerSecond int64) error {
	if bytesPerSecond < 0 {
		return errors.New("the bandwidth may not be negative")
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.bandwidth = bytesPerSecond; c.connection != nil {
		c.connection.send(stream.TypeBandwidth, uint64(bytesPerSecond))
	}
	return nil
}

// Status describes a client's connection. It is zero while there is none.
type Status struct {
	Server string
	User   string // as the server knows the client; empty if anonymous
	// Lag is how long it last took for all that the server had to reach the handlers, by this clock alone.
	Lag time.Duration
}

// Status returns the state of the connection.
func (c *Client) Status() Status {
	conn := c.current()
	if conn == nil {
		return Status{}
	}
	return Status{c.servers[conn.server], conn.welcome.User, conn.lag.current()}
}

func (c *Client) current() *connection {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.connection
}

func (c *Client) number() uint64 {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.made++
	return c.made
}

// use makes conn the current connection, and subscribes on it to all that is wanted.
func (c *Client) use(conn *connection) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.connection = conn; conn == nil {
		return
	}
	if c.bandwidth != 0 {
		conn.send(stream.TypeBandwidth, uint64(c.bandwidth))
	}
	for _, s := range c.inOrder() {
		s.prepareResume()
		conn.subscribe(s)
	}
}

func (c *Client) inOrder() []*Subscription {
	return slices.SortedFunc(maps.Keys(c.subscriptions), func(a, b *Subscription) int { return cmp.Compare(c.subscriptions[a], c.subscriptions[b]) })
}

func (c *Client) afterBatch() {
	if after := c.options.AfterBatch; after != nil {
		after()
	}
}
