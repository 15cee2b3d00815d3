package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/internal/transport"
)

const (
	handshakeTimeout = 10 * time.Second
	// dialTimeout is for a client that has other servers to try.
	dialTimeout = 3 * time.Second
	// missedHeartbeats is how many may be missing before the server is taken for dead.
	missedHeartbeats = 4
)

var errNotServer = errors.New("what answers there does not speak the stream protocol")

func (c *Client) connect(ctx context.Context, server int) (_ *connection, err error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	hello := stream.Hello{Version: stream.Version, Credit: stream.FirstWindow, Name: c.options.Name, User: c.options.User, Password: c.options.Password}
	if c.options.Token != nil {
		if hello.Token, err = c.options.Token(ctx); err != nil {
			return nil, fmt.Errorf("getting a token: %w", err)
		}
	}
	dialing := ctx
	if len(c.servers) > 1 {
		dialing, cancel = context.WithTimeout(ctx, dialTimeout)
		defer cancel()
	}
	socket, err := transport.Dial(dialing, c.servers[server], c.secure.Load())
	if err != nil {
		return nil, err
	}
	conn := newConnection(c, server, socket)
	keep := context.AfterFunc(ctx, func() { socket.Close() })
	err = conn.greet(hello)
	if !keep() {
		err = fmt.Errorf("no welcome from the server: %w", ctx.Err())
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	conn.frames.limit, conn.frames.patience = conn.welcome.MaxFrame, missedHeartbeats*conn.welcome.Heartbeat
	conn.outbox.limit = conn.welcome.Credit
	conn.pacer.init(time.Since(conn.started), func(limit uint64) { conn.send(stream.TypeCredit, limit) })
	return conn, nil
}

func (c *connection) greet(hello stream.Hello) error {
	if _, err := c.socket.Write(hello.Append(nil)); err != nil {
		return err
	}
	var frame stream.Frame
	for {
		raw, err := c.frames.next(&frame)
		switch {
		case err != nil || len(c.frames.unread) > 0 && len(raw) == 0 && c.frames.unread[0] != 0:
			return errNotServer
		case len(raw) == 0:
			if err := c.frames.fill(); err != nil {
				return err
			}
		case frame.Type == stream.TypeGoodbye:
			return stream.ReadGoodbye(frame.Payload)
		case frame.Type != stream.TypeWelcome:
			return errNotServer
		default:
			if c.welcome, err = stream.ReadWelcome(frame.Payload); err == nil && c.welcome.Version != stream.Version {
				err = fmt.Errorf("the server speaks version %d, and this client only %d", c.welcome.Version, stream.Version)
			}
			return err
		}
	}
}

// renew sends a new token when most of the last one's life has gone, and keeps trying if there is none.
func (c *connection) renew(life time.Duration) {
	options := &c.client.options
	if life == 0 || options.Token == nil {
		return
	}
	const shortestWait = 100 * time.Millisecond
	go func() {
		select {
		case <-c.ctx.Done():
			return
		case <-time.After(max(life/3*2, shortestWait)):
		}
		token, err := options.Token(c.ctx)
		if err != nil || token == "" {
			options.Logger.Warn("no new token", "error", err)
			c.renew(max(life/3, 1))
			return
		}
		c.queue(func(output []byte) []byte { return stream.AppendRenew(output, token) })
	}()
}
