package fanout_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/bus/sim"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

var seeds = flag.Uint64("seeds", 12, "histories for each property test")

// history drives a model at random.
type history struct {
	model
	active   []*author
	auditors map[*view]*auditor
	witness  *desk // always keeps up, and is left alone
	all      *auditor
}

func eachHistory(t *testing.T, test func(*history)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 1))
			config := fanout.Config{QueuedPerClient: 500 << random.IntN(8), QueuedTotal: 2000 << random.IntN(8)}
			h := &history{model: model{rig: newRig(t, seed, config), random: random}, auditors: map[*view]*auditor{}}
			h.active = []*author{h.newAuthor(0), h.newAuthor(1), h.newAuthor(2)}
			h.witness = h.desk()
			h.all = h.audit(h.witness, h.witness.subscribe(">"))
			h.auditors[h.all.view] = h.all
			for range 4 {
				h.subscribeAtRandom(h.desk())
			}
			h.run(time.Second)
			test(h)
			h.checkEmptied()
		})
	}
}

func pick[T any](h *history, from ...T) T { return from[h.random.IntN(len(from))] }

func (h *history) subscribeAtRandom(d *desk) {
	request := fanout.Request{EveryTick: pick(h, false, false, true)}
	request.Shape = h.randomShape(request.EveryTick)
	for range pick(h, 1, 1, 3) {
		request.Patterns = append(request.Patterns, pick(h, patterns...))
	}
	v := d.subscribeWith(request)
	h.auditors[v] = h.audit(d, v)
}

func (h *history) randomShape(everyTick bool) (shape fanout.Shape) {
	if !everyTick {
		shape.Interval = pick(h, 0, 0, time.Millisecond, 300*time.Millisecond)
	}
	shape.Fields = pick(h, nil, nil, []string{"n"}, []string{"f1", "f2", "f77", "n"})
	return shape
}

func (h *history) entitleAtRandom(d *desk) {
	d.entitle(pick(h, []string{">"}, []string{"both.>", "own0.>"}, nil), pick(h, nil, []string{"*.*.a"}, []string{"both.state.b", "own1.>"}))
	for _, v := range d.views {
		h.auditors[v].regranted = true
	}
}

// trade publishes, and lets the clients other than the witness misbehave.
func (h *history) trade(steps int, trouble func()) {
	for range steps {
		for range pick(h, 0, 1, 1, 3, 20) {
			h.write(pick(h, h.active...))
		}
		switch d := pick(h, h.desks[1:]...); h.random.IntN(30) {
		case 0, 1:
			h.subscribeAtRandom(d)
		case 2, 3:
			if len(d.views) > 0 {
				v := pick(h, d.views...)
				d.unsubscribe(v)
				delete(h.auditors, v)
			}
		case 4:
			d.stall()
		case 5, 6, 7:
			d.speed, d.window, d.capacity = pick(h, 0, 7, 300, unlimited), pick[uint64](h, 1, 200, stream.MaxWindow), pick(h, 0, 1000, unlimited)
		case 8:
			trouble()
		case 9:
			if len(d.views) > 0 {
				v := pick(h, d.views...)
				d.modify(v, h.randomShape(v.request.EveryTick))
			}
		case 10:
			if d == h.desks[1] {
				h.entitleAtRandom(d)
			}
		case 11, 12, 13, 14:
			d.probe()
		}
		h.visits = pick(h, 1, 2, 3, 100)
		h.step(pick(h, 100*time.Microsecond, time.Millisecond, 30*time.Millisecond))
		require.LessOrEqual(h.t, h.engine.Stats().QueuedBytes, h.config.QueuedTotal, "promise 5: queues are bounded")
	}
}

func (h *history) checkAll(quiet time.Duration) {
	h.visits = 100
	h.run(quiet)
	h.catchUp()
	h.run(2 * time.Second)
	for _, a := range h.auditors {
		require.True(h.t, a.marked, "no end of the snapshot")
		a.checkState()
		a.checkEvents()
	}
}

func (h *history) checkEmptied() {
	for _, d := range slices.Clone(h.desks) {
		d.close()
	}
	h.step(time.Millisecond)
	stats := h.engine.Stats()
	require.Zero(h.t, stats.Account.Pending)
	require.Zero(h.t, stats.QueuedBytes)
	require.Zero(h.t, stats.Subscriptions)
}

