package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/spillway/spillway/internal/stream"
)

const (
	handshakeTimeout = 10 * time.Second
	// missedHeartbeats is how many may be missing before the server is taken for dead.
	missedHeartbeats = 4
)

// connection is one TCP connection. Its reader calls the handlers; a second goroutine writes.
type connection struct {
	socket  net.Conn
	frames  frameReader
	welcome stream.Welcome
	started time.Time
	mirror  stream.Mirror
	pacer   pacer
	kick    chan struct{} // tells the writer of output

	mutex         sync.Mutex
	output        []byte
	lastID        uint32
	subscriptions map[uint32]*Subscription
	changed       []uint32 // subscriptions started or ended that the mirror has not heard of
}

func connect(ctx context.Context, address, name string) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &connection{socket: socket, started: time.Now(), kick: make(chan struct{}, 1), subscriptions: map[uint32]*Subscription{}}
	c.frames = frameReader{socket: socket, limit: stream.MaxRequest, patience: 2 * handshakeTimeout}
	keep := context.AfterFunc(ctx, func() { socket.Close() })
	err = c.greet(name)
	if !keep() {
		err = fmt.Errorf("no welcome from the server: %w", ctx.Err())
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	c.frames.limit, c.frames.patience = c.welcome.MaxFrame, missedHeartbeats*c.welcome.Heartbeat
	c.pacer.init(time.Since(c.started), func(limit uint64) { c.send(stream.TypeCredit, limit) })
	return c, nil
}

func (c *connection) greet(name string) error {
	hello := stream.Hello{Version: stream.Version, Credit: stream.FirstWindow, Name: name}
	if _, err := c.socket.Write(hello.Append(nil)); err != nil {
		return err
	}
	var frame stream.Frame
	for {
		size, err := c.frames.next(&frame)
		switch {
		case err != nil || len(c.frames.unread) > 0 && size == 0 && c.frames.unread[0] != 0:
			return errNotServer
		case size == 0:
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

var errNotServer = errors.New("what answers there does not speak the stream protocol")

// serve reads until the connection breaks or the context ends.
func (c *connection) serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { c.socket.Close() })
	go c.write(ctx)
	for {
		c.updateMirror()
		c.pacer.begin()
		err := c.handleFrames()
		c.pacer.end()
		if err == nil {
			err = c.frames.fill()
		}
		if err != nil {
			return err
		}
	}
}

// abandon tells the subscriptions that the connection has gone.
func (c *connection) abandon() {
	c.updateMirror()
	c.mirror.Disconnect()
}

func (c *connection) handleFrames() error {
	var frame stream.Frame
	for {
		size, err := c.frames.next(&frame)
		switch {
		case err != nil:
		case size == 0:
			return nil
		case frame.Type.UsesCredit():
			err = c.mirror.Apply(&frame)
			c.pacer.consumed.Add(uint64(size))
		case frame.Type == stream.TypeGoodbye:
			return stream.ReadGoodbye(frame.Payload)
		default:
			err = c.handleControl(&frame)
		}
		if err != nil {
			return fmt.Errorf("malformed frame at byte %d of the stream: %w", c.frames.offset()-uint64(size), err)
		}
	}
}

func (c *connection) handleControl(frame *stream.Frame) error {
	switch frame.Type {
	case stream.TypeEnded:
		id, reason, err := stream.ReadEnded(frame.Payload)
		c.mutex.Lock()
		s := c.subscriptions[id]
		c.mutex.Unlock()
		if s != nil && err == nil {
			s.end(reason)
		}
		return err
	case stream.TypePing, stream.TypePong, stream.TypeCredit:
		token, err := stream.ReadNumber(frame.Payload)
		if frame.Type == stream.TypePing && token != 0 {
			c.send(stream.TypePong, token)
		} else if frame.Type == stream.TypePong {
			c.pacer.sawRoundTrip(time.Since(c.started) - time.Duration(token))
		}
		return err
	default:
		return frame.Type.Unknown()
	}
}

// updateMirror runs before each batch of frames, so the mirror knows every subscription that they can name.
func (c *connection) updateMirror() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, id := range c.changed {
		if s := c.subscriptions[id]; s != nil {
			c.mirror.Follow(id, &s.follower)
		} else {
			c.mirror.Forget(id)
		}
	}
	c.changed = nil
}

func (c *connection) subscribe(s *Subscription) {
	c.queue(func(output []byte) []byte {
		if c.lastID++; c.lastID == 0 { // the numbers start again on a new connection
			c.socket.Close()
		}
		s.request.ID = c.lastID
		c.subscriptions[c.lastID], c.changed = s, append(c.changed, c.lastID)
		return s.request.Append(output)
	})
}

func (c *connection) unsubscribe(s *Subscription) {
	c.queue(func(output []byte) []byte {
		delete(c.subscriptions, s.request.ID)
		c.changed = append(c.changed, s.request.ID)
		return stream.AppendNumber(output, stream.TypeUnsubscribe, uint64(s.request.ID))
	})
}

func (c *connection) send(t stream.Type, number uint64) {
	c.queue(func(output []byte) []byte { return stream.AppendNumber(output, t, number) })
}

// queue adds to the output under the lock, and never waits for the network.
func (c *connection) queue(add func(output []byte) []byte) {
	c.mutex.Lock()
	c.output = add(c.output)
	c.mutex.Unlock()
	select {
	case c.kick <- struct{}{}:
	default:
	}
}

// write sends the output, and the heartbeats that keep a connection whose handler is stuck.
func (c *connection) write(ctx context.Context) {
	heartbeat := time.NewTicker(c.welcome.Heartbeat)
	defer heartbeat.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-heartbeat.C:
			c.send(stream.TypePing, uint64(time.Since(c.started)))
		case <-c.kick:
			c.mutex.Lock()
			output := c.output
			c.output = nil
			c.mutex.Unlock()
			// After a failure the reader still gets what had arrived, and then the error.
			_, _ = c.socket.Write(output)
		}
	}
}
