package publisher

import (
	"errors"
	"fmt"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/table"
	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

// Publish writes a message, or returns an error and changes nothing.
func (p *Publisher) Publish(a *Author, m *message.Message, now time.Duration) error {
	if p.closing.phase != open || a.ended {
		return ErrClosed
	}
	t := a.topics[m.Topic]
	if t == nil {
		var err error
		if t, err = p.newTopic(a, m.Topic); err != nil {
			return err
		}
	}
	var e message.Envelope
	familiar := p.findFamiliar(t, m)
	if err := p.encode(&e, t, m, familiar, now); err != nil {
		return fmt.Errorf("topic %q: %w", m.Topic, err)
	}
	p.lastTime = e.Time
	p.stats.Messages++
	p.Live.Spend(t.group.Append(p.block, now), now)
	if t.last.Kind == 0 && message.IsReserved(t.name) { // each reply has a topic of its own, so none is remembered
		p.floor = e.Seq
		return nil
	}
	if t.last.Kind == 0 {
		p.remember(t)
	}
	if t.follow(&e); familiar {
		p.applyFamiliar(t, m.Fields)
	} else {
		p.apply(t, &e)
	}
	a.recount(t)
	p.touch(t, now)
	return nil
}

// encode checks a message, leaves its block in p.block, and points e into that.
func (p *Publisher) encode(e *message.Envelope, t *topic, m *message.Message, familiar bool, now time.Duration) error {
	if !familiar {
		if err := m.CheckShape(); err != nil {
			return err
		}
	}
	if err := t.identify(e, m); err != nil {
		return err
	}
	if t.last.Kind == 0 && m.Kind != message.Event && message.IsReserved(t.name) {
		return errors.New("a reply must be an event")
	}
	e.Time = max(p.lastTime, p.Epoch+int64(now))
	if m.Extensions != "" || t.author.source != "" {
		if err := p.extend(e, t, m.Extensions); err != nil {
			return err
		}
	}
	data := e.Append(append(p.block[:0], block.Message))
	bodyStart, limit := len(data), p.settings.MaxMessage
	if len(m.Data) <= limit {
		data = appendBody(data, m, e.Kind)
	}
	if size := max(len(data)-1, len(m.Data)); size > limit {
		return fmt.Errorf("the message has at least %d bytes in binary form; the limit (MaxMessage) is %d", size, limit)
	}
	p.block, e.Body = data, data[bodyStart:]
	if !e.Opaque && !familiar {
		if err := message.CheckRecord(e.Body); err != nil {
			return err
		}
	}
	if e.Kind == message.Update && t.value.Exceeds(e.Body, limit-(bodyStart-1)) {
		return fmt.Errorf("the whole record would pass the limit (MaxMessage) of %d bytes", limit)
	}
	if t.author.limit > 0 {
		return t.author.checkRoom(t, e)
	}
	return nil
}

// extend gives e its extensions. Only the publisher says what the source is, and a reply has none: any standby's will do.
func (p *Publisher) extend(e *message.Envelope, t *topic, given message.Extensions) error {
	p.extensions = wire.AppendBytes(p.extensions[:0], given)
	r := wire.NewReader(p.extensions)
	message.ReadExtensions(&r)
	if p.extensions = p.extensions[:0]; !message.IsReserved(t.name) {
		p.extensions = append(p.extensions, t.author.source...)
	}
	p.extensions = append(p.extensions, given.Without(message.TagSource)...)
	e.Extensions = p.extensions
	return r.Err()
}

func appendBody(dst []byte, m *message.Message, kind message.Kind) []byte {
	if m.Data != nil {
		return append(dst, m.Data...)
	}
	if kind != message.Image {
		return m.Fields.Append(dst)
	}
	for i := range m.Fields {
		if !m.Fields[i].Value.IsNull() {
			dst = m.Fields[i : i+1].Append(dst)
		}
	}
	return dst
}

// identify sets the kind, identity and status that a message gets as the next of t.
func (t *topic) identify(e *message.Envelope, m *message.Message) error {
	last := &t.last
	e.Kind, e.Opaque, e.Stale = m.Kind, m.Data != nil, m.Stale
	e.Topic, e.Origin, e.Seq = last.Topic, last.Origin, last.Seq+1
	switch {
	case m.Kind == message.Event && last.Kind == message.Event:
		e.Base = last.Base
	case m.Kind == message.Event && last.Kind == 0:
		e.Base = last.Seq
	case m.Kind == message.Event:
		return errors.New("it carries state, so it cannot carry an event")
	case last.Kind == message.Event:
		return errors.New("it carries events, so it cannot carry state")
	case m.Kind != message.Update:
	case last.Kind != message.Image:
		e.Kind = message.Image
	case last.Opaque:
		return errors.New("it holds opaque state, which only an image can replace")
	default:
		if e.Base = last.Seq; m.Stale == message.Live {
			e.Stale = last.Stale
		}
	}
	return nil
}

// follow makes e the last message of t.
func (t *topic) follow(e *message.Envelope) {
	last := &t.last
	last.Seq, last.Time, last.Stale = e.Seq, e.Time, e.Stale
	if e.Kind == message.Event {
		last.Kind, last.Base = e.Kind, e.Base
		return
	}
	last.Kind, last.Opaque, last.Extensions = message.Image, e.Opaque, append(last.Extensions[:0], e.Extensions...)
	if e.Kind == message.Delete {
		last.Kind = message.Delete
	}
}

// apply stores the body of e.
func (p *Publisher) apply(t *topic, e *message.Envelope) {
	switch {
	case e.Kind == message.Event:
	case e.Kind == message.Delete:
		t.value = table.Table{}
	case e.Opaque:
		t.value.SetOpaque(e.Body)
	case e.Kind == message.Image:
		t.value.SetRecord(e.Body)
	default:
		p.slots, _ = t.value.Update(e.Body, p.slots[:0])
	}
}
