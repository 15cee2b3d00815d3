package receiver

import (
	"errors"
	"fmt"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/mold"
)

const (
	// A refresh may well hold the block that could not be read, so it is not asked for at once.
	unreadableDelay = 5 * time.Second
	// The buffer for fragments is released once it has gone unused for this long.
	assemblyRetention = time.Second
)

// assembly is a block whose fragments are arriving.
type assembly struct {
	data []byte
	size int // 0 between blocks
	used time.Duration
}

// deliver yields those of a packet's blocks that are new. The first is numbered seq.
func (s *session) deliver(seq uint64, blocks mold.Blocks) {
	for ; len(blocks) > 0 && s.phase != over; seq++ {
		var data []byte
		if data, blocks = blocks.Cut(); seq < s.next {
			continue
		}
		s.next++
		if err := s.deliverBlock(data[0], data[1:]); err != nil {
			s.r.fault(fmt.Errorf("block %d of session %q from %s: %w", seq, s.id[:], s.publisher, err))
			s.gap(1, unreadableDelay)
		}
	}
	s.progress = s.r.now
}

func (s *session) deliverBlock(kind block.Type, payload []byte) error {
	switch kind {
	case block.Message:
		s.r.stats.Messages++
		s.yield(input.Message, payload)
	case block.Position:
		s.yield(input.Position, payload)
	case block.Release:
		s.yield(input.Release, payload)
	case block.RefreshStart:
		return s.refreshStarted(payload)
	case block.RefreshEnd:
		s.refreshEnded()
	case block.FirstFragment:
		return s.startAssembly(payload)
	case block.NextFragment:
		return s.assemble(payload)
	case block.Presence:
		s.yield(input.Present, payload)
	default:
		if s.id[0] == mold.Forwarder {
			return s.deliverForwarded(kind, payload)
		}
	}
	return nil
}

func (s *session) startAssembly(payload []byte) error {
	r, a := s.r, &s.assembly
	size, first, err := block.DecodeFirstFragment(payload)
	switch {
	case err != nil:
		return err
	case a.size != 0:
		return errors.New("a fragmented block starts before the last is whole")
	case size > uint64(r.settings.MaxMessage+block.MessageSlack):
		return fmt.Errorf("a message has %d bytes; the limit (MaxMessage) is %d", size, r.settings.MaxMessage)
	case size > uint64(cap(a.data)):
		s.dropAssembly()
		if limit := max(r.settings.Window, 4*int64(r.settings.MaxMessage)); r.fragmentBytes+int64(size) > limit {
			return fmt.Errorf("the fragments of all sessions would pass the limit (Window) of %d bytes", limit)
		}
		a.data = make([]byte, 0, size)
		r.fragmentBytes += int64(size)
	}
	a.data, a.size = a.data[:0], int(size)
	return s.assemble(first)
}

func (s *session) assemble(fragment []byte) error {
	a := &s.assembly
	switch {
	case a.size == 0:
		return nil // its start lies before a join or in a gap
	case len(a.data)+len(fragment) > a.size:
		return fmt.Errorf("the fragments of a block pass its size of %d bytes", a.size)
	}
	if a.data, a.used = append(a.data, fragment...), s.r.now; len(a.data) < a.size {
		return nil
	}
	a.size = 0
	return s.deliverBlock(a.data[0], a.data[1:])
}

func (s *session) trimAssembly() {
	if a := &s.assembly; a.size == 0 && s.r.now-a.used >= assemblyRetention {
		s.dropAssembly()
	}
}

func (s *session) dropAssembly() {
	s.r.fragmentBytes -= int64(cap(s.assembly.data))
	s.assembly = assembly{}
}
