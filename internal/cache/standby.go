package cache

import (
	"maps"
	"slices"
	"time"

	"github.com/spillway/spillway/message"
)

// Publishers that share a source name are the members of a feed. Their state competes record by record, in every
// cache. Their events are chosen only by the last cache, since two in a row would switch at different moments:
//
//	member.go   follows the health of each from its announcement
//	standby.go  elects each feed's leader
//	reserve.go  keeps the others' events for a while, and sees whether the leader had them too
//	contest.go  delivers events, and keeps a change of publisher from repeating them
//	late.go     makes up for the switches that a link's outage has hidden

const (
	// warmUp is how long a better member is healthy before it takes over, so that what it sends in catching up is
	// passed over. A link has as long to mend, so that one gateway can take over from another without a switch.
	warmUp = time.Second
	// A feed without publishers is remembered this long, so that a restart is reported as a switch.
	feedRetention = 10 * time.Minute
	// Over a link, a publisher's state may come this long before its announcement.
	memberRetention = 10 * time.Second
	// Time in which the cache was not called must not count against a leader.
	maxClockStep = 2 * time.Second
	// Caches that take the same input, and tick once a second, act on the time within this of each other.
	tickSpread = 2 * time.Second
)

// standby is what a cache knows of all feeds.
type standby struct {
	feeds     map[string]*feed
	members   map[message.Origin]*member
	announced map[*Topic]*member

	changed  bool // the health of some member, since the feeds were last reviewed
	lasting  bool // some member has written lasting state
	reserved int  // the bytes in all reserves
	keys     keys

	now, read time.Time     // the owner's time, and that when the clock was last read
	elapsed   time.Duration // the clock
	switching time.Duration // see Switching

	event   message.Envelope
	encoded []byte
}

// feed is the publishers of one source name.
type feed struct {
	name     string
	members  []*member
	leader   *member       // nil before the first election
	switched time.Duration // when it took over from another
	heir     *member       // a better one, which is about to
	topics   outline       // that its members have written
	contests map[string]*contest
	swept    time.Duration
	timeline timeline
	arrears  arrears
}

func newStandby() standby {
	return standby{feeds: map[string]*feed{}, members: map[message.Origin]*member{}, announced: map[*Topic]*member{}}
}

func (s *standby) clock() time.Duration {
	if s.now != s.read { // they differ only between batches
		s.elapsed, s.read = s.elapsed+min(max(s.now.Sub(s.read), 0), maxClockStep), s.now
	}
	return s.elapsed
}

func (s *standby) feed(name string) *feed {
	if s.feeds[name] == nil {
		s.feeds[name] = &feed{name: name, contests: map[string]*contest{}, timeline: newTimeline()}
	}
	return s.feeds[name]
}

func (s *standby) inOrder(yield func(*feed) bool) {
	for _, name := range slices.Sorted(maps.Keys(s.feeds)) {
		if !yield(s.feeds[name]) {
			return
		}
	}
}

// Switching reports whether the choice among a source's publishers has lately changed, so
// that another cache with the same input may have delivered other events up to the same point.
func (c *Cache) Switching() bool { return c.standby.elapsed < c.standby.switching }

// reviewFeeds elects nobody before the cache has heard of every publisher.
func (c *Cache) reviewFeeds() {
	s := &c.standby
	if s.changed && s.lasting {
		c.rerank()
	}
	if s.changed = false; c.synced && !c.config.Transit {
		for f := range s.inOrder {
			c.elect(f)
		}
	}
}

func (c *Cache) elect(f *feed) {
	best, old, now := f.leader, f.leader, c.standby.clock()
	for _, m := range f.members {
		if m.health != absent && (best == nil || m.beats(best)) {
			best = m
		}
	}
	if old != nil && old.health != healthy {
		best = f.longestHealthy(best, now-c.patience())
	}
	f.heir = nil
	switch {
	case best == old:
	case old == nil || old.health == healthy && !old.spoke:
		c.install(best)
	case best.health == old.health && best.health != healthy:
	case best.announcement == nil && best.site == old.site && c.away(old): // the replay that brings it will tell of both
	case (old.health == healthy || old.remote) && now-best.since < warmUp, old.remote && now-old.since < warmUp:
		f.heir = best
	default:
		c.switchTo(best)
	}
}

func (c *Cache) switchTo(leader *member) {
	f := leader.feed
	f.switched = c.standby.clock()
	if c.announceSwitch(f); f.arrears.lapsed || c.catchingUp(f) {
		c.doubtLeader(f)
		c.makeUp(f, func(*member, *reserved) bool { return true })
	}
	c.install(leader)
}

func (c *Cache) announceSwitch(f *feed) {
	c.standby.switching = c.standby.clock() + tickSpread
	c.reportSwitch(f.topics)
}

// longestHealthy returns the member whose reserve reaches furthest towards a moment. A primary that is
// restarted at once lacks what was traded meanwhile, so its backup leads first.
func (f *feed) longestHealthy(best *member, reach time.Duration) *member {
	for _, m := range f.members {
		if own, other := max(m.since, reach), max(best.since, reach); m.health == healthy && (own < other || own == other && m.beats(best)) {
			best = m
		}
	}
	return best
}

func (c *Cache) install(leader *member) {
	leader.feed.leader = leader
	c.passOver(leader)
	c.deliverReserved(leader, func(*contest) bool { return true })
}

func (c *Cache) reportSwitch(patterns []string) {
	if len(patterns) > 0 {
		c.listener.Gap(patterns, message.Switched)
	}
}

func (c *Cache) tickFeeds(now time.Time) {
	s := &c.standby
	s.now = now
	for _, m := range s.members {
		if m.announcement == nil && s.clock()-m.heard >= c.patience() {
			s.setHealth(m, absent)
		}
	}
	c.reviewFeeds()
	replayDue := false // it will begin among the last keys, however old those are
	for f := range s.inOrder {
		if replayDue = replayDue || c.away(f.leader); c.synced {
			c.tickArrears(f)
			c.ageReserves(f)
		}
		c.sweepContests(f)
		s.forgetGone(f)
	}
	if !replayDue {
		s.keys.age(s.clock())
	}
}

func (s *standby) forgetGone(f *feed) {
	f.members = slices.DeleteFunc(f.members, func(m *member) bool {
		retention := memberRetention
		if m == f.leader {
			retention = feedRetention
		}
		gone := m.health == absent && m.announcement == nil && len(m.reserve.events) == 0 && s.clock()-m.since >= retention
		if gone {
			if delete(s.members, m.origin); m == f.leader {
				f.leader = nil
			}
		}
		return gone
	})
	if len(f.members) == 0 {
		delete(s.feeds, f.name)
	}
}
