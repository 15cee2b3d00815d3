//go:build unix

// Package loop runs connections and turns of work on one gnet event loop, and
// keeps gnet's traps away from the code above it.
package loop

import (
	"errors"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"

	"github.com/spillway/spillway/internal/transport"
	"github.com/spillway/spillway/internal/yield"
)

// Owner is what a loop works for. Its methods run on the loop.
type Owner interface {
	// Open gives a new connection its protocol.
	Open(conn *Conn, now time.Time) Protocol
	// Turn does the work that is waiting. It runs after [Loop.Ring], and at the deadline.
	Turn(now time.Time)
	Deadline() time.Time
}

// Protocol is the user of one connection. Its methods run on the loop, never during a turn.
type Protocol interface {
	// Receive must copy what it keeps.
	Receive(data []byte, now time.Time)
	// Writable follows a time in which the connection was blocked.
	Writable()
	Closed()
}

// Loop is one event loop.
type Loop struct {
	owner  Owner
	engine *gnet.Client

	// The bell is a socket that the loop polls among the others. gnet empties its task queue
	// before it polls again, so a busy feed that rang through that would starve every connection.
	bell    net.Conn
	ringing atomic.Bool
	alarm   *time.Timer

	mutex sync.Mutex
	tasks []func()

	// The rest belongs to the loop.
	alarmAt time.Time
	inside  bool    // a callback is running, so closes must wait
	closed  []*Conn // not yet reported
	blocked blockedConns
	yield   yield.Timer
	scratch transport.Scratch
	parts   [2][]byte // of one write
}

// New prepares a loop. It calls nothing of its owner before [Loop.Start].
func New(owner Owner, log *slog.Logger) (*Loop, error) {
	l := &Loop{owner: owner}
	l.alarm = time.AfterFunc(time.Hour, l.Ring)
	l.alarm.Stop()
	var err error
	l.engine, err = gnet.NewClient(&events{loop: l}, gnet.WithNumEventLoop(1), gnet.WithLogger(logger{log}))
	return l, err
}

// Start runs the loop on a goroutine of its own, beginning with a turn.
func (l *Loop) Start() error {
	bell, clapper, err := socketPair()
	if err != nil {
		return err
	}
	l.bell = bell
	if err := l.engine.Start(); err != nil {
		return errors.Join(err, bell.Close(), clapper.Close())
	}
	if _, err := l.engine.Enroll(clapper); err != nil {
		return errors.Join(err, l.Stop())
	}
	l.Ring()
	return nil
}

func socketPair() (a, b net.Conn, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	fileA, fileB := os.NewFile(uintptr(fds[0]), "bell"), os.NewFile(uintptr(fds[1]), "bell")
	a, errA := net.FileConn(fileA)
	b, errB := net.FileConn(fileB)
	return a, b, errors.Join(errA, errB, fileA.Close(), fileB.Close())
}

// Stop closes every connection without flushing it, and waits for the loop to end.
func (l *Loop) Stop() error {
	err := l.engine.Stop()
	l.alarm.Stop()
	return errors.Join(err, l.bell.Close())
}

// Add moves a connection to the loop, with its layers if it has any, and the number of
// its listener. It must not be called on the loop, nor after [Loop.Stop].
func (l *Loop) Add(conn *net.TCPConn, layers *transport.Layers, listener int) error {
	transport.LimitUnsent(conn)
	_, err := l.engine.EnrollContext(conn, &Conn{loop: l, remote: conn.RemoteAddr().String(), layers: layers, listener: listener})
	return err
}

var chime = []byte{0}

// Ring asks for a turn. Any goroutine may call it.
func (l *Loop) Ring() {
	if l.ringing.CompareAndSwap(false, true) {
		_, _ = l.bell.Write(chime) // it fails only once the loop has stopped
	}
}

// Post runs a function on the loop, between turns and after those posted before it. Any goroutine
// may call it, the loop's too, and it does not wait. Once the loop has stopped the function never runs.
func (l *Loop) Post(task func()) {
	l.mutex.Lock()
	l.tasks = append(l.tasks, task)
	l.mutex.Unlock()
	l.Ring()
}

func (l *Loop) turn(now time.Time) {
	l.yield.Check(now)
	l.ringing.Store(false)
	l.mutex.Lock()
	tasks := l.tasks
	l.tasks = nil
	l.mutex.Unlock()
	for _, task := range tasks {
		task()
	}
	l.blocked.poll(now)
	l.owner.Turn(now)
}

// finish ends a callback: it reports closed connections, and arranges the next turn.
func (l *Loop) finish(now time.Time) {
	for i := 0; i < len(l.closed); i++ { //nolint:intrange // reporting one may close another
		l.closed[i].protocol.Closed()
	}
	l.closed, l.inside = nil, false
	switch next := l.blocked.sooner(l.owner.Deadline()); {
	case !next.After(now):
		l.Ring()
	case next.Before(l.alarmAt) || !l.alarmAt.After(now):
		l.alarmAt = next
		l.alarm.Reset(time.Until(next))
	}
}

// events is the loop as gnet sees it. The one connection without a context is the bell.
type events struct {
	gnet.BuiltinEventEngine
	loop *Loop
}

func (e *events) OnOpen(socket gnet.Conn) ([]byte, gnet.Action) {
	if conn, ok := socket.Context().(*Conn); ok {
		l, now := e.loop, time.Now()
		l.inside, conn.socket = true, socket
		if conn.layers != nil {
			conn.layers.Attach((*bare)(conn), &l.scratch)
		}
		if conn.protocol = l.owner.Open(conn, now); conn.layers != nil {
			conn.receive(nil, now)
		}
		l.finish(now)
	}
	return nil, gnet.None
}

func (e *events) OnTraffic(socket gnet.Conn) gnet.Action {
	l, now := e.loop, time.Now()
	data, _ := socket.Next(-1) // asking for everything cannot fail
	l.inside = true
	if conn, ok := socket.Context().(*Conn); ok {
		conn.receive(data, now)
	} else {
		l.turn(now)
	}
	l.finish(now)
	return gnet.None
}

func (e *events) OnClose(socket gnet.Conn, _ error) gnet.Action {
	if conn, ok := socket.Context().(*Conn); ok {
		l := e.loop
		conn.socket, l.closed = nil, append(l.closed, conn)
		if !l.inside { // otherwise a write has failed, in the middle of the owner's work
			l.inside = true
			l.finish(time.Now())
		}
	}
	return gnet.None
}
