//go:build unix

package server

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/loop"
	"github.com/spillway/spillway/internal/session"
)

const (
	// A turn costs about as much as one write, so this many make that small and still leave input fresh.
	writesPerTurn = 48
	tickInterval  = time.Second
	// The sessions' timers are looked at eight times in a heartbeat, and at least this often.
	maxSweepInterval = 125 * time.Millisecond
	// A loop that takes longer than this to answer is stuck.
	askLimit = 5 * time.Second
)

// shard is one event loop, its engine and its connections.
type shard struct {
	server      *Server
	loop        *loop.Loop
	inbox       inbox
	sockets     atomic.Int64 // open, or on their way to the loop
	backlogged  atomic.Bool  // its last turn left clients in line
	drained     chan struct{}
	markDrained func()

	// The rest belongs to the loop.
	first       bool // it speaks for all in what they have in common
	shares      int  // the number of shards, among which the limits on totals are divided
	engine      *fanout.Engine
	sessions    session.Config
	connections []*connection
	synced      bool
	source      source        // nil until it is open, which is before any client comes
	soon        []*connection // to continue
	soonAt      time.Time
	drain       *drain // nil until a shutdown
	nextTick    time.Time
	nextSweep   time.Time
	turns       uint64
	busy        time.Duration
}

func startShard(server *Server, index, count int) (_ *shard, err error) {
	s := &shard{server: server, first: index == 0, shares: count, engine: fanout.New(fanout.Config{}, time.Now()), drained: make(chan struct{})}
	s.markDrained = sync.OnceFunc(func() { close(s.drained) })
	s.inbox.init()
	s.configure(server.settings.Load())
	if s.loop, err = loop.New(s, server.log); err != nil {
		return nil, err
	}
	return s, s.loop.Start()
}

// Turn takes in all that the bus has brought, and writes to the clients that have waited longest.
func (s *shard) Turn(now time.Time) {
	swept := !now.Before(s.nextSweep)
	if swept {
		s.sweep(now)
	}
	s.continueSessions(now)
	s.takeInput(now)
	s.engine.Flush(now, writesPerTurn)
	s.backlogged.Store(s.engine.Waiting() > writesPerTurn)
	if !s.synced && s.engine.Synced() {
		s.synced = true
		s.server.shardSynced()
	}
	if s.drain != nil && swept {
		s.moveClients(now)
	}
	s.turns++
	s.busy += time.Since(now)
}

func (s *shard) takeInput(now time.Time) {
	run := make([]input.Input, 0, fanout.RunLength)
	for rest := s.inbox.take(); len(rest) > 0; {
		run, rest = rest.cut(run)
		s.engine.ApplyRun(run, nil, now, s.refused)
	}
}

func (s *shard) refused(_ input.Input, err error) {
	if s.first {
		s.server.noisy.Warn("a message from the bus was not taken", "error", err)
	}
}

func (s *shard) continueSessions(now time.Time) {
	if len(s.soon) == 0 || now.Before(s.soonAt) {
		return
	}
	soon := s.soon
	s.soon = nil
	for _, c := range soon {
		c.soon = false
		c.Continue(now)
	}
	if len(s.soon) > 0 { // they are waiting for something
		s.soonAt = now.Add(time.Millisecond)
	}
}

func (s *shard) sweep(now time.Time) {
	s.nextSweep = now.Add(min(s.sessions.Heartbeat/8, maxSweepInterval))
	for _, c := range s.connections {
		c.Tick(now)
		c.tickLedger(now)
		c.makeWay(now)
	}
	if now.Before(s.nextTick) {
		return
	}
	s.nextTick = now.Add(tickInterval)
	s.inbox.shrink()
	if s.engine.Tick(now) && s.source != nil {
		s.source.refresh()
	}
}

func (s *shard) Deadline() time.Time {
	deadline := s.nextSweep
	if at, due := s.engine.Deadline(); due && at.Before(deadline) {
		deadline = at
	}
	if len(s.soon) > 0 && s.soonAt.Before(deadline) {
		deadline = s.soonAt
	}
	return deadline
}

// tellShards runs a function on each loop, and waits for that.
func (s *Server) tellShards(task func(*shard)) {
	_, err := askShards(s, func(shard *shard) struct{} {
		task(shard)
		return struct{}{}
	})
	if err != nil {
		s.log.Error("an event loop is stuck", "error", err)
	}
}

// askShards runs a function on each loop. One that does not answer in time still runs it later.
func askShards[T any](s *Server, question func(*shard) T) ([]T, error) {
	replies := make([]chan T, len(s.shards))
	for index, shard := range s.shards {
		replies[index] = make(chan T, 1)
		shard.loop.Post(func() { replies[index] <- question(shard) })
	}
	answers, limit := make([]T, len(s.shards)), time.After(askLimit)
	for index, reply := range replies {
		select {
		case answers[index] = <-reply:
		case <-limit:
			return nil, fmt.Errorf("event loop %d has not answered within %v", index, askLimit)
		}
	}
	return answers, nil
}
