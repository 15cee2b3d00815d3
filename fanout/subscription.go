package fanout

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/message"
)

// MaxInterval is the longest interval that a subscription may ask for.
const MaxInterval = time.Hour

// ErrOrder is in the error of a subscription whose id has been passed.
var ErrOrder = errors.New("subscription numbers must rise")

// LimitError is the error of a subscription that would pass a limit.
type LimitError struct {
	Setting string // its name in the configuration
	Limit   int
	Unit    string
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("over the limit of %d %s (limits.%s)", e.Limit, e.Unit, e.Setting)
}

// Request is what a subscription asks for. A topic that matches several of its patterns comes once.
type Request struct {
	Patterns []string
	// Interval is the least time between two changes of one topic's state. Events ignore it.
	Interval time.Duration
	// EveryTick queues state as it does events, in place of merging it.
	EveryTick bool
}

// Check returns an error that says why the request is not valid.
func (r *Request) Check() error {
	switch {
	case len(r.Patterns) == 0:
		return errors.New("a subscription needs a pattern")
	case r.Interval < 0 || r.Interval > MaxInterval:
		return fmt.Errorf("the top rate must be at least one change in %v", MaxInterval)
	case r.Interval > 0 && r.EveryTick:
		return errors.New("a subscription has a top rate or every tick, not both")
	}
	for _, pattern := range r.Patterns {
		if err := message.CheckPattern(pattern); err != nil {
			return err
		}
	}
	return nil
}

// plan is kept for a subscription that is more than one topic at no top rate.
type plan struct {
	client    *Client
	id        uint32
	flags     flags
	patterns  int
	wildcards []string
	interval  time.Duration
	stamp     uint64
}

// Subscribe starts a subscription, whose id must be above all before it. It returns
// the work done, in topics visited, so that the caller can bound it.
func (c *Client) Subscribe(id uint32, request Request) (work int, err error) {
	e := c.engine
	if id <= c.lastID {
		return 0, fmt.Errorf("%w, and %d follows %d", ErrOrder, id, c.lastID)
	}
	c.lastID = id
	if err := request.Check(); err != nil {
		return 0, err
	}
	if c.patterns+len(request.Patterns) > e.config.Subscriptions {
		return 0, &LimitError{"subscriptions", e.config.Subscriptions, "subscriptions per client"}
	}
	p := c.register(id, request)
	e.stamp++
	add := func(t *cache.Topic, f flags) {
		if err == nil && e.topicOf(t).stamp != e.stamp {
			e.topicOf(t).stamp = e.stamp
			if err = c.roomForChannel(); err == nil {
				c.watch(id, t, f)
			}
		}
	}
	for _, name := range request.Patterns {
		if !message.HasWildcard(name) {
			t := e.cache.Pin(name)
			// As many names again as the cache may hold can be waited for.
			if t.Vacant() && e.cache.Names() > 2*e.config.Cache.Topics {
				err = &LimitError{"cached_topics", 2 * e.config.Cache.Topics, "topics cached or awaited"}
			}
			add(t, p.flags|exact)
			e.cache.Unpin(t)
		}
	}
	for _, pattern := range p.wildcards {
		work += e.held.Under(pattern, func(t *cache.Topic) { add(t, p.flags) })
	}
	if err != nil {
		c.unsubscribe(id)
	}
	return work + len(request.Patterns), err
}

func (c *Client) register(id uint32, request Request) plan {
	e := c.engine
	p := plan{client: c, id: id, patterns: len(request.Patterns), interval: request.Interval}
	for _, pattern := range request.Patterns {
		if message.HasWildcard(pattern) {
			p.wildcards = append(p.wildcards, pattern)
		}
	}
	slices.Sort(p.wildcards)
	p.wildcards = slices.Compact(p.wildcards)
	if request.EveryTick {
		p.flags |= everyTick
	}
	if p.interval > 0 {
		p.flags |= rated
	}
	if p.patterns > 1 || p.interval > 0 || p.wildcards != nil {
		p.flags |= planned
		kept := new(p)
		setIn(&c.plans, id, kept)
		for _, pattern := range p.wildcards {
			plans := e.wildcards.Get(pattern)
			setIn(&plans, kept, struct{}{})
			e.wildcards.Put(pattern, plans)
		}
	}
	c.subscriptions[id] = 0
	c.patterns += p.patterns
	c.queueSnapshot(id)
	return p
}

func (c *Client) roomForChannel() error {
	if limit := c.engine.config.TopicsPerClient; c.inUse >= limit {
		return &LimitError{"topics_per_client", limit, "topics per client"}
	}
	return nil
}

// Unsubscribe ends a subscription, if there is one with the id. Nothing more is written for it.
func (c *Client) Unsubscribe(id uint32) {
	c.emptyLane()
	c.unsubscribe(id)
}

func (c *Client) unsubscribe(id uint32) {
	first, known := c.subscriptions[id]
	if !known {
		return
	}
	for ; first != 0; first = c.subscriptions[id] {
		c.unwatch(first)
	}
	c.account.settle(&c.account.Withheld, c.losses[id].overflow)
	deleteFrom(&c.losses, id)
	delete(c.subscriptions, id)
	c.patterns--
	if p := c.plans[id]; p != nil {
		c.patterns -= p.patterns - 1
		deleteFrom(&c.plans, id)
		for _, pattern := range p.wildcards {
			plans := c.engine.wildcards.Get(pattern)
			if delete(plans, p); len(plans) == 0 {
				c.engine.wildcards.Delete(pattern)
			}
		}
	}
	c.Wake() // events may have waited behind its snapshot
}

// ending is a subscription that a new topic took past a limit.
type ending struct {
	plan *plan
	why  error
}

func (e *Engine) endSubscriptions() {
	for _, end := range e.endings {
		if c, id := end.plan.client, end.plan.id; c.plans[id] != nil {
			c.Unsubscribe(id)
			c.conn.Ended(id, end.why)
		}
	}
	e.endings = emptied(e.endings)
}

// setIn stores in a map that is made on first use.
func setIn[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// deleteFrom lets go of a map once it is empty, since a map never shrinks.
func deleteFrom[K comparable, V any](m *map[K]V, key K) {
	if delete(*m, key); len(*m) == 0 {
		*m = nil
	}
}
