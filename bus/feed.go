package bus

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/receiver"
)

// Sink takes the input of a [Feed], on one goroutine. Either method may block, which holds back reading.
type Sink interface {
	Receive(input.Input)
	// Flush ends each batch. It also comes several times a second when there is no input.
	Flush()
}

// A PatientSink has its feed wait on a thread of its own, and wake less often when it is busy.
type PatientSink interface {
	Sink
	// Patience returns how long the next input may wait to be read.
	Patience() time.Duration
}

// A Feed is the raw, ordered input of every publisher on some groups, from which Spillway's
// own servers build their caches; other programs use [Subscribe].
// Its patterns choose the groups to join and the topics to have refreshed; they do not filter, and ask nothing of other sites.
type Feed struct {
	endpoint
	stop         func() error
	done         chan struct{}
	refreshAsked atomic.Bool
	interest     interest
	hasGateways  atomic.Bool

	mu        sync.Mutex
	stats     receiver.Stats
	farewells []medium.Packet
}

// OpenFeed starts to listen. All that is published after it returns reaches the sink, or a gap does.
func OpenFeed(c Config, patterns []string, sink Sink) (*Feed, error) {
	return openFeed(c, patterns, sink, false)
}

func openFeed(c Config, patterns []string, sink Sink, gateway bool) (*Feed, error) {
	if sink == nil {
		return nil, errors.New("a feed needs a sink")
	}
	if patient, ok := sink.(PatientSink); ok {
		c.patience = patient.Patience
	}
	c.NoSpin = true // a server has better uses for the processor
	f, err := newFeed(c, patterns)
	if err == nil {
		f.run(patterns, sink, gateway)
	}
	return f, err
}

func newFeed(c Config, patterns []string) (*Feed, error) {
	if err := checkPatterns(patterns); err != nil {
		return nil, err
	}
	e, err := open(c, patterns)
	if err != nil {
		return nil, err
	}
	f := &Feed{endpoint: e, stop: sync.OnceValue(e.conn.Close), done: make(chan struct{})}
	f.interest.patterns, f.interest.order = map[string]*wish{}, receiver.FirstOrder
	return f, nil
}

func (f *Feed) run(patterns []string, sink Sink, gateway bool) {
	core := receiver.New(f.settings, patterns, receiver.Ports{Out: f.conn, Yield: sink.Receive, Report: f.report, Random: newRandom(), Gateway: gateway}, 0)
	go func() {
		defer close(f.done)
		if err := f.readLoop(core, sink); !errors.Is(err, net.ErrClosed) {
			f.logger.Error("the bus can no longer be read", "error", err)
		}
	}()
}

func (f *Feed) readLoop(core *receiver.Receiver, sink Sink) error {
	for {
		packets, err := f.conn.Receive(f.start.Add(core.Deadline()))
		if err != nil {
			return err
		}
		now := f.now()
		for _, packet := range packets {
			if len(packet.Data) > 0 || packet.From != f.conn.Address() { // that only woke the feed
				core.Receive(packet, now)
			}
		}
		f.interest.pass(core, now)
		if f.refreshAsked.Load() && f.refreshAsked.Swap(false) {
			core.Refresh()
		}
		core.Tick(f.now())
		f.mu.Lock()
		f.stats, f.farewells = core.Stats(), core.Farewells()
		f.mu.Unlock()
		f.hasGateways.Store(f.stats.Gateways > 0)
		sink.Flush()
	}
}

// Refresh asks every live source for a refresh. It does not wait, and may be called from anywhere.
func (f *Feed) Refresh() { f.refreshAsked.Store(true) }

// leave tells the gateways that nothing is wanted any more. If that is lost they find out a few seconds later.
func (f *Feed) leave() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, farewell := range f.farewells {
		f.conn.Post(farewell.From, farewell.Data)
	}
}

// Close leaves the bus and waits for the sink's last call to return, so the sink must not call it.
func (f *Feed) Close() error {
	err := f.stop()
	<-f.done
	return err
}
