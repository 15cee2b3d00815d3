package fanout

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/internal/trie"
	"github.com/spillway/spillway/message"
)

// ReplicaFormat also encodes where one origin's events on a topic stand.
type ReplicaFormat interface {
	Format
	// AppendPosition appends a body that stands for the last event, of which ended says that there will be no other.
	AppendPosition(dst []byte, last *message.Envelope, ended bool) []byte
	// Reduce turns the body of an event or a position into that of a position.
	Reduce(body []byte) (position []byte, origin message.Origin)
}

// VerbatimFormat is one that has no need to encode an event or an update again, when the input is just that.
type VerbatimFormat interface {
	ReplicaFormat
	AppendEnvelope(dst, envelope []byte) []byte
}

// Replica is a client of a cache in transit that keeps a copy of part of it: a link, or a gateway's session on
// its bus. It has one subscription whose patterns come and go, so a topic is sent once however many match it.
// Its events go before its state. It is told of no loss, only of positions, from which the last cache counts that.
//
// A batch of patterns takes four steps: [Replica.Add], [Replica.Replay] or the same from upstream, [Replica.Describe] and [Replica.Conclude].
type Replica struct {
	*Client
	// Narrow returns the part of a pattern that the replica may hear of.
	Narrow func(pattern string) []string

	plan     *plan
	patterns trie.Trie[wanted]
	sending
}

// wanted is one of a replica's patterns, and the batch that has added it.
type wanted struct {
	pattern string
	batch   *Batch
}

// Batch is the channels that some patterns open, whose state waits for its turn.
type Batch struct {
	number   uint64
	channels fifo[uint32]
	held     Holder
	again    bool // the channels were open already

	described, concluded bool
	listed               bool // among those being walked
	due                  uint64
	mark                 []byte
}

// Holder reports whether a replica has a topic's value or event with an identity. Nil means that it has none.
type Holder func(topic string, origin message.Origin, seq uint64) bool

const replicaID = 1

// AttachReplica adds a replica with no patterns.
func (e *Engine) AttachReplica(conn Conn, format ReplicaFormat) *Replica {
	c := e.Attach(conn, format, Entitlement{})
	view, _ := c.useView(nil, false) // only a selection can be refused
	c.replica = &Replica{Client: c, plan: &plan{client: c, id: replicaID, flags: planned, view: view}}
	c.subscriptions[replicaID] = 0
	c.keepPlan(c.replica.plan)
	return c.replica
}

// Detach frees all that was held for the replica.
func (r *Replica) Detach() {
	r.conn = discard{}
	r.patterns.Each(func(w wanted) { r.engine.removeWildcard(w.pattern, r.plan) })
	r.Client.Detach()
}

type discard struct{}

func (discard) Room() int           { return 0 }
func (discard) Write([]byte)        {}
func (discard) Ended(uint32, error) {}

// SetEveryTick says whether state is queued as events are.
func (r *Replica) SetEveryTick(on bool) {
	if on == (r.plan.flags&everyTick != 0) {
		return
	}
	r.emptyLane()
	r.plan.flags ^= everyTick
	for number := range r.channelsOf(replicaID) {
		w, _ := r.watcher(number)
		w.flags ^= everyTick
	}
}

// Covers reports whether one of the replica's patterns matches all that another does.
func (r *Replica) Covers(pattern string) bool { return r.patterns.Covers(pattern) }

// Keep adds a pattern that the replica covers, so that its topics go on when the wider one is removed.
func (r *Replica) Keep(pattern string) { r.want(pattern, r.batchOf(pattern)) }

func (r *Replica) want(pattern string, batch *Batch) {
	if r.patterns.Get(pattern).pattern == "" {
		r.patterns.Put(pattern, wanted{pattern, batch})
		r.engine.addWildcard(pattern, r.plan)
	}
}

// Add starts the events under some patterns.
func (r *Replica) Add(patterns []string) *Batch {
	r.emptyLane()
	r.lastBatch++
	batch := &Batch{number: r.lastBatch}
	for _, pattern := range patterns {
		r.want(pattern, batch)
	}
	r.adding = batch
	topics := r.engine.topicsUnder(patterns)
	r.channels = slices.Grow(r.channels, max(r.inUse+len(topics)+1-len(r.channels), 0))
	for _, t := range topics {
		if r.watcherOf(t) == nil {
			r.watch(r.plan, t, 0)
		}
	}
	r.adding = nil
	return batch
}

