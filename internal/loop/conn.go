//go:build unix

package loop

import (
	"net"
	"slices"
	"time"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"
)

// maxUnsent is how much a socket holds beyond what the network has taken. Those bytes cannot be merged.
const maxUnsent = 16 << 10

// Conn is a connection, for use on its loop only.
type Conn struct {
	// socket is nil once closed: gnet would write to whoever has the descriptor next.
	socket   gnet.Conn
	blocked  bool
	ending   bool
	loop     *Loop
	protocol Protocol
	remote   string
}

// Remote returns the peer's address.
func (c *Conn) Remote() string { return c.remote }

// Write sends data, and keeps a copy of what the socket does not take. There is
// no limit to that, so the caller must stop while the connection is blocked.
func (c *Conn) Write(data []byte) {
	if c.socket == nil {
		return
	}
	_, _ = c.socket.Write(data) // a failure closes the connection
	if c.socket != nil && !c.blocked && c.socket.OutboundBuffered() > 0 {
		c.blocked = true
		c.loop.blocked.add(c)
	}
}

// Blocked reports whether the connection can take nothing now.
func (c *Conn) Blocked() bool { return c.blocked || c.socket == nil }

// CloseWrite ends the output once all of it has been sent.
func (c *Conn) CloseWrite() {
	if c.ending = true; !c.Blocked() {
		_ = unix.Shutdown(c.socket.Fd(), unix.SHUT_WR) // if the peer has gone, the next read says so
	}
}

// Close drops the connection, and whatever has not been sent.
func (c *Conn) Close() {
	if c.socket != nil {
		_ = c.socket.EventLoop().Close(c.socket)
	}
}

func limitUnsent(conn *net.TCPConn) {
	if raw, err := conn.SyscallConn(); err == nil {
		// Without the option only a client that gives too much credit sees older data.
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) })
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
