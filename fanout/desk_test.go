package fanout_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/auth"
	"github.com/spillway/spillway/internal/session"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

const unlimited = math.MaxInt

// desk is a client and the socket before it.
type desk struct {
	rig      *rig
	speed    int    // bytes that it reads in a step
	window   uint64 // credit that it gives beyond what it has read
	capacity int    // of the socket
	rights   auth.Rights
	meter    bool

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

func (d *desk) LogIn(auth.Credentials)                 { d.session.Admit(d.grant(), d.rig.network.Now()) }
func (d *desk) Refused(*session.Refusal)               {}
func (d *desk) Leaving()                               {}
func (d *desk) Soon()                                  {}
func (d *desk) EndAuthor(uint64)                       {}
func (d *desk) Publish(uint64, *message.Message) error { return errors.ErrUnsupported }

func (d *desk) grant() session.Grant {
	return session.Grant{Inbox: "_inbox.desk", Rights: new(d.rights)}
}

func (d *desk) entitle(allow, deny []string) {
	d.rights.Subscribe = fanout.NewRules(allow, deny)
	d.session.Regrant(d.grant())
}

// probe sends one whose token is the time.
func (d *desk) probe() {
	d.send(stream.AppendNumber(nil, stream.TypeProbe, uint64(d.rig.network.Now().UnixMicro())))
}

func (d *desk) modify(v *view, shape fanout.Shape) {
	if !slices.Equal(v.request.Fields, shape.Fields) {
		v.reselected, v.selections = true, append(v.selections, shape.Fields)
		v.follower.Selective.Store(true)
	}
	v.request.Shape = shape
	d.send(stream.AppendModify(nil, v.id, shape))
}

func (d *desk) send(frame []byte) { d.session.Receive(frame, d.rig.network.Now()) }

func (d *desk) connect() {
	d.socket, d.partial, d.consumed, d.limit, d.lastID = nil, nil, 0, d.window, 0
	d.session = session.New(d.rig.engine, &d.rig.sessions, d, d, d.rig.network.Now())
	d.send(stream.Hello{Version: stream.Version, Credit: d.limit}.Append(nil))
	if d.meter {
		d.session.Client.Meter(func(_, _ string) {}, nil)
	}
	for _, v := range d.views {
		d.request(v)
	}
}

func (d *desk) reconnect() {
	d.session.Closed()
	d.mirror.Disconnect()
	for _, v := range d.views {
		v.disconnected()
	}
	d.connect()
}

func (d *desk) close() {
	d.session.Closed()
	d.rig.desks = slices.DeleteFunc(d.rig.desks, func(other *desk) bool { return other == d })
}

func (d *desk) subscribe(patterns ...string) *view {
	return d.subscribeWith(fanout.Request{Patterns: patterns})
}

func (d *desk) subscribeWith(request fanout.Request) *view {
	v := newView(d.rig, request)
	d.views = append(d.views, v)
	d.request(v)
	return v
}

func (d *desk) request(v *view) {
	d.lastID++
	v.id = d.lastID
	if place := &v.follower.Place; place.Epoch != 0 {
		if v.reselected || !v.follower.Marked {
			place.State = 0
		}
		heard := time.UnixMicro(max(int64(v.follower.Heard)-500_000, v.born.UnixMicro()))
		v.request.Resume = &fanout.Resume{Checkpoint: *place, LookBack: d.rig.network.Now().Sub(heard), Moved: v.moved}
	}
	v.reselected = false
	d.mirror.Follow(v.id, &v.follower)
	d.send(stream.AppendSubscribe(nil, v.id, &v.request))
}

func (d *desk) unsubscribe(v *view) {
	d.views = slices.DeleteFunc(d.views, func(other *view) bool { return other == v })
	d.mirror.Forget(v.id)
	d.send(stream.AppendNumber(nil, stream.TypeUnsubscribe, uint64(v.id)))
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
		id, reason, err := stream.ReadRefusal(frame.Payload)
		d.views[slices.IndexFunc(d.views, func(v *view) bool { return uint64(v.id) == id })].ended = reason
		return err
	case !t.UsesCredit():
		return nil
	case t.IsMessage() || t == stream.TypeSame:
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
