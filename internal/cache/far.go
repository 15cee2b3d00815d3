package cache

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/message"
)

// A forwarder that has ended may have a successor, which replays what it missed. After this long without one there is a gap.
const successorPatience = time.Minute

// SupplyPatience is how long a snapshot waits for the answer of another site, or of an upstream server.
const SupplyPatience = 5 * time.Second

// far is what a cache knows of a source that forwards another site's topics. Such a source
// outlives its session, so that the next gateway to forward that site goes on where it left off.
type far struct {
	block.Carriage        // its term is 0 until the source has said what it carries
	answered       uint64 // the last of this receiver's orders that it has answered
	owed           uint64 // the last that it or one before it has
	silent, ended  bool
	warned         bool // of the gap after its end
	superseded     bool
	predecessors   []*source // whose records it has yet to take up or disown

	age     int64 // the ticks for which it has been live
	parting []*record
}

func (s *source) superseded() bool { return s.far != nil && s.far.superseded }

// Supply says how far the other sites have got with a receiver's orders.
type Supply struct {
	Answered uint64 // the last order for which nothing more is worth waiting
	Complete bool   // no topic under those is missing
	Sites    bool   // there are other sites
}

// Supply returns the least that can be said of every other site.
func (c *Cache) Supply() Supply { return c.supply }

func (c *Cache) reviewSupply() {
	c.supply = Supply{Answered: math.MaxUint64, Complete: true, Sites: len(c.sites) > 0}
	for _, flags := range c.gateways {
		if c.supply.Complete = c.supply.Complete && flags&block.FlagLacking == 0; flags&block.FlagSoon != 0 {
			c.supply.Answered, c.supply.Sites = 0, true
		}
	}
	for _, s := range c.sites {
		if s.far.warned && len(c.gateways) > 0 { // those that run now know best which sites there are
			continue
		}
		if s.absent == message.Live {
			c.supply.Answered = min(c.supply.Answered, s.far.answered)
		}
		c.supply.Complete = c.supply.Complete && s.absent == message.Live && !s.far.Partial
	}
}

func (c *Cache) notePresence(in input.Input) {
	if len(in.Payload) > 0 {
		c.gateways[in.Source] = in.Payload[0]
	} else {
		delete(c.gateways, in.Source)
	}
	c.reviewSupply()
}

func (c *Cache) applyFar(s *source, in input.Input, now time.Time) {
	switch in.Kind {
	case input.Forwarded:
		s.far = new(far)
	case input.Carried:
		carriage, _ := block.DecodeCarriage(in.Payload) // the receiver has checked it
		c.carry(s, carriage)
	case input.Answered:
		answer, _ := block.DecodeAnswer(in.Payload)
		s.far.answered, s.far.owed = max(s.far.answered, answer.Order), max(s.far.owed, answer.Order)
	case input.Silent, input.Resumed:
		s.far.silent = in.Kind == input.Silent
	case input.Ended, input.Abandoned:
		if c.endFar(s, in.Kind == input.Abandoned, now); s.gone {
			return
		}
	case input.Evicted:
		c.evict(s, string(in.Payload))
		return
	case input.Doubted:
		c.doubt(s)
	case input.Swept:
		c.releaseUnseen(s)
	default:
		c.applyStatus(s, in, now)
	}
	c.reviewFar(s)
}

func (c *Cache) reviewFar(s *source) {
	f, status := s.far, s.far.Status
	if f.silent || f.ended {
		status = message.Disconnected
	}
	if status != s.absent {
		c.setAbsent(s, status)
	}
	if f.answered > 0 && status == message.Live && !f.Partial && !s.unrefreshed {
		c.disown(s)
	}
	c.reviewSupply()
}

// carry takes over from the source that carried the same site. That one's state is stale until it is sent again.
func (c *Cache) carry(s *source, carriage block.Carriage) {
	f, old := s.far, c.sites[carriage.Site]
	f.Carriage, c.sites[carriage.Site] = carriage, s
	if old == nil || old == s {
		return
	}
	if !carriage.Continues && old.far.owed > 0 {
		c.listener.Gap(block.Everything(), message.LinkLoss)
	}
	f.owed = max(f.owed, old.far.owed)
	f.predecessors = slices.DeleteFunc(append(old.far.predecessors, old), func(p *source) bool { return len(p.records) == 0 })
	parting := old.far.parting
	old.far = &far{superseded: true}
	for _, r := range parting {
		if r.source == old && r.released {
			c.adopt(s, r)
		}
	}
	delete(c.sources, old.id)
	c.setUnrefreshed(old, false)
	c.setAbsent(old, message.Disconnected)
}

