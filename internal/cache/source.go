package cache

import (
	"slices"
	"strings"
	"time"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/message"
)

// source is a session, and the records that it carries.
type source struct {
	id      input.Source
	records []*record

	absent message.Cause // why it is not heard, or Live
	gone   bool          // for good
	left   time.Time

	refreshes   uint32
	refreshing  bool // between the marks of a refresh, with nothing missed so far
	unrefreshed bool // it may hold topics unknown here
	joinedLate  bool // so a first event's number says nothing about loss

	far *far // nil unless it forwards another site's topics
}

func (s *source) carry(r *record) {
	r.source, r.place = s, int32(len(s.records))
	s.records = append(s.records, r)
}

func (s *source) forget(r *record) {
	last := len(s.records) - 1
	moved := s.records[last]
	s.records[r.place], moved.place = moved, r.place
	s.records[last], r.source = nil, nil
	s.records = s.records[:last]
}

// each visits the source's records; visit may drop any of them.
func (s *source) each(visit func(*record)) {
	for _, r := range slices.Clone(s.records) {
		if r.source == s {
			visit(r)
		}
	}
}

func (c *Cache) source(id input.Source) *source {
	if c.recent == nil || c.recent.id != id {
		if c.recent = c.sources[id]; c.recent == nil {
			c.recent = &source{id: id}
			c.sources[id] = c.recent
		}
	}
	return c.recent
}

func (c *Cache) applyStatus(s *source, in input.Input, now time.Time) {
	switch in.Kind {
	case input.Joined:
		s.joinedLate = true
		c.setUnrefreshed(s, true)
	case input.Gap:
		c.gap(s, strings.Fields(string(in.Payload)))
	case input.RefreshStart:
		s.refreshes++
		s.refreshing = true
	case input.RefreshEnd:
		c.endRefresh(s)
	case input.Silent:
		c.setAbsent(s, message.PublisherSilent)
	case input.Resumed:
		c.setAbsent(s, message.Live)
	case input.Ended:
		c.depart(s, message.PublisherEnded, now)
	case input.Abandoned:
		c.listener.Gap(strings.Fields(string(in.Payload)), message.PublisherSilent)
		c.depart(s, message.PublisherSilent, now)
	case input.Evicted:
		c.dropState(string(in.Payload), nil)
	case input.Swept:
		c.sweep(s)
	}
}

// abandon treats a record whose author has gone as it would one whose publisher has.
func (c *Cache) abandon(e *message.Envelope, now time.Time) {
	t := c.topics[string(e.Topic)]
	if t == nil {
		return
	}
	r := t.recordOf(e.Origin)
	if r == nil || r.kind == message.Event || r.source.gone {
		return
	}
	if e.Seq > r.Seq && r.broken == message.Live {
		r.broken = message.BusLoss
	}
	// Those that go within a minute share a source, which is as exact as their retention need be.
	last := len(c.departed) - 1
	if last < 0 || c.departed[last].absent != e.Stale || now.Sub(c.departed[last].left) > time.Minute {
		c.departed, last = append(c.departed, &source{absent: e.Stale, gone: true, left: now}), last+1
	}
	r.source.forget(r)
	c.departed[last].carry(r)
	c.settleOne(r, 0)
}

func (c *Cache) setUnrefreshed(s *source, unrefreshed bool) {
	if s.unrefreshed {
		c.unrefreshed--
	}
	if s.unrefreshed, s.refreshing = unrefreshed, false; unrefreshed {
		c.unrefreshed++
	}
}

func (c *Cache) gap(s *source, patterns []string) {
	c.stats.Gaps++
	c.setUnrefreshed(s, true)
	c.listener.Gap(patterns, message.BusLoss)
	for _, r := range s.records {
		r.broken = message.BusLoss
	}
	c.settleAll(s)
}

// settleAll settles each topic of a source's state once, however many of its origins the source carries.
func (c *Cache) settleAll(s *source) {
	var shared map[*Topic]bool
	s.each(func(r *record) {
		switch t := r.topic; {
		case r.kind == message.Event:
			if s.gone {
				c.release(r)
			}
		case t.announces && s.gone:
			c.drop(r)
		case !shared[t]:
			if t.records.next != nil {
				if shared == nil {
					shared = map[*Topic]bool{}
				}
				shared[t] = true
			}
			c.settle(t, nil, 0)
		}
	})
}

func (c *Cache) endRefresh(s *source) {
	if !s.refreshing {
		return
	}
	c.releaseUnseen(s)
	s.joinedLate = false
	c.setUnrefreshed(s, false)
}

func (c *Cache) releaseUnseen(s *source) {
	s.each(func(r *record) {
		if r.seen != s.refreshes && !r.released {
			c.release(r)
		}
	})
}

func (c *Cache) setAbsent(s *source, cause message.Cause) {
	s.absent = cause
	c.settleAll(s)
}

func (c *Cache) depart(s *source, cause message.Cause, now time.Time) {
	s.gone, s.left = true, now
	c.setUnrefreshed(s, false)
	c.setAbsent(s, cause)
	delete(c.sources, s.id)
	c.recent = nil
	if slices.ContainsFunc(s.records, c.expires) {
		c.departed = append(c.departed, s)
	}
}

func (c *Cache) expire(now time.Time) {
	c.departed = slices.DeleteFunc(c.departed, func(s *source) bool {
		if now.Sub(s.left) < c.config.StaleRetention {
			return len(s.records) == 0
		}
		s.each(func(r *record) {
			if c.expires(r) {
				c.drop(r)
			}
		})
		return true
	})
}

// expires reports whether a record of a source that has gone is kept only for a time.
func (c *Cache) expires(r *record) bool {
	return r.Stale != message.Live || c.config.Transit && r.kind == message.Delete
}
