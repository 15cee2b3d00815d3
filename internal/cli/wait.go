package cli

import (
	"context"
	"errors"
	"time"
)

// signalGrace is how long, after a signal, the last work waits for a peer that may never answer.
const signalGrace = time.Second

// after returns a channel that closes some time after ctx is done.
func after(ctx context.Context, delay time.Duration) <-chan struct{} {
	late := make(chan struct{})
	context.AfterFunc(ctx, func() { time.AfterFunc(delay, func() { close(late) }) })
	return late
}

// interruptible gives up on work, such as a read, that a signal cannot end.
func interruptible(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return errors.New("signalled")
	}
}
