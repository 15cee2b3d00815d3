// Package fanout is the delivery engine. It takes the ordered input of a bus and
// gives each client a snapshot, then every change while the client keeps up, and
// the newest truth when it does not. It knows no protocol and does no I/O: a
// protocol supplies a [Format] and a [Conn].
//
// One goroutine owns an engine, and alternates between two calls:
//
//  1. [Engine.Apply] takes one input. A change is encoded once, and a reference to the frame is
//     noted in the lane of each client that watches the topic. Those clients join a line.
//  2. [Engine.Flush] visits the clients at the front of the line. It writes a client's backlog,
//     then its lane, and moves into the backlog whatever the connection has no room for.
//
// The busier the engine, the longer the line, and the more each write carries.
package fanout

import (
	"cmp"
	"time"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/internal/trie"
)

// Default limits.
const (
	DefaultSubscriptions   = 100_000
	DefaultTopicsPerClient = 2_000_000
	DefaultQueuedPerClient = 8 << 20
	DefaultResumeBytes     = 16 << 20
	DefaultResumeWindow    = time.Minute
	DefaultQueuedTotal     = 256 << 20
)

// Config holds the limits of an engine. Zero means the default.
type Config struct {
	Cache           cache.Config
	Subscriptions   int           // patterns per client
	TopicsPerClient int           // a topic counts once for each subscription that it matches
	QueuedPerClient int64         // bytes of events waiting for one client
	QueuedTotal     int64         // and for all together
	ResumeBytes     int64         // of recent events, kept for clients that come back
	ResumeWindow    time.Duration // and the most that they age
	NoHistory       bool          // keep none

	// These never change.
	Epoch    uint64   // random, and shared by the engines that take the same input
	Supplier Supplier // nil if the input has every topic
	// Bus says that the input has every topic of its own site, and that the supplier brings only those of others.
	Bus bool
}

// Engine is a cache, the clients of one event loop, and what each is owed.
type Engine struct {
	config     Config
	cache      *cache.Cache
	began, now time.Time
	position   uint64 // the number of inputs so far
	changing   uint64 // the position that a change of state gets
	input      []byte // the payload in hand
	synced     bool
	// Snapshots start while the cache is complete, or once it has not been for too long.
	snapshotsStart  bool
	incompleteSince time.Time

	topics    []topic                 // by the cache's index
	held      trie.Trie[*cache.Topic] // the topics that some origin holds
	wildcards trie.Trie[map[*plan]struct{}]
	stamp     uint64 // marks the topics or plans that one search has met

	clients []*Client // by slot; nil where free
	free    []uint32
	views   views
	gated   map[*Client]struct{} // whose next snapshot cannot start

	history  history
	ghosts   []ghost
	lastGap  moment
	demands  map[string]demand
	supplies map[uint64]supply // by order
	afar     afar
	overdue  map[uint64]gaps // the patterns of orders that snapshots have stopped waiting for

	frames  frames
	lanes   lanes
	elders  int // the clients in line that may refer to the older generation of frames
	reviews []review
	endings []ending
	gaps    gaps // to give to every client at the next flush
	refused gaps // to give at the next tick
	rests   rests

	queued   int64       // bytes in all clients' queues, each shared frame once
	repeatTo *Replica    // gets the events that have come before
	departed Account     // of the clients that have gone
	buffer   []byte      // the bytes of the client being written
	lane     []reference // and its references
	warmed   uint32      // keeps the compiler from leaving out loads
	body     []byte
}

// New makes an engine with an empty cache.
func New(config Config, now time.Time) *Engine {
	e := &Engine{began: now, now: now}
	e.cache = cache.New(config.Cache, (*intake)(e))
	e.frames.reset()
	e.lanes.init()
	e.Configure(config)
	return e
}

