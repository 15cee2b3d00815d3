// Package relay makes an upstream server look like a bus: it subscribes to the
// patterns that are wanted, once each, and turns what comes into a cache's input.
package relay

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/message"
)

const (
	reviewInterval = time.Second
	// A subscription that the upstream has ended is made again after this.
	retryInterval = 5 * time.Second
	// An origin of events is forgotten between one and two of these after its last.
	sweepInterval = time.Minute
)

// Relay is the link to an upstream server. It is a [fanout.Supplier], and is safe for concurrent use.
type Relay struct {
	*client.Client
	hold    []string
	linger  time.Duration
	log     *slog.Logger
	changed chan struct{}
	stop    context.CancelFunc
	done    chan struct{}

	// The event loops take this lock, so nothing waits for them while holding it.
	mutex     sync.Mutex
	orders    map[string]*order
	unplaced  []*order
	lastOrder uint64
	crowded   bool // the upstream has refused an order, so idle ones must make room

	feed         feed
	refreshAsked atomic.Bool
}

// order is one pattern that is wanted, or lately was.
type order struct {
	number  uint64
	pattern string

	// Under the relay's mutex:
	wanters int
	idle    time.Time // since when there have been none
	retryAt time.Time // zero unless the upstream has ended it

	subscription *client.Subscription // only the relay's own goroutine uses this

	// Under the feed's:
	supply   input.Supply
	marked   bool // on the current connection
	answered bool // on any
}

// Start returns at once, and connects in the background. A pattern stays
// subscribed for linger after its last client, so that one who comes back can resume. Those to hold always are.
func Start(servers, hold []string, options client.Options, linger time.Duration, sink bus.Sink) (_ *Relay, err error) {
	r := &Relay{linger: linger, log: options.Logger, changed: make(chan struct{}, 1), done: make(chan struct{}), orders: map[string]*order{}}
	r.feed.init(sink)
	options.Background, options.AfterBatch = true, r.feed.flush
	options.OnConnection, options.OnReply = r.feed.connection, r.feed.reply
	if r.Client, err = client.Dial(context.Background(), strings.Join(servers, ","), options); err != nil {
		return nil, err
	}
	for _, pattern := range hold {
		r.Want(pattern, 0)
	}
	r.hold = hold
	var ctx context.Context
	ctx, r.stop = context.WithCancel(context.Background())
	go r.run(ctx)
	return r, nil
}

// Close ends the link. No input follows.
func (r *Relay) Close() error {
	r.stop()
	<-r.done
	r.feed.close()
	return r.Client.Close()
}

// Want adds one who wants a pattern.
func (r *Relay) Want(pattern string, _ time.Duration) uint64 {
	pattern = r.serving(pattern)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	o := r.orders[pattern]
	if o == nil {
		r.lastOrder++
		o = &order{number: r.lastOrder, pattern: pattern}
		r.orders[pattern], r.unplaced = o, append(r.unplaced, o)
		select {
		case r.changed <- struct{}{}:
		default:
		}
	}
	o.wanters++
	return o.number
}

// serving returns the held pattern that covers another, or else that one.
func (r *Relay) serving(pattern string) string {
	if at := slices.IndexFunc(r.hold, func(held string) bool { return message.Match(held, pattern) }); at >= 0 {
		return r.hold[at]
	}
	return pattern
}

// Release undoes one [Relay.Want].
func (r *Relay) Release(pattern string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	o := r.orders[r.serving(pattern)]
	o.wanters, o.idle = o.wanters-1, time.Now()
}

// Refresh has every pattern sent again, for a cache that has had to refuse some. It does not wait.
func (r *Relay) Refresh() { r.refreshAsked.Store(true) }

// Patterns returns the number that are subscribed to.
func (r *Relay) Patterns() int {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return len(r.orders)
}

// run places and cancels all orders, so that a pattern's end always comes before its next beginning.
func (r *Relay) run(ctx context.Context) {
	defer close(r.done)
	review, sweep := time.Tick(min(reviewInterval, r.linger)), time.Tick(sweepInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.changed:
		case now := <-review:
			for _, o := range r.review(now) {
				if o.subscription != nil {
					o.subscription.Close()
				}
				r.feed.cancel(o)
			}
			if r.refreshAsked.Swap(false) {
				r.placeAgain()
			}
		case <-sweep:
			r.feed.sweep()
		}
		r.mutex.Lock()
		unplaced := r.unplaced
		r.unplaced = nil
		r.mutex.Unlock()
		for _, o := range unplaced {
			r.place(o)
		}
	}
}

// review returns the orders that nobody has wanted for long enough, and queues those that are due another try.
func (r *Relay) review(now time.Time) (cancelled []*order) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	maps.DeleteFunc(r.orders, func(_ string, o *order) bool {
		if o.wanters == 0 && (r.crowded || now.Sub(o.idle) >= r.linger) && !slices.Contains(r.unplaced, o) {
			cancelled = append(cancelled, o)
			return true
		}
		if !o.retryAt.IsZero() && now.After(o.retryAt) {
			o.retryAt, r.unplaced = time.Time{}, append(r.unplaced, o)
		}
		return false
	})
	r.crowded = false
	return cancelled
}

// placeAgain starts every order afresh, so that its snapshot brings all its state.
func (r *Relay) placeAgain() {
	r.mutex.Lock()
	r.unplaced = slices.Collect(maps.Values(r.orders))
	orders := slices.Clone(r.unplaced)
	r.mutex.Unlock()
	for _, o := range orders {
		if o.subscription != nil {
			o.subscription.Close()
		}
		r.feed.lose(o)
	}
	r.feed.batch(func() { // the cache now lacks nothing that it has been sent
		r.feed.emit(input.RefreshStart, nil)
		r.feed.emit(input.RefreshEnd, nil)
	})
}

func (r *Relay) place(o *order) {
	r.feed.open(o)
	// Every tick, since a client below may want that.
	request := client.Request{Patterns: []string{o.pattern}, EveryTick: true, OnEnd: func(why error) { r.refused(o, why) }}
	var err error
	if o.subscription, err = r.Subscribe(request, func(d *message.Delivery) { r.feed.take(o, d) }); err != nil {
		r.refused(o, err)
	}
}

func (r *Relay) refused(o *order, why error) {
	if r.feed.lose(o) {
		r.log.Warn("the upstream has ended a subscription", "pattern", o.pattern, "error", why)
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	o.retryAt, r.crowded = time.Now().Add(retryInterval), true
}
