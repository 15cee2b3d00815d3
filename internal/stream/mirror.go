package stream

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

// Mirror applies data frames to the subscriber's copy of each topic, and calls
// the handlers. One goroutine owns it. The zero value is ready for use.
type Mirror struct {
	followers map[uint32]*Follower
	channels  []*channel

	header         Header
	delivery       message.Delivery
	event, changed message.Record
}

// Follow directs the frames of a subscription to f.
func (m *Mirror) Follow(id uint32, f *Follower) {
	if m.followers == nil {
		m.followers = map[uint32]*Follower{}
	}
	m.followers[id] = f
}

// Forget frees all that is held for a subscription. Its frames still on the way are skipped.
func (m *Mirror) Forget(id uint32) {
	if f := m.followers[id]; f != nil {
		for _, c := range f.channels {
			m.channels[c.number] = abandoned
		}
		f.channels, f.adrift, f.events = nil, nil, nil
		delete(m.followers, id)
	}
}

// Disconnect tells each follower that its state is stale and that events may be
// missed, then forgets the connection. They may be followed again on the next.
func (m *Mirror) Disconnect() {
	for _, f := range m.inOrder() {
		m.gap(f, "", 0, message.Disconnected)
		f.disconnect(&m.delivery)
	}
	m.followers, m.channels = nil, nil
}

func (m *Mirror) inOrder() []*Follower {
	followers := make([]*Follower, 0, len(m.followers))
	for _, id := range slices.Sorted(maps.Keys(m.followers)) {
		followers = append(followers, m.followers[id])
	}
	return followers
}

// Apply takes one data frame. After an error the connection is of no more use.
func (m *Mirror) Apply(frame *Frame) error {
	r := wire.NewReader(frame.Payload)
	switch t := frame.Type; {
	case t.IsMessage() || t == TypeLost || t == TypeClose:
		if int(frame.Channel) >= len(m.channels) || m.channels[frame.Channel] == nil {
			return fmt.Errorf("channel %d is not open", frame.Channel)
		}
		if c := m.channels[frame.Channel]; c != abandoned {
			m.applyOnChannel(c, t, &r)
		}
	case t == TypeOpen:
		m.open(frame.Channel, &r)
	case t == TypeSnapshotEnd:
		m.endSnapshot(&r)
	case t == TypeComplete:
		for _, f := range m.inOrder() {
			f.dropAdrift(&m.delivery)
		}
	case t == TypeGap:
		m.applyGap(&r)
	default:
		return t.Unknown()
	}
	return r.Err()
}

func (m *Mirror) open(number uint32, r *wire.Reader) {
	f, topic := m.followers[readID(r)], string(r.Bytes("topic"))
	if err := message.CheckTopic(topic); err != nil {
		r.Fail("topic", err.Error())
		return
	}
	if missing := int(number) + 1 - len(m.channels); missing > 0 {
		m.channels = append(m.channels, make([]*channel, missing)...)
	}
	m.close(number)
	m.channels[number] = abandoned
	if f != nil {
		c := &channel{topic: topic, follower: f, number: number, place: len(f.channels), events: f.events[topic]}
		delete(f.events, topic)
		m.channels[number], f.channels = c, append(f.channels, c)
	}
}

func (m *Mirror) close(number uint32) {
	if c := m.channels[number]; c != nil && c != abandoned {
		f, last := c.follower, len(c.follower.channels)-1
		f.channels[last].place = c.place
		f.channels[c.place], f.channels[last] = f.channels[last], nil
		f.channels = f.channels[:last]
	}
	m.channels[number] = nil
}

func (m *Mirror) endSnapshot(r *wire.Reader) {
	f, incomplete := m.followers[readID(r)], r.Uvarint("flags")&flagIncomplete != 0
	if f == nil || r.Err() != nil {
		return
	}
	if f.marked = true; !incomplete {
		f.dropAdrift(&m.delivery)
	}
	m.delivery = message.Delivery{Notice: message.NoticeSnapshotEnd, Incomplete: incomplete}
	f.handle(&m.delivery)
}

