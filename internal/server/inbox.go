//go:build unix

package server

import (
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/grow"
)

const (
	// A full inbox stops the reading of the bus, which then repairs or reports what the kernel drops.
	inboxSize = 8 << 20
	// At the bus's default rate this fills a quarter of even the kernel's default buffer.
	gatherTime = 500 * time.Microsecond
	// A batch is passed on early at this size.
	batchSize = 256 << 10
)

// batch is inputs laid end to end: source, kind, length and payload.
type batch []byte

const inputHeader = 8 + 1 + 4

func (b batch) append(in input.Input) batch {
	b = append(binary.LittleEndian.AppendUint64(b, uint64(in.Source)), byte(in.Kind))
	return append(binary.LittleEndian.AppendUint32(b, uint32(len(in.Payload))), in.Payload...)
}

// cut fills run with the first inputs, and returns those and the rest.
func (b batch) cut(run []input.Input) ([]input.Input, batch) {
	for run = run[:0]; len(b) > 0 && len(run) < cap(run); {
		end := inputHeader + int(binary.LittleEndian.Uint32(b[9:]))
		run = append(run, input.Input{Source: input.Source(binary.LittleEndian.Uint64(b)), Kind: input.Kind(b[8]), Payload: b[inputHeader:end:end]})
		b = b[end:]
	}
	return run, b
}

// splitter is the sink of the bus. It gives every shard all the input.
type splitter struct {
	shards []*shard
	batch  batch
}

func (s *splitter) Receive(in input.Input) {
	if s.batch = s.batch.append(in); len(s.batch) >= batchSize {
		s.Flush()
	}
}

func (s *splitter) Flush() {
	if len(s.batch) == 0 {
		return
	}
	for _, shard := range s.shards {
		shard.inbox.put(s.batch)
		shard.loop.Ring()
	}
	if s.batch = s.batch[:0]; cap(s.batch) > 4*batchSize {
		s.batch = nil
	}
}

// Patience lets input gather while every loop has clients in line. They would
// wait that long anyway, and each wake-up takes the time of several writes.
func (s *splitter) Patience() time.Duration {
	if slices.ContainsFunc(s.shards, func(shard *shard) bool { return !shard.backlogged.Load() }) {
		return 0
	}
	return gatherTime
}

// inbox passes input from the bus's goroutine to a loop, in two buffers that change places.
type inbox struct {
	mutex   sync.Mutex
	hasRoom sync.Cond
	filling batch
	waits   uint64 // times that it was full

	taken batch
	peak  int // since the last shrink
}

func (in *inbox) init() { in.hasRoom.L = &in.mutex }

func (in *inbox) put(b batch) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	for len(in.filling) >= inboxSize {
		in.waits++
		in.hasRoom.Wait()
	}
	in.filling = append(grow.Room(in.filling, len(b)), b...)
}

// take returns all that is waiting, which is valid until the next call.
func (in *inbox) take() batch {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	in.taken, in.filling = in.filling, in.taken[:0]
	in.peak = max(in.peak, len(in.taken))
	in.hasRoom.Signal()
	return in.taken
}

// shrink gives back what a burst took.
func (in *inbox) shrink() {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	if oversize := max(16*in.peak, batchSize); max(cap(in.taken), cap(in.filling)) > oversize {
		in.taken, in.filling = nil, append(batch(nil), in.filling...)
	}
	in.peak = 0
}

func (in *inbox) timesFull() uint64 {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	return in.waits
}
