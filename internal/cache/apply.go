package cache

import (
	"fmt"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/table"
	"github.com/spillway/spillway/message"
)

func (c *Cache) applyEnvelope(from *source, as input.Kind, e *message.Envelope) error {
	if as != input.Message && e.Kind != message.Event && e.Kind != message.Delete {
		return c.malformed(from, fmt.Errorf("a position or release of %q has the kind %v", e.Topic, e.Kind))
	}
	r, err := c.recordFor(from, as, e)
	if r == nil {
		return err
	}
	r.seen = from.refreshes
	if e.Kind != message.Event {
		r.released = r.released && e.Seq <= r.Seq || as == input.Release && e.Kind == message.Delete && e.Seq >= r.Seq
		return c.applyState(r, e)
	}
	if as != input.Message && e.Seq < r.Seq && from.far != nil { // later events have overtaken it
		return nil
	}
	c.applyEvent(r, e, as)
	if as == input.Release || from.far == nil && message.IsReserved(r.topic.Name) { // each reply has a topic of its own
		c.release(r)
	}
	return nil
}

// recordFor finds or makes the record that an envelope speaks of. It returns nil if there is nothing to do.
func (c *Cache) recordFor(from *source, as input.Kind, e *message.Envelope) (*record, error) {
	var r *record
	if t := c.find(e.Topic); t != nil {
		r = t.recordOf(e.Origin)
	}
	if r != nil && (r.kind == message.Event) != (e.Kind == message.Event) {
		if e.Seq <= r.Seq {
			return nil, nil
		}
		c.drop(r) // the publisher has released the topic and now uses it the other way
		r = nil
	}
	if r == nil {
		return c.admit(from, as, e)
	}
	if r.source != from && (e.Seq >= r.Seq || r.source.superseded()) {
		r.source.forget(r)
		from.carry(r)
	}
	return r, nil
}

func (c *Cache) admit(from *source, as input.Kind, e *message.Envelope) (*record, error) {
	name := string(e.Topic)
	announces := isAnnouncement(name) // without it a feed could be silenced, so it passes every limit
	if !announces && !c.config.Wanted(name) {
		return nil, nil
	}
	if err := message.CheckTopic(name); err != nil {
		return nil, c.malformed(from, err)
	}
	switch {
	case e.Kind == message.Update: // there is nothing to apply it to until a refresh brings the image
		if !from.unrefreshed {
			c.damaged = true
			c.setUnrefreshed(from, true)
		}
		return nil, nil
	case as == input.Release && e.Kind != message.Event,
		message.IsReserved(name) && !message.IsSystem(name) && (as != input.Message && from.far == nil || e.Kind != message.Event):
		return nil, nil
	case announces && e.Kind == message.Event:
		return nil, nil
	case announces:
	case c.stats.Topics >= c.config.Topics:
		return nil, c.refuse(from, name, fmt.Sprintf("the limit of %d cached topics", c.config.Topics))
	case c.stats.Bytes+int64(len(e.Body)) > c.config.Bytes*7/8: // the rest is for held topics to grow into
		return nil, c.refuse(from, name, c.bytesLimit())
	}
	if e.Kind != message.Event {
		return c.add(name, e.Origin, message.Delete, from), nil // until it is written
	}
	r := c.add(name, e.Origin, message.Event, from)
	if r.base = e.Base; from.far != nil && c.forgotten.recall(r) {
		from.far.part(r)
		return r, nil
	}
	if c.config.Transit {
		return r, nil
	}
	if from.joinedLate || message.IsReserved(name) && as == input.Message || !c.owed(from, name) {
		r.beginAt(e, as)
	}
	return r, nil
}

// beginAt makes it no loss that the events before one have not come.
func (r *record) beginAt(e *message.Envelope, as input.Kind) {
	r.Seq = max(r.Seq, e.Seq-1)
	if as != input.Message {
		r.Seq = max(r.Seq, e.Seq)
	}
}

func (c *Cache) bytesLimit() string {
	return fmt.Sprintf("the limit of %d cached bytes", c.config.Bytes)
}

