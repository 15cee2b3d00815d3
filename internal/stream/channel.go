package stream

import (
	"slices"

	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

// maxSlot is beyond any record that fits a frame, and bounds what a bad number can allocate.
const maxSlot = 1 << 22

// channel is one topic of one subscription.
type channel struct {
	topic    string
	follower *Follower
	number   uint32
	place    int // in follower.channels
	events   recent
	value
}

// abandoned stands for a channel whose subscription has ended here.
var abandoned = new(channel)

// value is the subscriber's copy of a topic's state.
type value struct {
	fields   message.Record
	slots    []int32 // the slot of each field
	position []int32 // by slot: the place of its field plus one, or 0
	origin   message.Origin
	seq      uint64
	awaited  uint64 // if not 0, the handler has this sequence from an earlier connection, and sees nothing older
	stale    message.Cause
	hasValue bool
	opaque   bool
}

// replace reads the slots of an image, reusing the names that have not changed.
func (v *value) replace(r *wire.Reader) {
	v.fields, v.slots, v.position = v.fields[:0], v.slots[:0], v.position[:0]
	for r.More() {
		if v.readSlot(r).Value.IsNull() {
			r.Fail("image", "has a null field")
		}
	}
}

// update reads changed slots, and appends their fields to changed.
func (v *value) update(r *wire.Reader, changed message.Record) message.Record {
	removed := false
	for r.More() {
		field := v.readSlot(r)
		changed, removed = append(changed, *field), removed || field.Value.IsNull()
	}
	if removed {
		v.compact()
	}
	return changed
}

func (v *value) readSlot(r *wire.Reader) *message.Field {
	key := readBelow(r, "slot", maxSlot<<1)
	slot, named := int(key>>1), key&1 != 0
	if slot >= len(v.position) {
		v.position = append(v.position, make([]int32, slot+1-len(v.position))...)
	}
	if v.position[slot] == 0 {
		if !named {
			r.Fail("slot", "has no name yet")
		}
		v.fields, v.slots = slices.Grow(v.fields, 1)[:len(v.fields)+1], append(v.slots, int32(slot))
		v.position[slot] = int32(len(v.fields))
	}
	field := &v.fields[v.position[slot]-1]
	if named {
		if name := message.ReadFieldName(r); string(name) != field.Name {
			field.Name = string(name)
		}
	}
	field.Value.Read(r)
	return field
}

func (v *value) compact() {
	kept := 0
	for at, slot := range v.slots {
		v.position[slot] = 0
		if !v.fields[at].Value.IsNull() {
			v.fields[kept], v.slots[kept] = v.fields[at], slot
			kept++
			v.position[slot] = int32(kept)
		}
	}
	v.fields, v.slots = v.fields[:kept], v.slots[:kept]
}