// disown lets go of what a source's predecessors carried and it does not.
func (c *Cache) disown(s *source) {
	for _, old := range s.far.predecessors {
		old.each(func(r *record) {
			if r.kind == message.Event && !r.released && c.owed(s, r.topic.Name) { // it has not ended, so the new gateway's links keep it out
				c.listener.Gap([]string{r.topic.Name}, message.LinkLoss)
			}
			c.adopt(s, r)
		})
	}
	s.far.predecessors = nil
}

// adopt makes a record a source's to release.
func (c *Cache) adopt(s *source, r *record) {
	r.source.forget(r)
	s.carry(r)
	r.released = false
	c.release(r)
}

func (c *Cache) endFar(s *source, abandoned bool, now time.Time) {
	if s.far.Term == 0 { // it lost to another, whose records it may have taken
		c.damaged = c.damaged || len(s.records) > 0
		s.each(func(r *record) {
			if r.kind == message.Event {
				c.adopt(&c.strays, r)
			}
		})
		s.far = nil
		c.depart(s, message.Disconnected, now)
		return
	}
	if s.far.ended, s.left = true, now; abandoned {
		s.left = now.Add(-successorPatience)
	}
	c.setUnrefreshed(s, false)
}

func (c *Cache) tickSites(now time.Time) {
	c.agePartings(&c.strays)
	for _, key := range slices.Sorted(maps.Keys(c.sites)) {
		s := c.sites[key]
		switch f := s.far; {
		case s.absent == message.Live:
			c.agePartings(s)
		case !f.ended:
		case now.Sub(s.left) >= successorPatience && !f.warned:
			f.warned = true
			c.listener.Gap(block.Everything(), message.LinkLoss)
		case now.Sub(s.left) >= c.config.StaleRetention && f.warned:
			c.disown(s)
			s.each(c.drop)
			delete(c.sites, key)
			delete(c.sources, s.id)
			c.recent = nil
			c.reviewSupply()
		}
	}
}

func (c *Cache) withdraw(from *source, e *message.Envelope) {
	if t := c.topics[string(e.Topic)]; t != nil {
		if r := t.recordOf(e.Origin); r != nil && r.source == from && r.kind != message.Event {
			c.drop(r)
		}
	}
}

// evict lets go of all that one source carries of a topic. Its strands stay if an order
// for them is on its way, since events that come then may not follow those already delivered.
func (c *Cache) evict(from *source, name string) {
	if t := c.topics[name]; t != nil {
		awaited := !c.config.Transit && !c.config.Owed(name, from.far.owed) && c.config.Owed(name, math.MaxUint64)
		for _, r := range slices.Collect(t.all) {
			if r.source == from && (r.kind != message.Event || !awaited) {
				c.release(r)
			}
		}
	}
}

// KeepLasting comes before a source is swept whose site's gateway is not the one that it was. That cannot know of lasting
// values whose publishers had gone before it started, so those under some patterns stay, though stale, since nobody can vouch for them. It returns their topics.
func (c *Cache) KeepLasting(id input.Source, under block.Patterns, now time.Time) (topics []string) {
	s, kept := c.source(id), &source{absent: message.PublisherEnded, gone: true, left: now}
	c.departed = append(c.departed, kept)
	s.each(func(r *record) {
		if r.seen != s.refreshes && r.kind == message.Image && r.lasting && r.declared == message.Live && under.Match(r.topic.Name) {
			topics, r.broken = append(topics, r.topic.Name), message.Disconnected
			s.forget(r)
			kept.carry(r)
			c.settle(r.topic, nil, 0)
		}
	})
	return topics
}

// Outlasts reports whether a topic shows a value or a delete from after a time, which will stay though its publisher has gone.
func (c *Cache) Outlasts(topic []byte, time int64) bool {
	t := c.topics[string(topic)]
	return t != nil && t.best != nil && t.best.orphan() && t.best.lasting && t.best.Time > time
}

func (c *Cache) doubt(s *source) {
	for _, r := range s.records {
		if r.seen != s.refreshes {
			r.broken = message.Disconnected
		}
	}
	c.settleAll(s)
}
