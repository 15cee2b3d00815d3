package stream

import (
	"slices"

	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

// maxSlot is beyond any record that fits a frame, and bounds what a bad number can allocate.
const maxSlot = 1 << 22

// channel is one topic of one subscription. One with a value passes from connection to connection.
type channel struct {
	topic    string
	follower *Follower
	number   uint32
	place    int      // in follower.channels
	event    position // the last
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
	time     int64
	awaited  uint64        // if not 0, the handler has this sequence from an earlier connection, and sees nothing older
	stale    message.Cause // as the server says
	shown    message.Cause // as the handler was told
	hasValue bool
	opaque   bool
	torn     bool // a malformed frame has left the fields half changed
	adrift   bool // it is from an earlier connection
}

// replace reads the slots of an image, reusing the names that have not changed. It reports whether any field differs.
func (v *value) replace(r *wire.Reader) (differs bool) {
	held := v.fields
	v.fields, v.slots, v.position = v.fields[:0], v.slots[:0], v.position[:0]
	for r.More() {
		var was message.Field
		if at := len(v.fields); at < len(held) {
			was = held[at]
		}
		field := v.readSlot(r)
		if differs = differs || *field != was; field.Value.IsNull() {
			r.Fail("image", "has a null field")
		}
	}
	return differs || len(v.fields) != len(held)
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
	if _, plain := field.Value.ReadNumber(r); !plain {
		field.Value.Read(r)
	}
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
