package cli

import (
	"context"
	"io"
	"sync"
)

// maxPending makes a write cheap beside its lines, yet keeps little out of a server's reach for merging.
const maxPending = 32 << 10

// output writes lines from a goroutine of its own: at once when it is idle, and
// otherwise all that gathered during the last write. A slow reader holds back the caller.
type output struct {
	signalled context.Context
	finished  chan struct{}
	err       error // set before finished closes

	mu      sync.Mutex
	changed sync.Cond
	pending []byte
	closed  bool
}

// newOutput calls failed if a write fails.
func newOutput(signalled context.Context, w io.Writer, failed func()) *output {
	o := &output{signalled: signalled, finished: make(chan struct{})}
	o.changed.L = &o.mu
	context.AfterFunc(signalled, o.refuseMore)
	go func() {
		defer close(o.finished)
		for lines := o.take(nil); len(lines) > 0; lines = o.take(lines) {
			if _, o.err = w.Write(lines); o.err != nil {
				o.refuseMore()
				failed()
				return
			}
		}
	}()
	return o
}

func (o *output) write(line []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.pending) >= maxPending && !o.closed {
		o.changed.Wait()
	}
	if !o.closed {
		o.pending = append(o.pending, line...)
		o.changed.Broadcast()
	}
}

// take waits for lines and swaps them for a spare buffer. It returns none at the end.
func (o *output) take(spare []byte) (lines []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.pending) == 0 && !o.closed {
		o.changed.Wait()
	}
	lines, o.pending = o.pending, spare[:0]
	o.changed.Broadcast()
	return lines
}

func (o *output) refuseMore() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.changed.Broadcast()
}

// close waits until all is written.
func (o *output) close() error {
	o.refuseMore()
	select {
	case <-o.finished:
		return o.err
	case <-after(o.signalled, signalGrace):
		return nil
	}
}