func (h *history) toggleSource() {
	a := pick(h, h.active...)
	mark, down := a.MarkLive, pick(h, true, false)
	if down {
		mark = a.MarkStale
	}
	for _, w := range a.latest {
		w.down = down && w.value != nil
	}
	require.NoError(h.t, mark(">"))
}

// Promises 1, 2, 3, 5 and 6, on a bus that repairs all that it loses.
func TestClientsThatStallHarmNobodyAndEndRight(t *testing.T) {
	eachHistory(t, func(h *history) {
		h.network.Faults = sim.Faults{Loss: pick(h, 0, 0.1), Duplication: 0.05, Delay: 50 * time.Microsecond, Jitter: pick(h, 0, time.Millisecond)}
		for range 3 {
			h.trade(200, func() {})
			h.checkAll(time.Second)
		}
		for _, w := range h.writes {
			if w.kind == message.Event || w.kind != message.Delete && !h.contested(w.topic) {
				require.True(h.t, h.all.got[w.number], "a client that keeps up missed write %d to %s", w.number, w.topic)
			}
		}
		require.False(h.t, h.all.warned)

		var frames, overflowed uint64
		for _, d := range h.desks {
			frames, overflowed = frames+d.frames, overflowed+d.overflowed
		}
		account := h.engine.Stats().Account
		require.Equal(h.t, frames, account.Delivered, "promise 6: the account says what the clients got")
		require.Equal(h.t, overflowed, account.Lost)
		require.NotZero(h.t, account.Merged)
	})
}

// Promises 1 to 4, while everything fails.
func TestLossAndRestartsAreShownAndHeal(t *testing.T) {
	eachHistory(t, func(h *history) {
		h.network.Settings.Window = 100_000
		for range 4 {
			h.trade(200, h.breakSomething)
			h.network.Faults.Loss = 0
			h.checkAll(70 * time.Second) // a silent publisher is given a minute to come back
		}
	})
}

// A break in a connection costs no event and no gap notice while the server has what was missed.
func TestResumingLosesNothing(t *testing.T) {
	eachHistory(t, func(h *history) {
		for range 3 {
			h.trade(200, func() {
				for _, d := range h.desks[1:] {
					d.session.Closed()
					d.socket = d.socket[:h.random.IntN(len(d.socket)+1)]
				}
				for range h.random.IntN(50) {
					h.write(pick(h, h.active...))
				}
				h.step(time.Millisecond)
				for _, d := range h.desks[1:] {
					d.reconnect()
				}
			})
			h.checkAll(time.Second)
		}
		for _, a := range h.auditors {
			require.False(h.t, a.warned && a.desk != h.desks[1], "a gap notice for %v", a.request)
		}
	})
}

func (h *history) breakSomething() {
	switch h.random.IntN(9) {
	case 0:
		h.network.Faults.Loss, h.network.Faults.Jitter = pick(h, 0, 0.1, 0.6), pick(h, 0, 5*time.Millisecond)
	case 1, 2:
		h.toggleSource()
	case 3, 4:
		h.replaceAuthor()
	case 5:
		h.restart()
	case 6:
		pick(h, h.desks[1:]...).reconnect()
	case 7:
		h.partition()
	case 8:
		h.run(time.Second)
	}
}

func (h *history) replaceAuthor() {
	old := pick(h, h.active...)
	// Nothing can be said of a publisher that was never heard at all.
	loss := h.network.Faults.Loss
	h.network.Faults.Loss = 0
	h.run(200 * time.Millisecond)
	h.network.Faults.Loss = loss
	h.write(old)
	old.alive = false
	pick(h, old.Kill, old.Close)()
	h.active[old.index] = h.newAuthor(old.index)
}

// partition cuts the server off for longer than its publishers keep repairs, and requires that to be shown.
func (h *history) partition() {
	loss := h.network.Faults.Loss
	h.network.Faults.Loss, h.visits = 1, 100
	for range pick(h, 1, 2000) {
		h.write(pick(h, h.active...))
	}
	h.run(h.network.Settings.SilentAfter + time.Second)
	for topic := range h.all.values {
		require.NotEqual(h.t, message.Live, h.all.stale[topic], "promise 4: %s looks live without a bus", topic)
	}
	h.network.Faults.Loss = loss
}
