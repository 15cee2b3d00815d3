package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/message"
)

// following is what to subscribe to, and for how long.
type following struct {
	client.Request
	snapshotOnly bool
	timeout      time.Duration // 0 for none; it runs from when any password has been typed
	handle       message.Handler
}

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}

// follow passes deliveries to the handler until ctx is done, the time is up or the
// server ends the subscription. The handler must not block once ctx is done.
func (e *endpoint) follow(ctx context.Context, command *cobra.Command, f following) error {
	if e.servers != nil {
		return failure(e.followServer(ctx, command, f))
	}
	c, err := e.busConfig(command)
	if err != nil {
		return err
	}
	ctx, stop := withTimeout(ctx, f.timeout)
	defer stop()
	subscription, err := bus.Subscribe(c, f.Patterns, f.handle)
	if err != nil {
		return failure(err)
	}
	var caughtUp <-chan struct{}
	if f.snapshotOnly {
		caughtUp = subscription.CaughtUp() // the bus holds the newest changes back until after the end mark
	}
	select {
	case <-ctx.Done():
	case <-caughtUp:
	case <-subscription.Done():
		err = errors.New("the bus can no longer be read")
	}
	return failure(errors.Join(err, subscription.Close()))
}

func (e *endpoint) followServer(ctx context.Context, command *cobra.Command, f following) error {
	dial, err := e.prepare(command)
	if err != nil {
		return err
	}
	ctx, cancel := withTimeout(ctx, f.timeout)
	defer cancel()
	connection, err := dial(ctx)
	if err != nil && command.Context().Err() != nil {
		return nil // signalled
	} else if err != nil {
		return err
	}
	defer connection.Close()

	allowed, ended := newAllowance(f.Patterns), make(chan error, 1)
	subscription, err := connection.Subscribe(f.Request, func(d *message.Delivery) {
		f.handle(d)
		if err := allowed.note(d); err != nil || f.snapshotOnly && d.Notice == message.NoticeSnapshotEnd {
			select {
			case ended <- err:
			default:
			}
		}
	})
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-ended:
		return err
	case <-subscription.Done():
		return subscription.Err()
	}
}

// allowance finds out whether any pattern is allowed at the start. Access that is lost later may come back, so that is no failure.
type allowance struct {
	asked     []string
	remaining map[string]bool // nil after the first snapshot
}

func newAllowance(patterns []string) *allowance {
	a := &allowance{asked: patterns, remaining: map[string]bool{}}
	for _, pattern := range patterns {
		a.remaining[pattern] = true
	}
	return a
}

func (a *allowance) note(d *message.Delivery) (err error) {
	switch {
	case a.remaining == nil:
	case d.Notice == message.NoticeDenied:
		maps.DeleteFunc(a.remaining, func(pattern string, _ bool) bool { return message.Match(d.Topic, pattern) })
	case d.Notice == message.NoticeSnapshotEnd:
		if len(a.remaining) == 0 {
			err = fmt.Errorf("not entitled to %s", strings.Join(a.asked, " or "))
		}
		a.remaining = nil
	}
	return err
}

func patternArguments(_ *cobra.Command, patterns []string) error {
	if len(patterns) == 0 {
		return errors.New("give at least one pattern, in quotes so that the shell leaves it alone: 'md.>'")
	}
	for _, pattern := range patterns {
		if err := message.CheckPattern(pattern); err != nil {
			return err
		}
	}
	return nil
}
