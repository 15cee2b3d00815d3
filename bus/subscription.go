package bus

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/internal/trie"
	"github.com/spillway/spillway/message"
)

// A Subscription is a handler's place on the bus.
type Subscription struct {
	feed      *Feed
	caughtUp  chan struct{}
	closed    atomic.Bool
	malformed atomic.Uint64 // messages; the feed counts packets
}

// Subscribe hands h the current images of the topics that match the patterns, one end of snapshot,
// and then every message and notice. The end of snapshot comes after about a third of a second, which
// it takes to hear of every publisher; whatever else is published meanwhile is handed over after it.
// Where the bus has gateways they bring the patterns from other sites, and the snapshot waits up to 5 s more for those.
//
// The handler runs on the goroutine that reads the network. Nothing is merged for one that
// is slow: once it is further behind than the publishers' windows reach, it gets a gap notice.
func Subscribe(c Config, patterns []string, h message.Handler) (*Subscription, error) {
	if h == nil {
		return nil, errors.New("a subscription needs a handler")
	}
	feed, err := newFeed(c, patterns)
	if err != nil {
		return nil, err
	}
	s := &Subscription{feed: feed, caughtUp: make(chan struct{})}
	feed.run(patterns, newSubscriber(s, patterns, h), false)
	return s, nil
}

// Close leaves the bus. It may be called from the handler, and so does not wait for a
// call of the handler that is under way; [Subscription.Done] does. No further call is made.
func (s *Subscription) Close() error {
	s.closed.Store(true)
	s.feed.leave()
	return s.feed.stop()
}

// CaughtUp is closed once the handler has had the end of the snapshot and all that was held back for it.
// That may never be, if the subscription is closed first.
func (s *Subscription) CaughtUp() <-chan struct{} { return s.caughtUp }

// Done is closed once the handler has returned for the last time.
func (s *Subscription) Done() <-chan struct{} { return s.feed.done }

// Stats returns the counts so far.
func (s *Subscription) Stats() FeedStats {
	stats := s.feed.Stats()
	stats.Malformed += s.malformed.Load()
	return stats
}

// subscriber is the part of a subscription that belongs to the reading
// goroutine. It is the sink of the feed and the listener of the cache.
type subscriber struct {
	*Subscription
	patterns  block.Patterns
	index     trie.Trie[bool]
	cache     *cache.Cache
	presenter cache.Presenter
	snapshot  snapshot
	deliver   message.Handler
	now       time.Time // at the end of the last batch, which is as exact as the cache needs
	ticked    time.Time
	order     uint64    // by which other sites answer
	synced    time.Time // zero until this site's publishers have been heard
}

func newSubscriber(subscription *Subscription, patterns []string, h message.Handler) *subscriber {
	s := &subscriber{Subscription: subscription, patterns: append(block.Patterns{}, patterns...), now: time.Now()}
	for _, pattern := range patterns {
		s.index.Put(pattern, true)
		s.order = max(s.order, s.feed.Want(pattern, 0))
	}
	limits := &s.feed.settings
	s.cache = cache.New(cache.Config{MaxRecord: limits.MaxMessage, SilentAfter: limits.SilentAfter, Wanted: s.index.Covers, Owed: s.owed}, s)
	s.snapshot = snapshot{
		handler: h, closed: &s.closed, caughtUp: s.caughtUp, shown: map[string]bool{}, room: int(limits.Window),
		cache: s.cache, deferred: map[string]*cache.Topic{},
	}
	s.deliver = s.snapshot.deliver
	return s
}

func (s *subscriber) owed(_ string, order uint64) bool { return order >= s.order }

func (s *subscriber) Receive(in input.Input) {
	if err := s.cache.Apply(in, s.now); err != nil {
		s.malformed.Store(s.cache.Stats().Malformed)
		s.feed.report(err)
	}
}

func (s *subscriber) Flush() {
	if !s.snapshot.ended && !s.synced.IsZero() {
		s.awaitSites()
	}
	if s.now = s.now.Add(time.Since(s.now)); s.now.Sub(s.ticked) >= time.Second {
		if s.ticked = s.now; s.cache.Tick(s.now) {
			s.feed.Refresh()
		}
	}
}

func (s *subscriber) Added(*cache.Topic) {}

func (s *subscriber) Vacated(*cache.Topic) {}

func (s *subscriber) Changed(change *cache.Change) {
	if s.snapshot.ended || !s.snapshot.defers(change) {
		s.presenter.Present(change, s.deliver)
	}
}

func (s *subscriber) Lost(topic *cache.Topic, count uint64, cause message.Cause) {
	s.deliver(&message.Delivery{Message: message.Message{Topic: topic.Name}, Notice: message.NoticeGap, Cause: cause, Lost: count})
}

func (s *subscriber) Gap(patterns []string, cause message.Cause) {
	if s.patterns.Overlap(patterns) {
		s.deliver(&message.Delivery{Notice: message.NoticeGap, Cause: cause})
	}
}

func (s *subscriber) Synced() {
	s.synced = time.Now()
	s.awaitSites()
}

func (s *subscriber) awaitSites() {
	supply := s.cache.Supply()
	if answered := supply.Answered >= s.order; answered || time.Since(s.synced) >= cache.SupplyPatience {
		s.snapshot.end(!answered || !supply.Complete || !s.cache.Complete())
	}
}
