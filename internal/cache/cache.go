// Package cache turns the ordered input of a bus into one current value per topic.
// It removes duplicates, picks the winner among origins, knows what is stale and
// why, and counts lost events. One goroutine owns a cache, and passes the time in.
package cache

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/settings"
	"github.com/spillway/spillway/message"
)

// Default limits.
const (
	DefaultTopics         = 2_000_000
	DefaultBytes          = 4 << 30
	DefaultStaleRetention = 24 * time.Hour
)

// refreshSpacing keeps a fault that no refresh can cure from asking for one after another.
const refreshSpacing = 5 * time.Second

// Config holds the limits of a cache. Zero means the default.
type Config struct {
	Topics         int           // each origin's part of a topic counts as one
	Bytes          int64         // of heap
	MaxRecord      int           // bytes of one record in binary form
	StaleRetention time.Duration // how long the stale state of a departed publisher stays
	// Wanted selects the topics to keep; nil keeps all but the system's. It sees each
	// message of a topic that is not kept, so it should be quick.
	Wanted func(topic string) bool
	// Owed reports whether one of the orders up to a number asked other sites for a topic. If not, the events
	// that came before its first are no loss. Nil means that every order is for every topic.
	Owed func(topic string, order uint64) bool
	// Transit is set for a gateway's cache, which passes identity on and leaves it to the last cache to count loss.
	// It reports deletes that change nothing here, and its listener must be a [Conduit].
	Transit bool
	// Relay is set if the input comes from another cache, which has already chosen among a source's publishers.
	Relay bool
	// SilentAfter is how long the bus takes to find that a publisher has died.
	SilentAfter time.Duration
}

// Listener is told of each change once the cache shows it. It may read the cache,
// and pin and unpin topics, but must not apply input.
type Listener interface {
	// Added comes before the first change of a topic, and again if one follows Vacated.
	Added(*Topic)
	Changed(*Change)
	// Lost counts the events of one topic and origin that will never come.
	Lost(topic *Topic, count uint64, cause message.Cause)
	// Gap says that any topic under the patterns may have lost messages.
	Gap(patterns []string, cause message.Cause)
	// Vacated says that no origin holds the topic. Unless pinned it is then forgotten.
	Vacated(*Topic)
	// Synced comes once, when the first refresh is over or has run out of time.
	Synced()
}

// Stats counts what a cache holds and what it has turned away.
type Stats struct {
	Topics      int   // held by at least one origin, once for each
	StaleTopics int   // showing stale state
	Names       int   // held or pinned
	Bytes       int64 // of heap, estimated
	Messages    uint64
	Gaps        uint64
	LostEvents  uint64
	Malformed   uint64
	Refused     uint64 // messages for which there was no room
}

// Cache is a last-value cache.
type Cache struct {
	config   Config
	listener Listener
	stats    Stats

	topics    map[string]*Topic
	freeIndex []uint32
	sources   map[input.Source]*source
	recent    *source   // input comes in runs from one source
	departed  []*source // those that left stale state, oldest first

	synced      bool
	unrefreshed int  // sources that may hold topics unknown here
	overflowed  bool // something was refused, and no refresh has been asked for since
	damaged     bool // a fault that the receiver knows nothing of needs a refresh
	nextRefresh time.Time

	sites     map[uint64]*source    // the forwarder of each other site, by its key
	gateways  map[input.Source]byte // the flags of the presence of each
	supply    Supply
	forgotten forgotten
	strays    source // holds the parting strands of forwarders that never said what they carried

	standby standby

	expected *Topic
	envelope message.Envelope
	change   Change
	warmed   uint64 // keeps the compiler from leaving out loads
}

// New makes an empty cache.
func New(config Config, listener Listener) *Cache {
	c := &Cache{listener: listener, topics: map[string]*Topic{}, sources: map[input.Source]*source{}}
	c.sites, c.gateways = map[uint64]*source{}, map[input.Source]byte{}
	c.standby = newStandby()
	c.strays.far = &far{superseded: true}
	c.reviewSupply()
	c.Configure(config)
	return c
}

