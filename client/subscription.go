package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

// Request is what a subscription asks for.
type Request struct {
	// Patterns are topics, or patterns of them. A topic that matches several comes once.
	Patterns []string
	// MaxRate is the most changes a second for the state of each topic; 0 means no limit.
	// The first change comes at once and the last is never withheld. Events are not limited.
	MaxRate float64
	// EveryTick has the server queue state as it does events, in place of merging it.
	EveryTick bool
}

// Subscription is a standing request. It lasts across reconnections.
type Subscription struct {
	client   *Client
	request  stream.Subscribe // its ID is that on the current connection
	follower stream.Follower
	done     chan struct{}
	err      error
}

// Subscribe starts a subscription and returns without waiting for the server. The handler gets
// the current images, a [message.NoticeSnapshotEnd], then changes and events; and after a
// reconnection the same again. If the server refuses, the subscription ends with its reason.
func (c *Client) Subscribe(request Request, handler message.Handler) (*Subscription, error) {
	if handler == nil {
		return nil, errors.New("a subscription needs a handler")
	}
	frame, err := request.frame()
	if err != nil {
		return nil, err
	}
	s := &Subscription{client: c, request: frame, done: make(chan struct{})}
	s.follower.Patterns, s.follower.Handler = frame.Patterns, handler

	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.ctx.Err() != nil {
		return nil, context.Cause(c.ctx)
	}
	c.made++
	if c.subscriptions[s] = c.made; c.connection != nil {
		c.connection.subscribe(s)
	}
	return s, nil
}

func (r Request) frame() (stream.Subscribe, error) {
	frame := stream.Subscribe{Patterns: slices.Clone(r.Patterns), EveryTick: r.EveryTick}
	if r.MaxRate != 0 {
		seconds := 1 / r.MaxRate
		if valid := r.MaxRate > 0 && seconds <= fanout.MaxInterval.Seconds(); !valid {
			return frame, fmt.Errorf("a top rate of %v a second is below one change in %v", r.MaxRate, fanout.MaxInterval)
		}
		frame.Interval = max(time.Duration(seconds*float64(time.Second)), time.Microsecond)
	}
	if len(frame.Append(nil)) > stream.MaxRequest-16 { // the rest is for the subscription's number
		return frame, fmt.Errorf("the patterns are over the limit of %d bytes in one subscription; make several", stream.MaxRequest)
	}
	return frame, (&fanout.Request{Patterns: frame.Patterns, Interval: frame.Interval, EveryTick: frame.EveryTick}).Check()
}

// Close ends the subscription. It does not wait for its handler, if that is running.
func (s *Subscription) Close() { s.end(nil) }

func (s *Subscription) end(why error) {
	s.client.mutex.Lock()
	defer s.client.mutex.Unlock()
	s.client.remove(s, why)
}

func (c *Client) remove(s *Subscription, why error) {
	if _, active := c.subscriptions[s]; !active {
		return
	}
	delete(c.subscriptions, s)
	s.follower.Stopped.Store(true)
	s.err = why
	close(s.done)
	if c.connection != nil {
		c.connection.unsubscribe(s)
	}
}

// Done is closed when the subscription has ended: it was closed, the server refused it, or the client ended.
func (s *Subscription) Done() <-chan struct{} { return s.done }

// Err returns why the subscription ended. It is nil while it lasts, and after [Subscription.Close].
func (s *Subscription) Err() error {
	select {
	case <-s.done:
		return s.err
	default:
		return nil
	}
}
