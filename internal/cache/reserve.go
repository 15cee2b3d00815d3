package cache

import (
	"math"
	"slices"
	"time"
	"unsafe"

	"github.com/spillway/spillway/message"
)

// maxReserved is the bytes of all reserves past which each is held to an even share.
const maxReserved = 32 << 20

// reserve is the recent events of a member that were not delivered, oldest first.
type reserve struct {
	events []reserved
	bytes  int
	due    bool // the member is stepping in on some topic

	lateUntil time.Duration // the events that came before then are late
	added     int           // the bytes that have come since it was last relieved
}

func (r *reserve) late(event *reserved) bool { return event.came < r.lateUntil }

type reserved struct {
	contest *contest
	encoded []byte
	time    int64
	came    time.Duration
	key     uint64 // its hash, if there are other sites and the keys can tell whether it has been delivered
	spent   bool
	asked   bool // other sites had been asked for the topic, so the leader's copy should come too
}

func (r *reserved) memory() int { return cap(r.encoded) + int(unsafe.Sizeof(*r)) }

// patience is how long an event stays in reserve: until the leader would be known to have died before it.
func (c *Cache) patience() time.Duration { return c.config.SilentAfter + 2*time.Second }

func (s *standby) count(m *member, bytes int) {
	m.reserve.bytes += bytes
	s.reserved += bytes
}

func (c *Cache) putInReserve(m *member, k *contest, e *message.Envelope) {
	s, r := &c.standby, &m.reserve
	s.encoded = e.Append(s.encoded[:0])
	event := reserved{contest: k, encoded: slices.Clone(s.encoded), time: e.Time, came: s.clock()}
	event.asked = !c.supply.Sites || c.config.Owed(k.topic, math.MaxUint64)
	if c.holds(m); c.supply.Sites && s.keys.reachBack(e.Time-int64(overlap)) {
		event.key, _ = s.keys.of(m.feed.name, e)
	}
	r.events, r.added = append(r.events, event), r.added+event.memory()
	s.count(m, event.memory())
	for s.reserved > maxReserved && r.bytes > maxReserved/len(s.members) {
		if m.feed.leader == nil { // it cannot wait any longer to hear of the others
			c.install(m)
		} else if !c.relieve(m) {
			c.retireOldest(m)
		}
	}
}

// retireOldest takes an event out of reserve, and delivers it if no better member writes its topic.
func (c *Cache) retireOldest(m *member) (event reserved) {
	r, f := &m.reserve, m.feed
	event, r.events[0], r.events = r.events[0], reserved{}, r.events[1:]
	c.standby.count(m, -event.memory())
	k := event.contest
	if k.speaker != m || k.role == leading {
		answered := k.speaker != nil && event.came < f.switched // by the switch
		if answered || !event.asked || c.hasBetterWriter(m, k) {
			return event
		}
		c.giveFloor(m, k, steppingIn)
		r.due, c.standby.switching = true, c.standby.clock()+tickSpread
	}
	c.deliverLate(m, event, c.speak)
	return event
}

func (c *Cache) hasBetterWriter(m *member, k *contest) bool {
	t := c.topics[k.topic]
	return slices.ContainsFunc(m.feed.members, func(other *member) bool {
		better := other == m.feed.leader || other.health == healthy && other.beats(m)
		return better && (other == k.speaker || t != nil && t.recordOf(other.origin) != nil)
	})
}

// ageReserves also reports the topics on which the leader has fallen silent and a healthy standby has not.
// Those events are not delivered: it may be the standby that is late.
func (c *Cache) ageReserves(f *feed) {
	patience := c.patience()
	before := c.standby.clock() - patience
	var missed outline
	for _, m := range f.members {
		r := &m.reserve
		held := m == f.heir || c.holds(m) || f.heir != nil && c.catchingUp(f)
		for !held && len(r.events) > 0 && r.events[0].came <= before {
			event := c.retireOldest(m)
			k := event.contest
			if event.asked && m.health == healthy && event.came-max(k.delivered, m.since) > patience && event.time-k.last > int64(patience) {
				k.delivered = before // one notice will do for a while
				missed.add(k.topic)
			}
		}
		if r.due {
			c.deliverReserved(m, func(k *contest) bool { return k.speaker == m && k.role != leading })
			for _, k := range f.contests {
				if k.speaker == m && k.role == steppingIn {
					k.role = standingIn
				}
			}
		}
		if r.due = false; len(r.events) == 0 {
			r.events = nil
		}
	}
	c.reportSwitch(missed)
}

// passOver drops a member's events up to the last on each topic whose key has been delivered.
// Any of those that were not, such as one from just before this cache began, would come out of order.
func (c *Cache) passOver(m *member) {
	s, events, reached := &c.standby, m.reserve.events, map[*contest]bool{}
	for at, event := range slices.Backward(events) {
		if k := event.contest; k.keyed && !reached[k] {
			_ = s.event.DecodeHead(event.encoded) // it was checked when it came
			key, keyed := s.keys.of(m.feed.name, &s.event)
			reached[k] = keyed && s.keys.hasOthers(key, m.origin)
		}
		events[at].spent = reached[event.contest]
	}
	c.takeReserved(m, func(event reserved) bool { return event.spent })
}

func (c *Cache) takeReserved(m *member, taken func(reserved) bool) {
	m.reserve.events = slices.DeleteFunc(m.reserve.events, func(event reserved) bool {
		if !taken(event) {
			return false
		}
		c.standby.count(m, -event.memory())
		return true
	})
}

// deliverReserved takes a member's events on some topics out of its reserve.
func (c *Cache) deliverReserved(m *member, chosen func(*contest) bool) {
	c.takeReserved(m, func(event reserved) bool {
		if !chosen(event.contest) {
			return false
		}
		c.deliverLate(m, event, c.speak)
		return true
	})
}

func (c *Cache) deliverLate(m *member, event reserved, speak func(*member, *contest, *Topic, *message.Envelope, []byte)) {
	k, e := event.contest, &c.standby.event
	_ = e.DecodeHead(event.encoded) // it was checked when it came
	t := c.topics[k.topic]
	if t == nil || t.Vacant() { // the listener has been told that the topic has gone
		r := c.add(k.topic, m.origin, message.Event, new(source))
		defer c.drop(r)
		t = r.topic
	}
	speak(m, k, t, e, event.encoded)
}
