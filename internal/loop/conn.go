//go:build unix

package loop

import (
	"crypto/x509"
	"slices"
	"time"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"

	"github.com/spillway/spillway/internal/transport"
)

// Conn is a connection, for use on its loop only.
type Conn struct {
	// socket is nil once closed: gnet would write to whoever has the descriptor next.
	socket   gnet.Conn
	blocked  bool
	ending   bool
	finished bool // the layers have ended, and the socket only lingers
	loop     *Loop
	protocol Protocol
	remote   string
	listener int
	layers   *transport.Layers // nil for plain TCP
}

// Remote returns the peer's address.
func (c *Conn) Remote() string { return c.remote }

// Listener returns the number that was given to [Loop.Add].
func (c *Conn) Listener() int { return c.listener }

// Certificate returns the client's certificate if it has been verified, or else nil.
func (c *Conn) Certificate() *x509.Certificate { return c.layers.Certificate() }

// Write sends data, and keeps a copy of what the socket does not take. There is
// no limit to that, so the caller must stop while the connection is blocked.
func (c *Conn) Write(data []byte) {
	if c.layers == nil {
		(*bare)(c).Send(nil, data)
	} else {
		c.layers.Write(data)
	}
}

// Blocked reports whether the connection can take nothing now.
func (c *Conn) Blocked() bool { return c.finished || (*bare)(c).Blocked() }

// CloseWrite ends the output once all of it has been sent.
func (c *Conn) CloseWrite() {
	if c.layers != nil {
		c.layers.CloseWrite()
	}
	if c.ending = true; !(*bare)(c).Blocked() {
		_ = unix.Shutdown(c.socket.Fd(), unix.SHUT_WR) // if the peer has gone, the next read says so
	}
}

func (c *Conn) receive(data []byte, now time.Time) {
	deliver := func(carried []byte) {
		if c.socket != nil { // an earlier part of the same input may have closed it
			c.protocol.Receive(carried, now)
		}
	}
	switch {
	case c.layers == nil:
		deliver(data)
	case c.finished:
	case !c.layers.Receive(data, deliver):
		c.finished = true
		c.CloseWrite()
		time.AfterFunc(transport.Linger, func() { c.loop.Post(c.Close) })
	}
}

// bare is a connection under its layers.
type bare Conn

func (b *bare) Remote() string { return b.remote }
func (b *bare) Blocked() bool  { return b.blocked || b.socket == nil }

func (b *bare) Send(head, body []byte) {
	// A failure closes the connection.
	switch parts := &b.loop.parts; {
	case b.socket == nil, b.ending:
		return
	case len(head) == 0:
		_, _ = b.socket.Write(body)
	default:
		parts[0], parts[1] = head, body
		_, _ = b.socket.Writev(parts[:])
		clear(parts[:])
	}
	if !b.Blocked() && b.socket.OutboundBuffered() > 0 {
		b.blocked = true
		b.loop.blocked.add((*Conn)(b))
	}
}

// Close drops the connection, and whatever has not been sent.
func (c *Conn) Close() {
	if c.socket != nil {
		_ = c.socket.EventLoop().Close(c.socket)
	}
}

// gnet does not say when it has sent what it kept, so blocked connections are polled:
// often while some of them move, and seldom while all are stuck.
const (
	minPoll = 250 * time.Microsecond
	maxPoll = 16 * time.Millisecond
)

type blockedConns struct {
	conns  []*Conn
	polled time.Time
	period time.Duration
}

func (b *blockedConns) add(c *Conn) { b.conns, b.period = append(b.conns, c), minPoll }

func (b *blockedConns) sooner(deadline time.Time) time.Time {
	if next := b.polled.Add(b.period); len(b.conns) > 0 && next.Before(deadline) {
		return next
	}
	return deadline
}

func (b *blockedConns) poll(now time.Time) {
	if len(b.conns) == 0 || now.Sub(b.polled) < b.period {
		return
	}
	b.polled, b.period = now, min(2*b.period, maxPoll)
	b.conns = slices.DeleteFunc(b.conns, func(c *Conn) bool {
		if c.socket != nil && c.socket.OutboundBuffered() == 0 {
			if c.blocked = false; c.ending {
				c.CloseWrite()
			}
			c.protocol.Writable()
		}
		return c.socket == nil || !c.blocked
	})
}
