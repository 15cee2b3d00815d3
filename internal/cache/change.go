package cache

import (
	"time"

	"github.com/spillway/spillway/message"
)

// StatusOnly is the kind of a change in which state only becomes stale or live.
const StatusOnly message.Kind = 0

// Change is an event, or what has just happened to a topic's state.
// It is valid only during the call that passes it.
type Change struct {
	Topic *Topic
	Kind  message.Kind
	Event *message.Envelope // of an event
	// Encoded is the event in binary form, or nil if that is the input in hand.
	Encoded []byte

	// Of state, whose new value is Topic.State():
	Touched  []int32 // the slots that an update touched
	Merged   uint64  // the changes before this one that a link merged into it
	HadValue bool
	WasStale message.Cause
}

// Opaque reports whether the change has a body that is not a record.
func (c *Change) Opaque() bool {
	return c.Kind == message.Event && c.Event.Opaque || c.Kind == message.Image && c.Topic.State().Data != nil
}

// Presenter turns changes into deliveries. The zero value is ready for use.
type Presenter struct {
	delivery               message.Delivery
	event, fields, touched message.Record
}

// Present hands over the message of a change, then any notice that it is stale or live.
func (p *Presenter) Present(change *Change, handle message.Handler) {
	d, name := &p.delivery, change.Topic.Name
	switch change.Kind {
	case message.Event:
		handle(p.fillEvent(name, change.Event))
		return
	case message.Delete:
		deletion := change.Topic.Deletion()
		handle(p.identify(change, &deletion))
		return
	case message.Image, message.Update:
		handle(p.fillState(change))
	}
	if stale := change.Topic.State().Stale; change.HadValue && stale != change.WasStale {
		handle(d.Status(name, stale))
	}
}

func (p *Presenter) fillEvent(topic string, e *message.Envelope) *message.Delivery {
	d := &p.delivery
	*d = message.Delivery{}
	d.Topic, d.Kind, d.Extensions = topic, message.Event, message.Extensions(e.Extensions)
	d.Origin, d.Seq, d.Time = e.Origin, e.Seq, time.Unix(0, e.Time)
	if e.Opaque {
		d.Data = e.Body
	} else {
		p.event = message.DecodeRecord(p.event, e.Body)
		d.Fields, d.Changed = p.event, p.event
	}
	return d
}

func (p *Presenter) identify(change *Change, state *State) *message.Delivery {
	d := &p.delivery
	*d = message.Delivery{}
	d.Topic, d.Kind, d.Stale, d.Extensions = change.Topic.Name, change.Kind, state.Stale, state.Extensions
	if state.Seq != 0 {
		d.Origin, d.Seq, d.Time = state.Origin, state.Seq, time.Unix(0, state.Time)
	}
	return d
}

func (p *Presenter) fillState(change *Change) *message.Delivery {
	state := change.Topic.State()
	d := p.identify(change, state)
	if d.Data = state.Data; d.Data != nil {
		return d
	}
	p.fields = state.AppendFields(p.fields[:0])
	d.Fields, d.Changed = p.fields, p.fields
	if change.Kind == message.Update {
		p.touched = p.touched[:0]
		for _, slot := range change.Touched {
			p.touched = append(p.touched, state.Slots[slot].Field)
		}
		d.Changed = p.touched
	}
	return d
}