func (m *Mirror) applyGap(r *wire.Reader) {
	id, count, cause, patterns := readID(r), r.Uvarint("count"), message.Cause(r.Byte("cause")), readPatterns(r)
	if r.Err() != nil {
		return
	}
	if id != 0 {
		if f := m.followers[id]; f != nil {
			m.gap(f, "", count, cause)
		}
		return
	}
	for _, f := range m.inOrder() {
		if slices.ContainsFunc(f.Patterns, func(own string) bool {
			return slices.ContainsFunc(patterns, func(lost string) bool { return message.Overlap(own, lost) })
		}) {
			m.gap(f, "", count, cause)
		}
	}
}

func (m *Mirror) gap(f *Follower, topic string, count uint64, cause message.Cause) {
	m.delivery = message.Delivery{Message: message.Message{Topic: topic}, Notice: message.NoticeGap, Lost: count, Cause: cause}
	f.handle(&m.delivery)
}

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
	}
	h := &m.header
	h.Read(t, r)
	switch h.Kind {
	case message.Event:
		m.applyEvent(c, r)
	case message.Image, message.Update:
		m.applyValue(c, r)
	case message.Delete:
		if _, adrift := c.follower.adrift[c.topic]; r.Err() == nil && (c.hasValue || adrift) {
			delete(c.follower.adrift, c.topic)
			c.value = value{}
			c.follower.handle(m.fill(c, h.Origin, nil, nil, nil))
		}
	default:
		r.Fail("type", "unknown kind of message")
	}
}

func (m *Mirror) applyEvent(c *channel, r *wire.Reader) {
	body := r.Rest()
	switch {
	case r.Err() != nil || !c.events.advance(position{m.header.Origin, m.header.Seq}):
	case m.header.Opaque:
		c.follower.handle(m.fill(c, m.header.Origin, nil, nil, body))
	default:
		if err := message.CheckRecord(body); err != nil {
			r.Fail("event", err.Error())
			return
		}
		m.event = message.DecodeRecord(m.event, body)
		c.follower.handle(m.fill(c, m.header.Origin, m.event, m.event, nil))
	}
}

func (m *Mirror) applyValue(c *channel, r *wire.Reader) {
	h, f := &m.header, c.follower
	known, wasStale, wasOrigin := c.hasValue, c.stale, c.origin
	repeat := known && h.Seq == c.seq && (h.Kind == message.Update || h.Origin == wasOrigin)
	var changed message.Record
	var data []byte
	switch {
	case h.Kind == message.Update:
		if !known || h.Seq < c.seq || c.opaque && !repeat || repeat && r.More() {
			r.Fail("update", "does not follow from the value held")
		}
		m.changed = c.update(r, m.changed[:0])
		changed = m.changed
	case h.Opaque:
		c.fields, c.slots, c.position = nil, nil, nil
		c.opaque, c.origin, data = true, h.Origin, r.Rest()
	default:
		c.replace(r)
		c.opaque, c.origin, changed = false, h.Origin, c.fields
	}
	if r.Err() != nil {
		c.origin = wasOrigin // for the position that is kept
		return
	}
	c.hasValue, c.seq, c.stale = true, h.Seq, h.Stale
	if !known {
		if was, adrift := f.adrift[c.topic]; adrift {
			delete(f.adrift, c.topic)
			wasOrigin, c.awaited = was.origin, was.seq
		}
	}
	if c.awaited != 0 {
		if c.origin == wasOrigin && c.seq < c.awaited {
			return
		}
		c.awaited, h.Kind, changed = 0, message.Image, c.fields
		known, repeat, wasStale = true, false, message.Disconnected
	}
	if !repeat {
		f.handle(m.fill(c, c.origin, c.fields, changed, data))
	}
	if known && c.stale != wasStale {
		f.handle(m.delivery.Status(c.topic, c.stale))
	}
}

func (m *Mirror) fill(c *channel, origin message.Origin, fields, changed message.Record, data []byte) *message.Delivery {
	d, h := &m.delivery, &m.header
	d.Topic, d.Kind, d.Stale, d.Extensions = c.topic, h.Kind, h.Stale, message.Extensions(h.Extensions)
	d.Fields, d.Changed, d.Data = fields, changed, data
	d.Origin, d.Seq, d.Time = origin, h.Seq, time.Time{}
	if h.Seq != 0 { // a delete that no publisher wrote has no identity
		d.Time = time.Unix(0, h.Time)
	}
	d.Notice, d.Cause, d.Lost, d.Incomplete = 0, message.Live, 0, false
	return d
}
