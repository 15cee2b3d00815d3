package relay

import (
	"slices"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/message"
)

// take is the handler of every order.
func (f *feed) take(o *order, d *message.Delivery) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if _, open := f.opened[o]; !open {
		return
	}
	if o.supply.Denied && d.Notice == 0 {
		f.setDenied(o, false)
	}
	h := f.topics[d.Topic]
	switch {
	case d.Notice != 0:
		f.takeNotice(o, h, d)
	case d.Kind == message.Event: // the cache drops those that come twice
		if f.forward(input.Message, d, d.Kind, d.Fields); h != nil {
			h.events = true
		}
	case d.Kind == message.Delete:
		if h != nil && (d.Origin != h.origin || d.Seq > h.seq) {
			if d.Seq != 0 {
				f.forward(input.Chosen, d, d.Kind, nil)
			}
			f.evict(d.Topic)
		}
	case !o.marked && h != nil && d.Origin == h.origin && d.Seq > h.seq && f.oldest(d.Topic) != nil:
		h.spare = d.Clone()
		h.carriedBy(o)
	default:
		f.takeState(d).carriedBy(o)
	}
}

func (h *held) carriedBy(o *order) {
	if !slices.Contains(h.carriers, o) {
		h.carriers = append(h.carriers, o)
	}
}

func (f *feed) takeState(d *message.Delivery) *held {
	h := f.topics[d.Topic]
	if h == nil {
		h = &held{topic: d.Topic}
		f.topics[d.Topic] = h
		f.byName.Put(d.Topic, h)
	}
	switch same := h.origin == d.Origin; {
	case same && d.Seq < h.seq:
		return h
	case same && d.Seq == h.seq+1 && d.Kind == message.Update:
		f.forward(input.Message, d, message.Update, d.Changed)
	case same && d.Seq == h.seq:
		f.setStatus(h, d.Stale)
	default:
		f.forward(input.Chosen, d, message.Image, d.Fields)
	}
	if h.origin, h.seq = d.Origin, d.Seq; h.spare != nil && (h.spare.Origin != h.origin || h.spare.Seq <= h.seq) {
		h.spare = nil
	}
	return h
}

func (f *feed) takeNotice(o *order, h *held, d *message.Delivery) {
	switch d.Notice {
	case message.NoticeStale, message.NoticeLive:
		if h != nil {
			f.setStatus(h, d.Cause)
		}
	case message.NoticeSnapshotEnd:
		o.marked, o.answered = true, true
		f.conclude(o, !d.Incomplete)
	case message.NoticeComplete:
		f.conclude(o, true)
	case message.NoticeDenied:
		if !message.HasWildcard(d.Topic) && o.answered {
			f.evict(d.Topic)
			f.emit(input.Denied, []byte(d.Topic))
		}
		if d.Topic == o.pattern {
			f.setDenied(o, true)
		}
	case message.NoticeGap:
		if d.Topic == "" {
			f.emit(input.Missed, input.Loss{Name: o.pattern, Cause: d.Cause}.Append(nil))
		} else if first := f.oldest(d.Topic); first == o || first == nil { // overlapping orders would count it twice
			f.emit(input.Missed, input.Loss{Name: d.Topic, Count: d.Lost, Cause: d.Cause, Ticks: h != nil && !h.events}.Append(nil))
		}
	}
}

func (f *feed) setDenied(o *order, denied bool) {
	if o.supply.Denied = denied; o.answered {
		f.supply(o, o.supply.Complete)
	}
}

func (f *feed) setStatus(h *held, cause message.Cause) {
	status := message.Envelope{Kind: message.Update, Stale: cause, Topic: []byte(h.topic), Origin: h.origin, Seq: h.seq, Base: h.seq}
	f.scratch = status.Append(f.scratch[:0])
	f.emit(input.Message, f.scratch)
}

func (f *feed) evict(topic string) {
	delete(f.topics, topic)
	f.byName.Delete(topic)
	f.emit(input.Evicted, []byte(topic))
}

func (f *feed) forward(as input.Kind, d *message.Delivery, kind message.Kind, fields message.Record) {
	e := message.Envelope{
		Kind: kind, Opaque: d.Data != nil, Stale: d.Stale, Topic: []byte(d.Topic), Origin: d.Origin, Seq: d.Seq,
		Time: d.Time.UnixNano(), Extensions: []byte(d.Extensions), Body: d.Data,
	}
	if kind == message.Event || kind == message.Update { // the upstream reports lost events itself
		e.Base = d.Seq - 1
	}
	f.scratch = fields.Append(e.Append(f.scratch[:0]))
	f.emit(as, f.scratch)
}