// Configure sets the limits. Lowering one evicts nothing.
func (c *Cache) Configure(config Config) {
	config.Topics = cmp.Or(config.Topics, DefaultTopics)
	config.Bytes = cmp.Or(config.Bytes, DefaultBytes)
	config.MaxRecord = cmp.Or(config.MaxRecord, message.DefaultMaxSize)
	config.StaleRetention = cmp.Or(config.StaleRetention, DefaultStaleRetention)
	config.SilentAfter = cmp.Or(config.SilentAfter, settings.SilentAfter)
	if config.Wanted == nil {
		config.Wanted = func(topic string) bool { return !message.IsSystem(topic) }
	}
	if config.Owed == nil {
		config.Owed = func(_ string, order uint64) bool { return order > 0 }
	}
	c.config = config
}

// Apply takes one input. The error, which is for the log, says that a message was
// malformed or past a limit; the listener has been told of the loss.
func (c *Cache) Apply(in input.Input, now time.Time) error {
	c.standby.now = now
	err := c.apply(in, now)
	if c.standby.changed {
		c.reviewFeeds()
	}
	return err
}

func (c *Cache) apply(in input.Input, now time.Time) error {
	if in.Kind > input.Release && in.Kind != input.Chosen && in.Kind != input.Withdrawn {
		c.applyNews(in, now)
		return nil
	}
	from := c.source(in.Source)
	c.stats.Messages++
	if err := c.envelope.Decode(in.Payload); err != nil {
		return c.malformed(from, err)
	}
	switch {
	case in.Kind == input.Chosen:
		return c.applyChosen(from, &c.envelope)
	case in.Kind == input.Withdrawn:
		c.withdraw(from, &c.envelope)
		return nil
	case in.Kind == input.Release && c.envelope.Kind == message.Image:
		c.abandon(&c.envelope, now)
		return nil
	}
	return c.applyEnvelope(from, in.Kind, &c.envelope)
}

// applyNews takes an input that holds no envelope.
func (c *Cache) applyNews(in input.Input, now time.Time) {
	switch in.Kind {
	case input.Synced:
		c.synced = true
		c.reviewFeeds()
		c.listener.Synced()
	case input.Present:
		c.notePresence(in)
	case input.Skipped:
		skip, _ := block.DecodeSkip(in.Payload) // the receiver has checked it
		c.listener.Gap(skip.Patterns, skip.Cause)
	case input.Dropped:
	default:
		if from := c.source(in.Source); from.far != nil || in.Kind == input.Forwarded {
			c.applyFar(from, in, now)
		} else {
			c.applyStatus(from, in, now)
		}
	}
}

// malformed treats an unreadable message as lost, since nobody knows what it held.
func (c *Cache) malformed(from *source, err error) error {
	c.stats.Malformed++
	c.damaged = true
	c.gap(from, []string{">"})
	return fmt.Errorf("malformed message from source %d: %w", from.id, err)
}

// Tick forgets state that has been stale for too long, and should run about once a
// second. It reports whether the owner must ask the bus for a refresh.
func (c *Cache) Tick(now time.Time) (refresh bool) {
	c.expire(now)
	c.tickSites(now)
	c.tickFeeds(now)
	roomAgain := c.overflowed && c.stats.Topics <= c.config.Topics*7/8 && c.stats.Bytes <= c.config.Bytes*3/4
	if !c.damaged && !roomAgain || now.Before(c.nextRefresh) {
		return false
	}
	c.damaged, c.overflowed, c.nextRefresh = false, false, now.Add(refreshSpacing)
	return true
}

// Complete reports whether the cache has heard all the state of every source that it knows.
func (c *Cache) Complete() bool { return c.synced && c.unrefreshed == 0 }

// Stats returns the counts so far.
func (c *Cache) Stats() Stats {
	stats := c.stats
	stats.Names = len(c.topics)
	return stats
}
