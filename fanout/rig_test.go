package fanout_test

import (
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
	r.config.Epoch += 2
	r.engine, r.inbox = fanout.New(r.config, r.network.Now()), nil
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
	for _, d := range r.desks {
		d.session.Tick(now)
	}
	if !now.Before(r.nextTick) {
		r.nextTick = now.Add(time.Second)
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

// inject gives the engine a message from a source that is not on the network.
func (r *rig) inject(kind message.Kind, topic string, origin, seq int) {
	e := message.Envelope{Kind: kind, Topic: []byte(topic), Origin: message.Origin(origin), Seq: uint64(seq), Time: int64(seq)}
	require.NoError(r.t, r.engine.Apply(input.Input{Source: 999, Kind: input.Message, Payload: e.Append(nil)}, r.network.Now()))
}
