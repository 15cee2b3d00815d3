package fanout

import (
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/internal/table"
)

// One topic of one subscription has two halves, which hold no pointers and find each
// other by number. The watcher lies with the topic, where each change runs through all
// of them in one sweep of memory. The channel lies with the client.

// topic is the engine's part of a cached topic.
type topic struct {
	*cache.Topic // pinned, while there are watchers
	watchers     []watcher
	held         *cache.Topic // while it is in the engine's index
	stamp        uint64
	messages     uint64 // it only matters how this rises
	changed      uint64 // the position of the last change of state
	newest       place  // of its events in the history
}

type watcher struct {
	client  uint32
	channel uint32
	since   table.Version // while dirty: the version that the client holds
	flags   flags
	view    uint16
}

type flags uint16

const (
	// A watcher with any of these three has no state in a lane: it is read from the cache.
	dirty      flags = 1 << iota // one change of state is pending
	inSnapshot                   // changes of state wait for the subscription's mark
	rated                        // the subscription has a top rate

	unannounced // no frame that opens the channel has been written or put in a lane
	opened      // such a frame has been written
	needsImage  // while dirty: since is void
	unchanged   // while dirty: the client has the value from its last connection
	overflowed  // while dirty: every tick is wanted, so those overtaken are lost, not merged
	resting     // a change was written less than the subscription's interval ago
	urgent      // while dirty: the status has changed, which does not wait for a rest to end
	unsupplied  // events are skipped until the snapshot starts, since those that come meanwhile may have holes
	listing     // the subscription is to names only
	everyTick
	exact   // the subscription names the topic, so the channel outlives it
	planned // the subscription has a plan
	closing // the topic has gone, and only the frame that says so is owed

	conflating = dirty | inSnapshot | rated
)

type channel struct {
	topic        uint32
	place        uint32 // in the topic's watchers
	subscription uint32 // 0 if the channel is free
	// The subscription's channels are a list. Free ones are another, through next.
	previous, next uint32
	listed         bool // in the backlog's due list; stays true when the number is reused
}

func (c *Client) watcher(number uint32) (*watcher, *topic) {
	ch := &c.channels[number]
	t := &c.engine.topics[ch.topic]
	return &t.watchers[ch.place], t
}

func (e *Engine) topicOf(t *cache.Topic) *topic {
	if missing := int(t.Index) + 1 - len(e.topics); missing > 0 {
		e.topics = append(e.topics, make([]topic, missing)...)
	}
	return &e.topics[t.Index]
}

func (e *Engine) hold(t *cache.Topic) {
	e.held.Put(t.Name, t)
	e.topicOf(t).held = t
}

func (e *Engine) letGo(t *cache.Topic) {
	e.held.Delete(t.Name)
	e.topicOf(t).held = nil
}

// watch adds a channel to a subscription.
func (c *Client) watch(p *plan, cached *cache.Topic, f flags) *watcher {
	id := p.id
	t := c.engine.topicOf(cached)
	if t.Topic == nil {
		t.Topic = cached.Pin()
	}
	number := c.freeChannel
	if number != 0 {
		c.freeChannel = c.channels[number].next
	} else {
		number, c.channels = uint32(len(c.channels)), append(growSlowly(c.channels), channel{})
	}
	ch, first := &c.channels[number], c.subscriptions[id]
	*ch = channel{topic: cached.Index, place: uint32(len(t.watchers)), subscription: id, next: first, listed: ch.listed}
	c.channels[first].previous, c.subscriptions[id] = number, number
	c.inUse++

	if f |= p.flags | unannounced; c.snapshotting(id) {
		f |= inSnapshot
	}
	t.watchers = append(growSlowly(t.watchers), watcher{client: c.slot, channel: number, flags: f, view: p.view})
	w := &t.watchers[ch.place]
	c.meter(w, t, -t.messages)
	if c.replica != nil {
		c.replica.gather(w, cached.Name)
	}
	if cached.State() != nil || cached.Buried() {
		c.conflate(w, 0, needsImage)
	}
	return w
}

// growSlowly makes room for one more. It adds a quarter where append would double, since
// these slices are most of a server's memory.
func growSlowly[T any](s []T) []T {
	if len(s) < cap(s) {
		return s
	}
	return append(make([]T, 0, len(s)+len(s)/4+2), s...)
}

// unwatch frees a channel. Whatever was pending on it is withheld.
func (c *Client) unwatch(number uint32) {
	e, ch := c.engine, &c.channels[number]
	w, t := c.watcher(number)
	if w.flags&dirty != 0 {
		c.account.settle(&c.account.Withheld, 1)
	}
	if w.flags&resting != 0 {
		e.rests.void++
	}
	c.closeTally(number)
	c.meter(w, t, t.messages)

	last := len(t.watchers) - 1
	*w = t.watchers[last]
	e.clients[w.client].channels[w.channel].place = ch.place
	if t.watchers = t.watchers[:last]; last == 0 {
		e.cache.Unpin(t.Topic)
		t.Topic, t.watchers = nil, nil
	} else if last < cap(t.watchers)/4 {
		t.watchers = append([]watcher(nil), t.watchers...)
	}

	c.channels[ch.next].previous = ch.previous
	if ch.previous != 0 {
		c.channels[ch.previous].next = ch.next
	} else {
		c.subscriptions[ch.subscription] = ch.next
	}
	*ch = channel{next: c.freeChannel, listed: ch.listed}
	c.freeChannel = number
	c.inUse--
}

// review names a channel whose topic has gone, and which may have nothing left to say.
type review struct {
	client *Client
	number uint32
}

func (c *Client) reviewIfVacant(w *watcher, t *topic) {
	if w.flags&exact == 0 && t.Vacant() {
		c.engine.reviews = append(c.engine.reviews, review{c, w.channel})
	}
}

func (e *Engine) reviewChannels() {
	for i := 0; i < len(e.reviews); i++ { //nolint:intrange // emptying a lane may add to the list
		if c, number := e.reviews[i].client, e.reviews[i].number; c.conn != nil {
			if c.emptyLane(); c.channels[number].subscription != 0 {
				c.review(number)
			}
		}
	}
	e.reviews = emptied(e.reviews)
}

// review closes the channel of a topic that has gone. One that the client never saw goes
// at once, so that topics which come and go cost a stalled client no memory.
func (c *Client) review(number uint32) {
	w, t := c.watcher(number)
	tally := c.tallies[number]
	switch {
	case w.flags&exact != 0 || !t.Vacant() || tally != nil && tally.queued > 0:
	case w.flags&opened == 0:
		if w.flags&dirty != 0 {
			w.flags &^= dirty
			c.account.settle(&c.account.Merged, 1)
		}
		if tally != nil {
			c.reportWithoutChannel(tally)
		}
		c.unwatch(number)
	case w.flags&(dirty|resting) == 0:
		w.flags |= closing
		c.list(w)
	}
}

// emptied clears a scratch slice, and lets go of one that a burst made large.
func emptied[T any](s []T) []T {
	const keep = 1 << 14
	if clear(s); cap(s) > keep {
		return nil
	}
	return s[:0]
}
