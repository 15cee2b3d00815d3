package cache

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spillway/spillway/message"
)

// health says how fit a publisher is to lead. The greater is the better.
type health uint8

const (
	absent  health = iota
	unsure         // it is heard, but has lost the exchange or has yet to announce itself
	lagging        // its site is behind
	healthy
)

// member is a publisher that has a source name.
type member struct {
	feed     *feed
	origin   message.Origin
	priority uint16

	announcement *Topic // nil while none is held
	health       health
	remote       bool          // only its link is at fault, which often mends at once
	since, heard time.Duration // when its health last changed, and its last event came
	spoke        bool          // it has written a topic that is kept here
	led          int64         // the time in the last event that it delivered as the leader
	site         uint64        // the key of its site, if that is another
	said         declaration
	reserve      reserve
}

// declaration is a member's last announcement, as it made it.
type declaration struct {
	seq     uint64
	started int64
	status  message.Cause
}

func (m *member) comesBy(from *source) {
	if from.far != nil && from.far.Term != 0 {
		m.site = from.far.Site
	}
}

func outranks(priority uint16, origin message.Origin, otherPriority uint16, other message.Origin) bool {
	return priority > otherPriority || priority == otherPriority && origin < other
}

func (m *member) beats(other *member) bool {
	return m.health > other.health || m.health == other.health && outranks(m.priority, m.origin, other.priority, other.origin)
}

func isAnnouncement(topic string) bool {
	return strings.HasPrefix(topic, message.Sources[:len(message.Sources)-1])
}

// hides reports whether the listener must know nothing of a topic.
func (c *Cache) hides(t *Topic) bool { return t.announces && !c.config.Transit }

// memberOf returns nil unless the extensions name a source.
func (c *Cache) memberOf(origin message.Origin, extensions []byte) *member {
	name, priority, ok := message.ReadSource(extensions)
	if !ok || c.config.Relay {
		return nil
	}
	s := &c.standby
	m := s.members[origin]
	if m == nil {
		f := s.feed(string(name))
		m = &member{feed: f, origin: origin, priority: uint16(priority) + 1, since: s.clock()}
		s.members[origin], f.members = m, append(f.members, m)
	}
	return m
}

// noteAnnouncement follows the record, or none, that a topic under [message.Sources] now shows.
func (c *Cache) noteAnnouncement(t *Topic, r *record) {
	s := &c.standby
	if r == nil || r.kind != message.Image {
		if m := s.announced[t]; m != nil {
			c.noteLapse(m, nil)
			delete(s.announced, t)
			m.announcement, m.remote = nil, false
			s.setHealth(m, absent)
		}
		return
	}
	m := c.memberOf(r.Origin, []byte(r.Extensions))
	if m == nil {
		return
	}
	m.comesBy(r.source)
	c.noteLapse(m, r)
	m.said = declaration{r.Seq, r.Time, r.declared}
	s.announced[t], m.announcement, m.remote = m, t, r.Stale == message.Disconnected || r.Stale == message.Lagging
	switch r.Stale {
	case message.Live:
		s.setHealth(m, healthy)
	case message.Lagging:
		s.setHealth(m, lagging)
	case message.SourceDown:
		s.setHealth(m, unsure)
	case message.BusLoss, message.OverLimit: // that says nothing of the publisher, and a refresh soon will
	default:
		s.setHealth(m, absent)
	}
}

func (s *standby) setHealth(m *member, h health) {
	if m.health != h {
		m.health, m.since, s.changed = h, s.clock(), true
	}
}

// notePriority follows a change of the extensions of state.
func (c *Cache) notePriority(r *record) {
	m := c.memberOf(r.Origin, []byte(r.Extensions))
	if m == nil {
		r.priority = 0
		return
	}
	if r.priority == 0 && !r.topic.announces {
		m.write(r.topic.Name)
	}
	r.priority, c.standby.lasting = m.priority, c.standby.lasting || r.lasting
}

func (m *member) write(topic string) {
	m.spoke = true
	m.feed.topics.add(topic)
}

// rankOf gives a record its priority only while its publisher can keep it up to date. Lasting state does not show that by itself.
func (c *Cache) rankOf(r *record) uint16 {
	if r.Stale != message.Live || r.orphan() {
		return 0
	}
	if r.lasting {
		if m := c.standby.members[r.Origin]; m == nil || m.health != healthy {
			return 0
		}
	}
	return r.priority
}

// rerank settles the lasting state of sources.
func (c *Cache) rerank() {
	sources := slices.Clone(c.departed)
	for _, id := range slices.Sorted(maps.Keys(c.sources)) {
		sources = append(sources, c.sources[id])
	}
	for _, s := range sources {
		s.each(func(r *record) {
			if r.lasting && r.rank != c.rankOf(r) {
				c.settleOne(r, 0)
			}
		})
	}
}
