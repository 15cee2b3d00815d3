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
	// Fields, unless empty, are the only ones of each record that are sent.
	Fields []string
	// NamesOnly asks which topics there are, and for nothing that they hold: an empty image when one has
	// state, a delete when it has none any more, and one empty event if it has those. It is not counted as usage.
	NamesOnly bool
	// OnEnd is told once why the subscription has ended, unless that was by [Subscription.Close].
	OnEnd func(error)
}

// Subscription is a standing request. It lasts across reconnections.
type Subscription struct {
	client   *Client
	follower stream.Follower
	born     uint64 // the client's age
	onEnd    func(error)
	done     chan struct{}
	err      error
	moved    bool // its last server vouched for all events

	// Under the client's mutex:
	request    fanout.Request
	id         uint32 // on the current connection
	reselected bool   // its fields have changed since that was made
}

// lookBackMargin covers events that were on their way to the last server, and the next request's own journey.
const lookBackMargin = 500 * time.Millisecond

// Subscribe starts a subscription and returns without waiting for the server. The handler gets the
// current images, a [message.NoticeSnapshotEnd], then changes and events. After a reconnection it gets
// what has changed, and another such notice. If the server refuses, the subscription ends with its reason.
func (c *Client) Subscribe(request Request, handler message.Handler) (*Subscription, error) {
	if handler == nil {
		return nil, errors.New("a subscription needs a handler")
	}
	s := c.newSubscription(slices.Clone(request.Patterns), handler)
	s.request.EveryTick, s.follower.EveryTick, s.onEnd = request.EveryTick, request.EveryTick, request.OnEnd
	s.request.NamesOnly = request.NamesOnly
	interval, err := intervalOf(request.MaxRate)
	if err == nil {
		err = s.setShape(fanout.Shape{Interval: interval, Fields: slices.Clone(request.Fields)})
	}
	if err != nil {
		return nil, err
	}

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

func (c *Client) newSubscription(patterns []string, handler message.Handler) *Subscription {
	s := &Subscription{client: c, born: c.age(), done: make(chan struct{})}
	s.request.Patterns, s.follower.Patterns, s.follower.Handler = patterns, patterns, handler
	return s
}

func intervalOf(rate float64) (time.Duration, error) {
	if rate == 0 {
		return 0, nil
	}
	if valid := rate > 0 && 1/rate <= fanout.MaxInterval.Seconds(); !valid {
		return 0, fmt.Errorf("a top rate of %v a second is below one change in %v", rate, fanout.MaxInterval)
	}
	return max(time.Duration(float64(time.Second)/rate), time.Microsecond), nil
}

func (s *Subscription) setShape(shape fanout.Shape) error {
	request := s.request
	request.Shape, request.Resume = shape, nil
	const rest = 64 // for the subscription's number and place
	if len(stream.AppendSubscribe(nil, 0, &request)) > stream.MaxRequest-rest {
		return fmt.Errorf("the patterns are over the limit of %d bytes in one subscription; make several", stream.MaxRequest)
	}
	if err := request.Check(); err != nil {
		return err
	}
	if s.request = request; len(shape.Fields) > 0 {
		s.follower.Selective.Store(true)
	}
	return nil
}

// SetMaxRate changes the top rate, at once. 0 means no limit.
func (s *Subscription) SetMaxRate(rate float64) error {
	interval, err := intervalOf(rate)
	if err != nil {
		return err
	}
	return s.modify(func(shape *fanout.Shape) { shape.Interval = interval })
}

// SetFields changes which fields are sent; none means all. Each topic that this makes a difference to gets an image.
func (s *Subscription) SetFields(fields ...string) error {
	return s.modify(func(shape *fanout.Shape) { shape.Fields, s.reselected = slices.Clone(fields), true })
}

func (s *Subscription) modify(change func(*fanout.Shape)) error {
	c := s.client
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if _, active := c.subscriptions[s]; !active {
		return errors.New("the subscription has ended")
	}
	shape := s.request.Shape
	change(&shape)
	err := s.setShape(shape)
	if err == nil && c.connection != nil {
		c.connection.queue(func(output []byte) []byte { return stream.AppendModify(output, s.id, shape) })
	}
	return err
}

// prepareResume runs between connections, on the handlers' goroutine.
func (s *Subscription) prepareResume() {
	place := &s.follower.Place
	if s.reselected {
		place.State, s.reselected = 0, false
	}
	if place.Epoch != 0 {
		lookBack := min(s.client.since(s.follower.Heard)+lookBackMargin, s.client.since(s.born))
		s.request.Resume = &fanout.Resume{Checkpoint: *place, LookBack: lookBack, Moved: s.moved}
	}
}

// Close ends the subscription. It does not wait for its handler, if that is running.
func (s *Subscription) Close() { s.end(nil) }

func (s *Subscription) end(why error) {
	if s.remove(why) && why != nil && s.onEnd != nil {
		s.onEnd(why)
	}
}

func (s *Subscription) remove(why error) (wasActive bool) {
	c := s.client
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if _, active := c.subscriptions[s]; !active {
		return false
	}
	delete(c.subscriptions, s)
	s.follower.Stopped.Store(true)
	s.err = why
	close(s.done)
	if c.connection != nil {
		c.connection.unsubscribe(s)
	}
	return true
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
