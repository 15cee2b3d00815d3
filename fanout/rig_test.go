package fanout_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/sim"
	"github.com/spillway/spillway/internal/session"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

// rig is a whole system in virtual time: the bus, an engine, its sessions and their clients.
type rig struct {
	t        testing.TB
	network  *sim.Network
	config   fanout.Config
	sessions session.Config
	engine   *fanout.Engine
	receiver *sim.Receiver
	inbox    []input.Input
	desks    []*desk
	nextTick time.Time
	errors   []error
	visits   int  // in one step
	tolerant bool // the engine may refuse input
}

func newRig(t testing.TB, seed uint64, config fanout.Config) *rig {
	r := &rig{t: t, network: sim.New(seed), config: config, visits: 100}
	r.sessions = session.Config{
		Heartbeat: time.Second, Handshake: time.Hour, Silence: 1000 * time.Hour, RequestRate: 1 << 30, MaxFrame: 1 << 24,
		Refused: func(*session.Session, *session.Refusal) {},
	}
	r.start()
	return r
}

// readyRig has had its first refresh, and has one publisher.
func readyRig(t testing.TB, config fanout.Config) (*rig, *sim.Publisher) {
	r := newRig(t, 1, config)
	p := r.network.Publisher()
	r.run(time.Second)
	require.True(t, r.engine.Synced())
	return r, p
}

func (r *rig) start() {
	r.engine, r.inbox = fanout.New(r.config), nil
	r.receiver = r.network.Receiver([]string{">"}, func(in input.Input) {
		in.Payload = slices.Clone(in.Payload)
		r.inbox = append(r.inbox, in)
	})
}

func (r *rig) restart() {
	r.receiver.Kill()
	r.start()
	for _, d := range r.desks {
		d.reconnect()
	}
}

func (r *rig) publish(p *sim.Publisher, topic string, kind message.Kind, fields ...message.Field) {
	require.NoError(r.t, p.Publish(&message.Message{Topic: topic, Kind: kind, Fields: fields}))
}

func number(name string, n int) message.Field {
	return message.Field{Name: name, Value: message.Int(int64(n))}
}

// step lets time pass on the bus, then gives the server one turn and each client one read.
func (r *rig) step(duration time.Duration) {
	r.network.Run(duration)
	now := r.network.Now()
	if !now.Before(r.nextTick) {
		r.nextTick = now.Add(time.Second)
		for _, d := range r.desks {
			d.session.Tick(now)
		}
		if r.engine.Tick(now) {
			r.receiver.Refresh()
		}
	}
	for _, in := range r.inbox {
		if err := r.engine.Apply(in, now); err != nil {
			require.True(r.t, r.tolerant, err)
			r.errors = append(r.errors, err)
		}
	}
	r.inbox = nil
	r.engine.Flush(now, r.visits)
	for _, d := range r.desks {
		d.read()
	}
	a := r.engine.Stats().Account
	if a.Matched != a.Delivered+a.Merged+a.Withheld+a.Lost+a.Pending || a.Pending > a.Matched {
		r.t.Fatalf("the account does not balance: %+v", a)
	}
}

func (r *rig) run(duration time.Duration) {
	for stride := max(20*time.Millisecond, duration/200); duration > 0; duration -= stride {
		r.step(min(duration, stride))
	}
}

// catchUp lets every client read at full speed until nothing is owed.
func (r *rig) catchUp() {
	for _, d := range r.desks {
		d.speed, d.window, d.capacity = unlimited, stream.MaxWindow, unlimited
	}
	for range 1000 {
		r.run(100 * time.Millisecond)
		if stats := r.engine.Stats(); stats.Account.Pending == 0 && stats.Behind == 0 {
			return
		}
	}
	r.t.Fatalf("clients never caught up: %+v", r.engine.Stats())
}

const unlimited = math.MaxInt

// desk is a client and the socket before it.
type desk struct {
	rig      *rig
	speed    int    // bytes that it reads in a step
	window   uint64 // credit that it gives beyond what it has read
	capacity int    // of the socket

	session  *session.Session
	socket   []byte
	partial  []byte
	consumed uint64
	limit    uint64
	mirror   stream.Mirror
	lastID   uint32
	views    []*view

	frames, overflowed uint64 // messages, and those reported dropped, as seen on the wire
}