// Configure sets the limits. Lowering one ends no subscription that exists.
func (e *Engine) Configure(config Config) {
	config.Cache.Topics = cmp.Or(config.Cache.Topics, cache.DefaultTopics)
	config.Subscriptions = cmp.Or(config.Subscriptions, DefaultSubscriptions)
	config.TopicsPerClient = cmp.Or(config.TopicsPerClient, DefaultTopicsPerClient)
	config.QueuedPerClient = cmp.Or(config.QueuedPerClient, DefaultQueuedPerClient)
	config.QueuedTotal = cmp.Or(config.QueuedTotal, DefaultQueuedTotal)
	config.ResumeWindow = cmp.Or(config.ResumeWindow, DefaultResumeWindow)
	e.config, e.history.limit = config, cmp.Or(config.ResumeBytes, DefaultResumeBytes)
	config.Cache.Owed = e.owed
	e.cache.Configure(config.Cache)
}

// Apply takes one input from the bus.
// An error is for the log: clients have been told of what was lost.
func (e *Engine) Apply(in input.Input, now time.Time) error {
	e.now, e.input = now, in.Payload
	e.position++
	if e.changing = e.position; e.position == 1 { // the bus is not known to be heard before this
		e.history.horizon.time = e.moment().time - 1
	}
	switch in.Kind {
	case input.Supplied:
		e.applySupply(input.ReadSupply(in.Payload))
	case input.Missed:
		e.applyLoss(input.ReadLoss(in.Payload))
	case input.Denied:
		e.applyDenial(string(in.Payload))
	case input.Dropped:
		e.applyDrop(string(in.Payload))
	default:
		return e.cache.Apply(in, now)
	}
	return nil
}

// Tick does the housekeeping, about once a second and before a [Engine.Flush].
// It reports whether the bus must be asked for a refresh.
func (e *Engine) Tick(now time.Time) (refresh bool) {
	e.now = now
	e.gaps.merge(e.refused)
	e.refused = nil
	e.frames.shrink()
	e.lanes.shrink()
	e.lane = emptied(e.lane)
	e.expireHistory(e.config.ResumeWindow)
	e.expireDrops()
	e.wakeGated()
	for c := range e.allClients {
		c.announceCompletion()
	}
	e.changing = e.position + 1 // what changes now is in no checkpoint so far
	if refresh = e.cache.Tick(now); e.cache.Switching() {
		e.lastGap = e.never() // another engine with the same input may switch at another position
	}
	return refresh
}

// Flush writes to the clients that have waited longest. It stops after a number
// of them, or of bytes, so that the others get the newest input in their writes.
func (e *Engine) Flush(now time.Time, clients int) {
	e.now = now
	e.endRests()
	e.gateSnapshots()
	e.spreadGaps()
	e.visitLine(clients, flushSize)
	e.endSubscriptions()
	e.reviewChannels()
	e.boundQueues()
}

// Deadline returns when [Engine.Flush] is next due if no input comes.
func (e *Engine) Deadline() (at time.Time, due bool) {
	switch {
	case e.lanes.line.len() > 0:
		return e.now, true
	case len(e.rests.heap) > 0:
		return e.rests.heap[0].until, true
	}
	return time.Time{}, false
}

// Waiting returns the number of clients in line for a visit.
func (e *Engine) Waiting() int { return e.lanes.line.len() }

// Synced reports whether the cache has had its first refresh.
func (e *Engine) Synced() bool { return e.synced }

// Whole reports whether no source is known to have events that have not come.
func (e *Engine) Whole() bool { return e.cache.Complete() && e.gaps == nil && e.refused == nil }

// Stats describes an engine at one moment.
type Stats struct {
	Cache         cache.Stats
	Account       Account // of all clients, past and present
	Clients       int
	Behind        int // clients with a backlog
	Subscriptions int
	QueuedBytes   int64
	HistoryBytes  int64
}

// Stats visits every client.
func (e *Engine) Stats() Stats {
	stats := Stats{Cache: e.cache.Stats(), Account: e.departed, QueuedBytes: e.queued, HistoryBytes: e.history.bytes}
	for c := range e.allClients {
		stats.Clients++
		stats.Subscriptions += c.patterns
		stats.Account.Add(c.account)
		if c.Behind() {
			stats.Behind++
		}
	}
	return stats
}

func (e *Engine) allClients(yield func(*Client) bool) {
	for _, c := range e.clients {
		if c != nil && !yield(c) {
			return
		}
	}
}
