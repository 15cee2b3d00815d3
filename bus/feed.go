package bus

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/internal/bus/input"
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
// Its patterns choose the groups to join and the topics to have refreshed; they do not filter.
type Feed struct {
	endpoint
	stop         func() error
	done         chan struct{}
	refreshAsked atomic.Bool

	mu    sync.Mutex
	stats receiver.Stats
}

// OpenFeed starts to listen. All that is published after it returns reaches the sink, or a gap does.
func OpenFeed(c Config, patterns []string, sink Sink) (*Feed, error) {
	if sink == nil {
		return nil, errors.New("a feed needs a sink")
	}
	if patient, ok := sink.(PatientSink); ok {
		c.patience = patient.Patience
	}
	c.NoSpin = true // a server has better uses for the processor
	f, err := newFeed(c, patterns)
	if err == nil {
		f.run(patterns, sink)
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
	return &Feed{endpoint: e, stop: sync.OnceValue(e.conn.Close), done: make(chan struct{})}, nil
}

func (f *Feed) run(patterns []string, sink Sink) {
	core := receiver.New(f.settings, patterns, receiver.Ports{Out: f.conn, Yield: sink.Receive, Report: f.report, Random: newRandom()}, 0)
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
			core.Receive(packet, now)
		}
		if f.refreshAsked.Load() && f.refreshAsked.Swap(false) {
			core.Refresh()
		}
		core.Tick(f.now())
		f.mu.Lock()
		f.stats = core.Stats()
		f.mu.Unlock()
		sink.Flush()
	}
}

// Refresh asks every live source for a refresh. It does not wait, and may be called from anywhere.
func (f *Feed) Refresh() { f.refreshAsked.Store(true) }

// Close leaves the bus and waits for the sink's last call to return, so the sink must not call it.
func (f *Feed) Close() error {
	err := f.stop()
	<-f.done
	return err
}