func (r *rig) desk() *desk {
	d := &desk{rig: r, speed: unlimited, window: stream.MaxWindow, capacity: unlimited}
	r.desks = append(r.desks, d)
	d.connect()
	return d
}

// stall stops the client reading, with no credit left.
func (d *desk) stall() {
	d.speed, d.window, d.limit = 0, 0, d.consumed
	d.send(stream.AppendNumber(nil, stream.TypeCredit, d.limit))
}

func (d *desk) Write(data []byte) { d.socket = append(d.socket, data...) }
func (d *desk) Blocked() bool     { return len(d.socket) > d.capacity }
func (d *desk) CloseWrite()       {}
func (d *desk) Close()            {}
func (d *desk) Remote() string    { return "desk" }

func (d *desk) send(frame []byte) { d.session.Receive(frame, d.rig.network.Now()) }

func (d *desk) connect() {
	d.socket, d.partial, d.consumed, d.limit, d.lastID = nil, nil, 0, d.window, 0
	d.session = session.New(d.rig.engine, &d.rig.sessions, d, d.rig.network.Now())
	d.send(stream.Hello{Version: stream.Version, Credit: d.limit}.Append(nil))
	for _, v := range d.views {
		d.request(v)
	}
}

func (d *desk) reconnect() {
	d.session.Closed()
	d.mirror.Disconnect()
	d.connect()
}

func (d *desk) close() {
	d.session.Closed()
	d.rig.desks = slices.DeleteFunc(d.rig.desks, func(other *desk) bool { return other == d })
}

func (d *desk) subscribe(patterns ...string) *view {
	return d.subscribeWith(stream.Subscribe{Patterns: patterns})
}

func (d *desk) subscribeWith(request stream.Subscribe) *view {
	v := newView(d.rig, request)
	d.views = append(d.views, v)
	d.request(v)
	return v
}

func (d *desk) request(v *view) {
	d.lastID++
	v.request.ID = d.lastID
	d.mirror.Follow(d.lastID, &v.follower)
	d.send(v.request.Append(nil))
}

func (d *desk) unsubscribe(v *view) {
	d.views = slices.DeleteFunc(d.views, func(other *view) bool { return other == v })
	d.mirror.Forget(v.request.ID)
	d.send(stream.AppendNumber(nil, stream.TypeUnsubscribe, uint64(v.request.ID)))
}

func (d *desk) read() {
	count := min(d.speed, len(d.socket))
	d.partial, d.socket = append(d.partial, d.socket[:count]...), d.socket[count:]
	if len(d.socket) == 0 {
		d.socket = nil
	}
	var frame stream.Frame
	for {
		size, err := frame.Read(d.partial, d.rig.sessions.MaxFrame)
		if err == nil && size > 0 {
			err = d.handle(&frame, size)
		}
		if err != nil {
			d.rig.t.Fatal(err)
		}
		if size == 0 {
			break
		}
		d.partial = d.partial[size:]
	}
	d.partial = slices.Clone(d.partial)
	if limit := d.consumed + d.window; limit != d.limit {
		d.limit = limit
		d.send(stream.AppendNumber(nil, stream.TypeCredit, limit))
	}
	if !d.Blocked() {
		d.session.Writable()
	}
}

func (d *desk) handle(frame *stream.Frame, size int) error {
	r := wire.NewReader(frame.Payload)
	switch t := frame.Type; {
	case t == stream.TypeGoodbye:
		return fmt.Errorf("goodbye: %w", stream.ReadGoodbye(frame.Payload))
	case t == stream.TypeEnded:
		id, reason, err := stream.ReadEnded(frame.Payload)
		d.views[slices.IndexFunc(d.views, func(v *view) bool { return v.request.ID == id })].ended = reason
		return err
	case !t.UsesCredit():
		return nil
	case t.IsMessage():
		d.frames++
	case t == stream.TypeGap:
		r.Uvarint("subscription")
		fallthrough
	case t == stream.TypeLost:
		if count := r.Uvarint("count"); message.Cause(r.Byte("cause")) == message.Overflow {
			d.overflowed += count
		}
	}
	d.consumed += uint64(size)
	return d.mirror.Apply(frame)
}
