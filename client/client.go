// Package client subscribes to a fanout server.
//
// A handler gets each topic's whole current record and the fields that changed. While
// it keeps up it gets every change. When it is slow the client gives the server less
// credit, and the server merges: nothing piles up here, so what arrives is fresh.
// A broken connection makes all state stale; the client dials and subscribes again by itself.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/spillway/spillway/internal/stream"
)

// Each wait before dialling again is random up to a ceiling that doubles, so that
// the clients of a server that has gone do not all come back at once.
const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = 5 * time.Second
)

// ErrClosed is the error of a client that has been closed, and of its subscriptions.
var ErrClosed = errors.New("the client is closed")

// ServerError is a server's reason for refusing or ending a connection or a subscription.
type ServerError = stream.Reason

// Options are the optional settings of a client.
type Options struct {
	// Name is what the server's log calls this client.
	Name string
	// Logger is told when the connection breaks and returns. By default nothing is logged.
	Logger *slog.Logger
	// OnConnection is called, on the handlers' goroutine, with the cause when the connection
	// breaks or cannot be made again, and with nil when it is back.
	OnConnection func(err error)
}

// Client is a connection to a server. It is safe for concurrent use, also from its
// handlers, which all run on one goroutine.
type Client struct {
	address string
	options Options
	ctx     context.Context // ends with the client
	stop    context.CancelCauseFunc

	mutex         sync.Mutex
	subscriptions map[*Subscription]uint64 // each with its place in the order made
	made          uint64
	connection    *connection // nil between connections
}

// Dial connects to a server, such as tcp://127.0.0.1:7700. The context
// bounds only this first attempt, whose failure is returned.
func Dial(ctx context.Context, server string, options Options) (*Client, error) {
	u, err := url.Parse(server)
	if err != nil || u.Scheme != "tcp" || u.Port() == "" || u.User != nil || len(u.Path) > 1 || u.RawQuery != "" {
		return nil, fmt.Errorf("server %q is not of the form tcp://host:port", server)
	}
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	conn, err := connect(ctx, u.Host, options.Name)
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", server, err)
	}
	c := &Client{address: u.Host, options: options, subscriptions: map[*Subscription]uint64{}, connection: conn}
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
	defer c.mutex.Unlock()
	c.stop(why)
	c.connection = nil
	for s := range c.subscriptions {
		c.remove(s, why)
	}
}

func (c *Client) run(conn *connection) {
	ceiling := firstRetry
	for {
		started := time.Now()
		err := conn.serve(c.ctx)
		c.use(nil)
		conn.abandon()
		if time.Since(started) > lastRetry {
			ceiling = firstRetry
		}
		for err != nil {
			if !c.worthRetrying(err) {
				return
			}
			select {
			case <-time.After(rand.N(ceiling)):
			case <-c.ctx.Done():
			}
			ceiling = min(2*ceiling, lastRetry)
			conn, err = connect(c.ctx, c.address, c.options.Name)
		}
		c.use(conn)
		c.options.Logger.Info("connected again", "server", c.address)
		c.report(nil)
	}
}

func (c *Client) worthRetrying(err error) bool {
	if c.ctx.Err() != nil {
		return false
	}
	c.options.Logger.Warn("not connected", "server", c.address, "error", err)
	c.report(err)
	if reason, ok := errors.AsType[*ServerError](err); ok && reason.Final() {
		c.end(err)
		return false
	}
	return true
}

func (c *Client) report(err error) {
	if c.options.OnConnection != nil {
		c.options.OnConnection(err)
	}
}

// use makes conn the current connection, and subscribes on it to all that is wanted.
func (c *Client) use(conn *connection) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.connection = conn; conn == nil {
		return
	}
	inOrder := func(a, b *Subscription) int { return cmp.Compare(c.subscriptions[a], c.subscriptions[b]) }
	for _, s := range slices.SortedFunc(maps.Keys(c.subscriptions), inOrder) {
		conn.subscribe(s)
	}
}