// batchOf returns the oldest batch that matches a name, unless that has been concluded.
func (r *Replica) batchOf(name string) (oldest *Batch) {
	settled := false
	r.patterns.Matching(name, func(w wanted) {
		if settled = settled || w.batch == nil || w.batch.concluded; !settled && (oldest == nil || w.batch.number < oldest.number) {
			oldest = w.batch
		}
	})
	if settled {
		return nil
	}
	return oldest
}

// gather puts a new channel in the batch that it belongs to. Any other topic that is new waits behind no snapshot.
func (r *Replica) gather(w *watcher, name string) {
	batch := r.adding
	if batch == nil {
		batch = r.batchOf(name)
	}
	if batch != nil {
		w.flags |= inSnapshot
		batch.channels.push(w.channel)
		r.walk(batch)
	}
}

// Remove undoes the adding of a pattern, and closes the channels that no other matches.
func (r *Replica) Remove(patterns []string) {
	r.emptyLane()
	for _, pattern := range patterns {
		if r.patterns.Get(pattern).pattern != "" {
			r.patterns.Delete(pattern)
			r.engine.removeWildcard(pattern, r.plan)
		}
	}
	for _, t := range r.engine.topicsUnder(patterns) {
		if w := r.watcherOf(t); w != nil && !r.Covers(t.Name) {
			if w.flags&opened != 0 {
				r.deny(replicaID, t.Name, w.channel)
			}
			r.unwatch(w.channel)
		}
	}
}

func (r *Replica) watcherOf(cached *cache.Topic) *watcher {
	t := r.engine.topicOf(cached)
	if at := slices.IndexFunc(t.watchers, func(w watcher) bool { return w.client == r.slot }); at >= 0 {
		return &t.watchers[at]
	}
	return nil
}

// topicsUnder returns once each topic under some patterns that is held, or has events in the history, in the order of their memory.
func (e *Engine) topicsUnder(patterns []string) (topics []*cache.Topic) {
	// A walk of the index waits for memory at every step. Past this part of all topics it is quicker to look at each.
	const walkDivisor = 16
	budget := len(e.topics) / walkDivisor
	for _, pattern := range patterns {
		budget += 1 + strings.Count(pattern, ".")
		if !e.held.UnderWithin(pattern, &budget, func(t *cache.Topic) { topics = append(topics, t) }) {
			return e.scan(patterns)
		}
	}
	slices.SortFunc(topics, func(a, b *cache.Topic) int { return cmp.Compare(a.Index, b.Index) })
	return slices.Compact(topics)
}

func (e *Engine) scan(patterns []string) (topics []*cache.Topic) {
	var index trie.Trie[bool]
	for _, pattern := range patterns {
		index.Put(pattern, true)
	}
	for i := range e.topics {
		if t := e.topics[i].held; t != nil && index.Covers(t.Name) {
			topics = append(topics, t)
		}
	}
	return topics
}

// RepeatTo names the replica, or none, that gets the events which the input repeats: it has asked for a replay from upstream.
func (e *Engine) RepeatTo(r *Replica) { e.repeatTo = r }

// Passed gives the replicas what the cache has no use for.
func (in *intake) Passed(cached *cache.Topic, as input.Kind, last *message.Envelope) {
	e := (*Engine)(in)
	t, change, f := e.topicOf(cached), cache.Change{Topic: cached, Kind: message.Event, Event: last}, frame{kind: frameLost}
	switch as {
	case input.Message:
		f.kind = frameEvent
	case input.Release:
		change.Kind, e.body = message.Delete, last.Append(e.body[:0])
		e.remember(t, cached.Name, past{envelope: e.body, ended: true})
	}
	told := make([]watcher, 0, 8)
	for _, w := range t.watchers {
		// A position that an earlier order brings must not overtake a replay. The batch will be told it later.
		replaying := e.repeatTo != nil && w.client == e.repeatTo.slot
		if as == input.Message && replaying || as != input.Message && (!replaying || w.flags&inSnapshot == 0) {
			told = append(told, w)
		}
	}
	e.spread(told, &f, &change)
}

// Cache returns the engine's cache, whose changes reach the clients.
func (e *Engine) Cache() *cache.Cache { return e.cache }
