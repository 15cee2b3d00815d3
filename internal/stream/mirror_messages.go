package stream

import (
	"time"

	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

func (m *Mirror) applyOnChannel(c *channel, t Type, r *wire.Reader) {
	switch t {
	case TypeClose:
		m.close(c.number)
		return
	case TypeLost:
		if count, cause := r.Uvarint("count"), message.Cause(r.Byte("cause")); r.Err() == nil {
			m.gap(c.follower, c.topic, count, cause)
		}
		return
	case TypeSame:
		m.applySame(c, r)
		return
	}
	h := &m.header
	h.Read(t, r)
	switch h.Kind {
	case message.Event:
		m.applyEvent(c, r)
	case message.Image:
		m.applyImage(c, r)
	case message.Update:
		m.applyUpdate(c, r)
	case message.Delete:
		if r.Err() == nil && c.hasValue {
			c.moor()
			c.value = value{}
			c.follower.handle(m.fill(c, h.Origin, nil, nil, nil))
		}
	default:
		r.Fail("type", "unknown kind of message")
	}
}

// moor notes that the channel's value is now this connection's.
func (c *channel) moor() {
	if c.adrift {
		c.adrift = false
		delete(c.follower.adrift, c.topic)
	}
}

func (m *Mirror) applyEvent(c *channel, r *wire.Reader) {
	h, body := &m.header, r.Rest()
	if !h.Opaque {
		if err := message.CheckRecord(body); err != nil {
			r.Fail("event", err.Error())
		}
	}
	switch {
	case r.Err() != nil || !c.follower.isNew(c, position{h.Origin, h.Seq}):
	case h.Opaque:
		c.follower.handle(m.fill(c, h.Origin, nil, nil, body))
	default:
		m.event = message.DecodeRecord(m.event, body)
		c.follower.handle(m.fill(c, h.Origin, m.event, m.event, nil))
	}
}

func (m *Mirror) applySame(c *channel, r *wire.Reader) {
	if origin, seq := message.Origin(r.Uint64("origin")), r.Uvarint("sequence"); !c.adrift || origin != c.origin || seq < c.seq || c.torn {
		r.Fail("same", "is not the value held")
	} else if r.Err() == nil {
		c.moor()
		c.seq = seq
		m.showStatus(c)
	}
}

func (m *Mirror) applyUpdate(c *channel, r *wire.Reader) {
	h := &m.header
	statusOnly := !r.More() && (h.Seq == c.seq || h.Stale != c.stale)
	if !c.hasValue || c.adrift || h.Seq < c.seq || (c.opaque || h.Seq == c.seq) && !statusOnly {
		r.Fail("update", "does not follow from the value held")
	}
	if m.changed = c.update(r, m.changed[:0]); r.Err() != nil {
		c.torn = true
		return
	}
	c.seq, c.time, c.stale = h.Seq, h.Time, h.Stale
	switch {
	case c.awaited != 0 && c.seq >= c.awaited:
		c.awaited, h.Kind = 0, message.Image
		m.showValue(c, c.fields, nil)
	case c.awaited == 0 && !statusOnly:
		m.showValue(c, m.changed, nil)
	}
	m.showStatus(c)
}

func (m *Mirror) applyImage(c *channel, r *wire.Reader) {
	h, f, was := &m.header, c.follower, c.value
	var data []byte
	differs := h.Opaque != c.opaque || c.torn
	if h.Opaque {
		c.fields, c.slots, c.position, data = nil, nil, nil, r.Rest()
	} else {
		differs = c.replace(r) || differs
	}
	if c.torn = r.Err() != nil; c.torn {
		return
	}
	c.moor()
	c.origin, c.seq, c.time, c.stale, c.hasValue, c.opaque = h.Origin, h.Seq, h.Time, h.Stale, true, h.Opaque
	if !was.hasValue {
		c.shown = m.status(c)
	}

	follows := was.hasValue && was.origin == h.Origin
	if c.awaited = 0; follows && (was.adrift || was.awaited != 0) && h.Seq < max(was.seq, was.awaited) {
		// This server is behind the last.
		c.awaited, f.awaiting = max(was.seq, was.awaited), true
		return
	}
	if repeat := follows && h.Seq == was.seq && was.awaited == 0 && !differs; !repeat {
		if f.EveryTick && was.adrift && (!follows || h.Seq > was.seq+1) {
			m.gap(f, c.topic, 0, message.Disconnected)
		}
		m.showValue(c, c.fields, data)
	}
	m.showStatus(c)
}

func (m *Mirror) status(c *channel) message.Cause {
	switch {
	case c.adrift || c.awaited != 0:
		return message.Disconnected
	case c.stale == message.Live && m.lagging:
		return message.Lagging
	}
	return c.stale
}

func (m *Mirror) showValue(c *channel, changed message.Record, data []byte) {
	d := m.fill(c, c.origin, c.fields, changed, data)
	d.Stale = m.status(c)
	c.follower.handle(d)
}

func (m *Mirror) showStatus(c *channel) {
	if status := m.status(c); status != c.shown && c.hasValue {
		c.shown = status
		c.follower.handle(m.delivery.Status(c.topic, status))
	}
}

func (m *Mirror) fill(c *channel, origin message.Origin, fields, changed message.Record, data []byte) *message.Delivery {
	d, h := &m.delivery, &m.header
	d.Topic, d.Kind, d.Stale, d.Extensions = c.topic, h.Kind, message.Live, message.Extensions(h.Extensions)
	d.Fields, d.Changed, d.Data = fields, changed, data
	d.Origin, d.Seq, d.Time = origin, h.Seq, time.Time{}
	if h.Seq != 0 { // a delete that no publisher wrote has no identity
		d.Time = time.Unix(0, h.Time)
	}
	d.Notice, d.Cause, d.Lost, d.Incomplete = 0, message.Live, 0, false
	return d
}
