package transport

import (
	"context"
	"runtime"
)

// The TLS handshakes of a process take turns to compute, so that a crowd of them leaves half the
// cores to the event loops. Newcomers queue for a turn one at a time. That puts those under way
// first: if all advanced together, too large a crowd would all run out of time together.
var (
	turns     = make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1))
	newcomers = make(chan struct{}, 1)
)

// turn is one handshake's right to compute, which it gives up while it waits for its client. A nil one does nothing.
type turn struct {
	ctx         context.Context
	begun, held bool
}

func (t *turn) take() error {
	if t == nil {
		return nil
	}
	if !t.begun {
		if err := t.wait(newcomers); err != nil {
			return err
		}
		t.begun = true
		defer func() { <-newcomers }()
	}
	if err := t.wait(turns); err != nil {
		return err
	}
	t.held = true
	runtime.Gosched() // a goroutine that was woken inherits its waker's time slice, ahead of all others
	return nil
}

func (t *turn) wait(places chan<- struct{}) error {
	select {
	case places <- struct{}{}:
		return nil
	case <-t.ctx.Done():
		return t.ctx.Err()
	}
}

func (t *turn) give() {
	if t != nil && t.held {
		t.held = false
		<-turns
	}
}
