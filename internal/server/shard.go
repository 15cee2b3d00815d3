//go:build unix

package server

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/fanout"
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
	drained     chan struct{}
	markDrained func()

	// The rest belongs to the loop.
	first       bool // it speaks for all in what they have in common
	shares      int  // the number of shards, among which the limits on totals are divided
	engine      *fanout.Engine
	sessions    session.Config
	connections []*connection
	synced      bool
	draining    bool
	nextTick    time.Time
	nextSweep   time.Time
	turns       uint64
	busy        time.Duration
}

func startShard(server *Server, index, count int) (_ *shard, err error) {
	s := &shard{server: server, first: index == 0, shares: count, engine: fanout.New(fanout.Config{}), drained: make(chan struct{})}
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
	for in := range s.inbox.take().all() {
		if err := s.engine.Apply(in, now); err != nil && s.first {
			s.server.noisy.warn("a message from the bus was not taken", "error", err)
		}
	}
	s.engine.Flush(now, writesPerTurn)
	if !s.synced && s.engine.Synced() {
		s.synced = true
		s.server.shardSynced()
	}
	if s.draining && swept {
		s.drain(now)
	}
	s.turns++
	s.busy += time.Since(now)
}

func (s *shard) sweep(now time.Time) {
	s.nextSweep = now.Add(min(s.sessions.Heartbeat/8, maxSweepInterval))
	for _, c := range s.connections {
		c.Tick(now)
	}
	if now.Before(s.nextTick) {
		return
	}
	s.nextTick = now.Add(tickInterval)
	s.inbox.shrink()
	if s.engine.Tick(now) {
		s.server.refresh()
	}
}

func (s *shard) Deadline() time.Time {
	if at, due := s.engine.Deadline(); due && at.Before(s.nextSweep) {
		return at
	}
	return s.nextSweep
}

// startDraining follows the last input.
func (s *shard) startDraining() struct{} {
	s.draining, s.nextSweep = true, time.Time{}
	return struct{}{}
}

func (s *shard) drain(now time.Time) {
	for _, c := range s.connections {
		if c.Settled() {
			c.Dismiss(now)
		}
	}
	if len(s.connections) == 0 {
		s.markDrained()
	}
}

// dismissAll says goodbye to those that are left, and returns how many were still owed something.
func (s *shard) dismissAll() (unsettled int) {
	now := time.Now()
	for _, c := range s.connections {
		if !c.Settled() {
			unsettled++
		}
		c.Dismiss(now)
	}
	return unsettled
}

// askShards runs a function on each loop.
func askShards[T any](s *Server, question func(*shard) T) ([]T, error) {
	ctx, cancel := context.WithTimeout(context.Background(), askLimit)
	defer cancel()
	answers := make([]T, 0, len(s.shards))
	for index, shard := range s.shards {
		answer, err := loop.Ask(ctx, shard.loop, func() T { return question(shard) })
		if err != nil {
			return nil, fmt.Errorf("event loop %d has not answered within %v", index, askLimit)
		}
		answers = append(answers, answer)
	}
	return answers, nil
}
