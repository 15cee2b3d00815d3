package fanout

import (
	"fmt"
	"iter"
	"slices"

	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/internal/trie"
	"github.com/spillway/spillway/message"
)

// Subscribe starts a subscription, whose id must be above all before it. It keeps the
// request's patterns, and returns the work done, in topics visited, so that the caller can bound it.
func (c *Client) Subscribe(id uint32, request Request) (work int, err error) {
	e := c.engine
	if id <= c.lastID {
		return 0, fmt.Errorf("%w, and %d follows %d", ErrOrder, id, c.lastID)
	}
	c.lastID = id
	if request.NamesOnly { // its snapshot says it all
		request.Resume = nil
	}
	if request.Resume != nil { // a replay may overflow the queue
		c.emptyLane()
	}
	p := plan{client: c, id: id}
	if err := c.register(&p, &request); err != nil {
		return 0, err
	}
	e.stamp++
	if err = c.setInterval(&p, request.Interval); err == nil {
		work, err = c.expand(&p, request.Resume)
	}
	if err == nil && p.simple() {
		c.retire(&p)
	} else {
		c.keepPlan(new(p))
	}
	if err != nil {
		c.unsubscribe(id)
		return work, err
	}
	work += c.denyForbidden(&p, nil)
	if request.Resume != nil {
		position, replayed := c.replay(&p, request.Resume)
		c.snapshots.back().position, work = position, work+replayed
	}
	return work + len(request.Fields), nil
}

func (c *Client) register(p *plan, request *Request) (err error) {
	e := c.engine
	if err := request.Check(); err != nil {
		return err
	}
	slices.Sort(request.Patterns)
	if p.patterns = slices.Compact(request.Patterns); c.patterns+len(p.patterns) > e.config.Subscriptions {
		return &LimitError{"subscriptions", e.config.Subscriptions, "subscriptions per client"}
	}
	if p.view, err = c.useView(request.Fields, request.NamesOnly); err != nil {
		return err
	}
	if p.flags = planned; request.EveryTick {
		p.flags |= everyTick
	} else if request.NamesOnly {
		p.flags |= listing
	}
	c.subscriptions[p.id] = 0
	c.patterns += len(p.patterns)
	e.want(p.patterns, request.Resume)
	if answered, _ := e.supplyOf(p.patterns); !answered && !e.config.Bus {
		p.flags |= unsupplied
	}
	c.queueSnapshot(p.id, p.flags&unsupplied != 0)
	return nil
}

// expand gives a subscription a channel for each topic that it may have, except those with the engine's stamp.
func (c *Client) expand(p *plan, from *Resume) (work int, err error) {
	e := c.engine
	var held uint64 // the client has each value that has not changed after this position
	if from != nil && from.Epoch == c.epoch() {
		held = from.State
	}
	add := func(cached *cache.Topic, f flags) {
		t := e.topicOf(cached)
		if err != nil || t.stamp == e.stamp || !c.may(cached.Name) {
			return
		}
		if t.stamp, err = e.stamp, c.roomForChannel(); err == nil {
			if w := c.watch(p, cached, f); t.changed <= held && w.flags&dirty != 0 {
				w.flags |= unchanged
			}
		}
	}
	for _, name := range p.patterns {
		if !message.HasWildcard(name) {
			t := e.cache.Pin(name)
			// As many names again as the cache may hold can be waited for.
			if t.Vacant() && e.cache.Stats().Names > 2*e.config.Cache.Topics {
				err = &LimitError{"cached_topics", 2 * e.config.Cache.Topics, "topics cached or awaited"}
			}
			add(t, exact)
			e.cache.Unpin(t)
		}
	}
	work = e.heldUnder(p.patterns, func(t *cache.Topic) {
		if from != nil || !t.Vacant() {
			add(t, 0)
		}
	})
	return work, err
}

// heldUnder visits each topic that a wildcard matches, perhaps more than once. Many
// wildcards cost about as much as two visits to every topic, not one for each.
func (e *Engine) heldUnder(patterns []string, visit func(*cache.Topic)) (work int) {
	var rest trie.Trie[bool]
	gathered := false
	for _, pattern := range patterns {
		switch {
		case !message.HasWildcard(pattern):
		case work <= e.cache.Stats().Names:
			work += e.held.Under(pattern, visit)
		default:
			rest.Put(pattern, true)
			gathered = true
		}
	}
	if gathered {
		work += e.held.Under(">", func(t *cache.Topic) { rest.Matching(t.Name, func(bool) { visit(t) }) })
	}
	return work
}

func (c *Client) roomForChannel() error {
	if limit := c.engine.config.TopicsPerClient; c.inUse >= limit {
		return &LimitError{"topics_per_client", limit, "topics per client"}
	}
	return nil
}

// channelsOf yields a subscription's channels. The one in hand may be freed.
func (c *Client) channelsOf(id uint32) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for number := c.subscriptions[id]; number != 0; {
			next := c.channels[number].next
			if !yield(number) {
				return
			}
			number = next
		}
	}
}

// Unsubscribe ends a subscription, if there is one with the id. Nothing more is written for it.
func (c *Client) Unsubscribe(id uint32) {
	c.emptyLane()
	c.unsubscribe(id)
}

func (c *Client) unsubscribe(id uint32) {
	if _, known := c.subscriptions[id]; !known {
		return
	}
	patterns := c.patternsOf(id)
	for number := range c.channelsOf(id) {
		c.unwatch(number)
	}
	if p := c.plans[id]; p != nil {
		c.dropPlan(p)
	}
	c.account.settle(&c.account.Withheld, c.losses[id].overflow)
	deleteFrom(&c.losses, id)
	delete(c.subscriptions, id)
	c.patterns -= len(patterns)
	c.engine.release(patterns)
	c.pruneDenials()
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
