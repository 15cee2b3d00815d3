package client

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

// connection is one socket and three goroutines. The reader answers control frames and passes on
// the rest; the client's own goroutine calls the handlers; the writer sends what any has queued.
// So a handler may wait for a publish, and one that is stuck stops neither heartbeats nor credit.
type connection struct {
	client  *Client
	server  int
	socket  net.Conn
	frames  frameReader
	welcome stream.Welcome
	started time.Time
	ctx     context.Context // ends with the socket, and holds the cause
	fail    context.CancelCauseFunc

	mirror    stream.Mirror
	malformed bool
	pacer     pacer
	lag       lagMeter
	path      pathMeter
	toHandle  signal
	toWrite   signal

	mutex         sync.Mutex
	input, output []byte
	lastID        uint32
	subscriptions map[uint32]*Subscription
	changed       []uint32 // subscriptions started or ended that the mirror has not heard of
	outbox        *outbox
	listening     bool // to the inbox
	requests      map[string]chan *message.Delivery
}

// signal wakes one goroutine.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func newConnection(client *Client, server int, socket net.Conn) *connection {
	c := &connection{
		client: client, server: server, socket: socket, started: time.Now(), toHandle: make(signal, 1), toWrite: make(signal, 1),
		subscriptions: map[uint32]*Subscription{}, outbox: new(outbox), requests: map[string]chan *message.Delivery{},
	}
	c.ctx, c.fail = context.WithCancelCause(context.Background())
	c.frames = frameReader{socket: socket, limit: stream.MaxRequest, patience: 2 * handshakeTimeout}
	c.lag.connection, c.mirror.Answered = c, c.lag.answered
	return c
}

func (c *connection) subscribe(s *Subscription) {
	c.queue(func(output []byte) []byte { return c.appendSubscribe(output, s) })
}

func (c *connection) appendSubscribe(output []byte, s *Subscription) []byte {
	if c.lastID++; c.lastID == 0 { // the numbers start again on a new connection
		c.socket.Close()
	}
	s.id = c.lastID
	c.subscriptions[s.id], c.changed = s, append(c.changed, s.id)
	return stream.AppendSubscribe(output, s.id, &s.request)
}

func (c *connection) unsubscribe(s *Subscription) {
	c.queue(func(output []byte) []byte {
		delete(c.subscriptions, s.id)
		c.changed = append(c.changed, s.id)
		return stream.AppendNumber(output, stream.TypeUnsubscribe, uint64(s.id))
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
	c.toWrite.raise()
}

func (c *connection) write() {
	heartbeat := time.NewTicker(min(c.welcome.Heartbeat, time.Second))
	defer heartbeat.Stop()
	var output []byte
	var look <-chan time.Time // nil unless the path is being looked at
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-heartbeat.C:
			if c.lag.probe(); look == nil {
				c.path.begin()
				look = time.After(stream.PathReview)
			}
		case <-look:
			if look = nil; c.lookAtPath() {
				look = time.After(stream.PathReview)
			}
		case <-c.toWrite:
			c.mutex.Lock()
			output, c.output = c.output, reusable(output)
			c.mutex.Unlock()
			if len(output) > 0 {
				// After a failure the reader still gets what had arrived, and then the error.
				_, _ = c.socket.Write(output)
			}
		}
	}
}

// reusable empties a buffer, and lets go of one that is far larger than its last use.
func reusable(buffer []byte) []byte {
	if cap(buffer) > readSize+8*len(buffer) {
		return nil
	}
	return buffer[:0]
}
