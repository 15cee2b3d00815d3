package cache

import (
	"cmp"
	"maps"
	"time"

	"github.com/spillway/spillway/message"
)

// overlap is the most by which two publishers are taken to differ in sending one event. A site that is further behind is lagging.
const overlap = 3 * time.Second

// contest is the events of one feed on one topic.
type contest struct {
	topic   string
	speaker *member // whose events were delivered last, or nil
	role    role    // of the speaker

	last      int64         // the time in the last event delivered
	keyed     bool          // and whether it had a key
	delivered time.Duration // when that was
	heard     time.Duration // when the last event of any member came

	contested    bool // the speaker has changed; the rest is of the last such change
	changed      time.Duration
	cutoff       int64 // the time up to which events had been delivered
	keyedEarlier bool
}

type role uint8

const (
	leading    role = iota
	steppingIn      // the leader does not write the topic, and some of the speaker's events are still in its reserve
	standingIn      // they have all been delivered
)

// arbitrate takes an event if it is one of a feed.
func (c *Cache) arbitrate(t *Topic, e *message.Envelope) (taken bool) {
	if c.config.Transit {
		return false
	}
	m := c.memberOf(e.Origin, e.Extensions)
	if m == nil {
		return false
	}
	s, f := &c.standby, m.feed
	k := f.contests[t.Name]
	if k == nil {
		k = &contest{topic: t.Name}
		f.contests[t.Name] = k
		m.write(t.Name)
	}
	now := s.clock()
	m.comesBy(c.recent)
	if m.heard, m.spoke, k.heard = now, true, now; m.announcement == nil { // over a link, events overtake state
		s.setHealth(m, unsure)
	}
	if m == f.leader || m == k.speaker && k.role == standingIn {
		c.speak(m, k, t, e, nil)
	} else {
		c.putInReserve(m, k, e)
	}
	return true
}

// standsBy reports whether a strand is of a member whose events are not being delivered, so that losing them is no loss.
func (c *Cache) standsBy(r *record) bool {
	m := c.standby.members[r.Origin]
	if m == nil || m.feed.leader == nil || m.feed.leader == m || message.IsReserved(r.topic.Name) {
		return false
	}
	k := m.feed.contests[r.topic.Name]
	return k == nil || k.speaker != m || k.role == leading
}

// speak delivers an event unless another member has.
func (c *Cache) speak(m *member, k *contest, t *Topic, e *message.Envelope, encoded []byte) {
	s := &c.standby
	if m == m.feed.leader {
		c.giveFloor(m, k, leading)
		m.led = e.Time
		m.feed.timeline.advance(e.Time)
	}
	key, keyed := s.keys.of(m.feed.name, e)
	if k.contested {
		recent := s.clock()-k.changed < overlap
		cutoff := k.cutoff
		if keyed && k.keyedEarlier && s.keys.reachBack(e.Time-int64(overlap)) { // the keys can tell, so the time need only be roughly right
			cutoff -= int64(overlap)
		}
		if keyed && s.keys.hasOthers(key, m.origin) || recent && e.Time <= cutoff {
			return
		}
		if recent || e.Time <= k.cutoff+int64(overlap) {
			encoded = s.markRepeat(e)
		}
	}
	if k.last, k.keyed, k.delivered = e.Time, keyed, s.clock(); keyed {
		s.keys.add(key, m.origin, e.Time)
	}
	c.deliver(t, e, encoded)
}

// interject delivers an event that the leader missed, which may be older than those before it.
func (c *Cache) interject(m *member, k *contest, t *Topic, e *message.Envelope, _ []byte) {
	s := &c.standby
	key, keyed := s.keys.of(m.feed.name, e)
	if keyed {
		s.keys.add(key, m.origin, e.Time)
	}
	if k.contested = true; e.Time > k.last {
		k.speaker, k.last, k.keyed, k.delivered = cmp.Or(k.speaker, m), e.Time, keyed, s.clock()
	}
	c.deliver(t, e, s.markRepeat(e))
}

func (s *standby) markRepeat(e *message.Envelope) (encoded []byte) {
	e.Extensions = []byte(message.Extensions(e.Extensions).With(message.TagPossibleDuplicate, ""))
	s.encoded = e.Append(s.encoded[:0])
	return s.encoded
}

// giveFloor makes a member the speaker. The switch of a leader has been reported already, and any other is now.
func (c *Cache) giveFloor(m *member, k *contest, as role) {
	if old := k.speaker; old != nil && old != m {
		if k.changed = m.feed.switched; as != leading || k.role != leading {
			k.changed = c.standby.clock()
			c.reportSwitch([]string{k.topic})
		}
		k.contested, k.cutoff, k.keyedEarlier = true, max(k.cutoff, k.last, old.led), k.keyed
	}
	k.speaker, k.role = m, as
}

// sweepContests forgets those whose topics have gone.
func (c *Cache) sweepContests(f *feed) {
	now, idle := c.standby.clock(), 2*c.patience()
	if now-f.swept >= idle {
		f.swept = now
		maps.DeleteFunc(f.contests, func(topic string, k *contest) bool { return now-k.heard >= idle && c.topics[topic] == nil })
	}
}
