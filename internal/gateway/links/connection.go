//go:build unix

package links

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/spillway/spillway/internal/transport"
	"github.com/spillway/spillway/internal/yield"
	"github.com/spillway/spillway/wan"
)

// A read is a batch, so a link that is up gets a large buffer. A stranger gets a small one.
const (
	handshakeBuffer = 4 << 10
	readBuffer      = 256 << 10
)

var errHungUp = errors.New("the peer closed the connection")

// connection carries one link.
type connection struct {
	links  *Links
	socket *net.TCPConn
	stream io.ReadWriter // the socket, or TLS over it
	due    chan struct{} // the writer has something to take

	// The rest is under the mutex.
	link      *wan.Link
	dialer    *dialer    // nil if the peer dialled
	admission *admission // if the peer dialled this link or its duplicate
	site      string     // once the link has been up
	woken     bool
	ending    bool
}

func (l *Links) newConnection(socket *net.TCPConn, stream io.ReadWriter) *connection {
	transport.LimitUnsent(socket)
	return &connection{links: l, socket: socket, stream: stream, due: make(chan struct{}, 1)}
}

// run opens the link under the mutex, and returns when it has ended and the socket is closed.
// It only closes the socket if the gateway is stopping, or open returns nil.
func (c *connection) run(open func(now time.Time) *wan.Link) {
	defer c.socket.Close()
	l := c.links
	_ = c.socket.SetDeadline(time.Time{}) // the machine keeps time from here on
	now := l.enter()
	if l.stage < stopping {
		c.link = open(now)
	}
	if c.link != nil {
		l.connections[c] = struct{}{}
		c.wake()
	}
	if l.leave(now); c.link == nil {
		return
	}
	var writer sync.WaitGroup
	writer.Go(c.write)
	c.read()
	writer.Wait()
}

func (c *connection) wake() {
	if !c.woken {
		c.woken, c.links.woken = true, append(c.links.woken, c)
	}
}

// attend follows the turn in which the link was woken.
func (c *connection) attend(now time.Time) {
	c.woken = false
	if c.noteUp(); !c.ending && c.link.Err() != nil {
		c.ending = true
		// This is the time for the goodbye, and it frees a writer whose peer takes nothing.
		_ = c.socket.SetDeadline(now.Add(transport.Linger))
		c.noteEnd()
	}
	select {
	case c.due <- struct{}{}:
	default:
	}
}

// read goes on after the link's end, since closing with input unread would reset the connection and could lose the goodbye.
func (c *connection) read() {
	buffer := make([]byte, handshakeBuffer)
	var yield yield.Timer
	for {
		n, err := c.stream.Read(buffer)
		now := c.links.enter()
		if n > 0 && !c.ending {
			c.link.Receive(buffer[:n], now)
			c.noteUp()
		}
		if err != nil {
			c.link.Close(plain(err), now)
			c.wake()
		}
		up := c.site != ""
		if c.links.leave(now); err != nil {
			return
		}
		if yield.Check(now); up && len(buffer) < readBuffer {
			buffer = make([]byte, readBuffer)
		}
	}
}

func (c *connection) write() {
	for range c.due {
		for {
			now := c.links.enter()
			batch, more := c.link.Take(now)
			c.links.leave(now)
			data := c.link.Pack(batch)
			if len(data) > 0 {
				if _, err := c.stream.Write(data); err != nil {
					// The reader ends the link, once it has had any reason that the peer gave.
					_ = c.socket.SetReadDeadline(time.Now().Add(transport.Linger))
					return
				}
			}
			if !more {
				_ = c.socket.CloseWrite() // if the peer has gone, the reader learns it
				return
			}
			if len(data) == 0 {
				break
			}
		}
	}
}

// plain takes the addresses out of an error, so that the same fault has the same text each time.
func plain(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errHungUp
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && !lookup.IsNotFound {
		return fmt.Errorf("the look-up of %s has failed", lookup.Name)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Net != "" {
		return op.Err
	}
	return err
}
