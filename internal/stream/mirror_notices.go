package stream

import (
	"maps"
	"slices"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

func (m *Mirror) notify(f *Follower, notice message.Notice, topic string) {
	m.delivery = message.Delivery{Message: message.Message{Topic: topic}, Notice: notice}
	f.handle(&m.delivery)
}

func (m *Mirror) endSnapshot(r *wire.Reader) {
	f, incomplete := m.followers[readID(r)], r.Uvarint("flags")&flagIncomplete != 0
	place := fanout.Checkpoint{Epoch: r.Uint64("epoch"), Events: r.Uvarint("event position")}
	if f == nil || r.Err() != nil {
		return
	}
	if f.Place, f.Marked, f.incomplete = place, true, incomplete; !incomplete {
		m.dropAdrift(f)
	}
	m.delivery = message.Delivery{Notice: message.NoticeSnapshotEnd, Incomplete: incomplete}
	f.handle(&m.delivery)
}

func (m *Mirror) complete() {
	for _, f := range m.inOrder() {
		if f.Marked && f.incomplete {
			f.incomplete = false
			m.dropAdrift(f)
			m.notify(f, message.NoticeComplete, "")
		}
	}
}

// dropAdrift follows word that no topic is missing: what has not come again was deleted meanwhile.
func (m *Mirror) dropAdrift(f *Follower) {
	for _, topic := range slices.Sorted(maps.Keys(f.adrift)) {
		f.adrift[topic].value = value{}
		m.delivery = message.Delivery{Message: message.Message{Topic: topic, Kind: message.Delete}}
		f.handle(&m.delivery)
	}
	f.adrift = nil
}

func (m *Mirror) checkpoint(r *wire.Reader) {
	token, at := r.Uvarint("token"), readCheckpoint(r)
	if r.Err() != nil {
		return
	}
	for _, f := range m.inOrder() {
		if f.Marked && at.Epoch != 0 {
			events := at.Events
			if at.Epoch == f.Place.Epoch {
				events = max(events, f.Place.Events)
			}
			f.Place, f.Heard = fanout.Checkpoint{Epoch: at.Epoch, State: at.State, Events: events}, token
		}
		if f.awaiting && f.Selective.Load() {
			m.stopAwaiting(f)
		}
	}
	if m.Answered != nil {
		m.Answered(token)
	}
}

// stopAwaiting is for a selection of fields, where the awaited change may be one that is never sent.
func (m *Mirror) stopAwaiting(f *Follower) {
	f.awaiting = false
	for _, c := range f.channels {
		if c.awaited != 0 && !c.adrift && !c.opaque {
			c.awaited, m.header = 0, Header{Kind: message.Image, Seq: c.seq, Time: c.time}
			m.showValue(c, c.fields, nil)
			m.showStatus(c)
		}
	}
}

func (m *Mirror) deny(r *wire.Reader) {
	f, number, name := m.followers[readID(r)], readBelow(r, "channel", MaxChannel+1), readText(r, "topic")
	if f == nil || r.Err() != nil {
		return
	}
	if number != 0 && int(number) < len(m.channels) {
		m.close(uint32(number))
	}
	if c := f.adrift[name]; c != nil {
		c.value = value{}
		delete(f.adrift, name)
	}
	f.Place.State = 0
	m.notify(f, message.NoticeDenied, name)
}

func (m *Mirror) applyGap(r *wire.Reader) {
	id, count, cause, patterns := readID(r), r.Uvarint("count"), message.Cause(r.Byte("cause")), readList(r, "patterns")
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