func (c *Cache) refuse(from *source, topic, limit string) error {
	c.stats.Refused++
	c.overflowed = true
	c.setUnrefreshed(from, true)
	c.listener.Gap([]string{topic}, message.OverLimit)
	return fmt.Errorf("no room for topic %q: it would pass %s", topic, limit)
}

// applyEvent takes an event, or only word that it was sent.
func (c *Cache) applyEvent(r *record, e *message.Envelope, as input.Kind) {
	present := as == input.Message
	if r.source.far != nil || c.config.Transit {
		c.followFar(r, e, as)
	}
	if e.Seq <= r.Seq {
		return
	}
	lost := e.Seq - max(r.Seq, e.Base)
	r.Seq = e.Seq
	if present {
		lost--
	}
	if lost > 0 && !c.standsBy(r) {
		c.lose(r, lost)
	}
	if present && (len(e.Extensions) == 0 || !c.arbitrate(r.topic, e)) {
		c.deliver(r.topic, e, nil)
	}
}

func (c *Cache) deliver(t *Topic, e *message.Envelope, encoded []byte) {
	c.change.Topic, c.change.Kind, c.change.Event, c.change.Encoded = t, message.Event, e, encoded
	c.listener.Changed(&c.change)
}

func (c *Cache) lose(r *record, count uint64) {
	cause := message.BusLoss
	if r.source.far != nil && !r.source.unrefreshed {
		cause = message.LinkLoss
	}
	if !c.config.Transit {
		c.stats.LostEvents += count
		c.listener.Lost(r.topic, count, cause)
	}
}

func (c *Cache) applyState(r *record, e *message.Envelope) (err error) {
	switch {
	case e.Seq < r.Seq:
		return nil
	case e.Seq == r.Seq: // nothing was missed, so at most the status is new
		r.declared, r.broken = e.Stale, message.Live
	case e.Kind == message.Update && (e.Base > r.Seq || r.kind != message.Image || r.Data != nil):
		if r.broken == message.Live {
			r.broken, c.damaged = message.BusLoss, true
		}
	default:
		limit := c.limitPassed(r, e)
		if limit == "" {
			c.settleOne(r, c.write(r, e))
			return nil
		}
		r.broken, err = message.OverLimit, c.refuse(r.source, r.topic.Name, limit)
	}
	c.settleOne(r, 0)
	return err
}

// limitPassed names the limit that a change to a held record would pass, if any.
func (c *Cache) limitPassed(r *record, e *message.Envelope) string {
	update := e.Kind == message.Update
	if update && r.Exceeds(e.Body, c.config.MaxRecord) {
		return fmt.Sprintf("the limit of %d bytes in a record", c.config.MaxRecord)
	}
	if c.stats.Bytes+int64(len(e.Body)) > c.config.Bytes {
		if held := len(r.AppendBody(nil)); update && r.Exceeds(e.Body, held) || !update && len(e.Body) > held {
			return c.bytesLimit()
		}
	}
	return ""
}

// write applies a change, and returns the kind that readers must take it as.
func (c *Cache) write(r *record, e *message.Envelope) message.Kind {
	kind := e.Kind
	if c.change.Merged = 0; r.source.far != nil && r.Seq > 0 && r.broken == message.Live {
		c.change.Merged = e.Seq - r.Seq - 1
	}
	r.kind = message.Image
	switch {
	case kind == message.Update:
		var renumbered bool
		if c.change.Touched, renumbered = r.Update(e.Body, c.change.Touched[:0]); renumbered {
			kind = message.Image
		}
	case kind == message.Delete:
		r.kind, r.Table = message.Delete, table.Table{}
	case e.Opaque:
		r.SetOpaque(e.Body)
	default:
		r.SetRecord(e.Body)
	}
	if string(e.Extensions) != string(r.Extensions) {
		r.Extensions = message.Extensions(e.Extensions)
		r.lasting = r.Extensions.Lasting()
		c.notePriority(r)
	}
	r.Seq, r.Time, r.declared, r.broken = e.Seq, e.Time, e.Stale, message.Live
	c.recount(r)
	return kind
}
