// Package table holds the current value of one topic from one origin, and which
// update last touched each field. Publishers and caches both keep their state in it.
package table

import (
	"slices"
	"unique"
	"unsafe"

	"github.com/spillway/spillway/internal/grow"
	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

const (
	// Up to this many slots, scanning on from the last match beats a map.
	scanLimit = 48
	// Removed fields may outnumber the others by this many before the slots are renumbered.
	vacancySlack = 32
)

// Version counts the updates since the slots were last numbered.
type Version uint32

// Slot is one field. A removed field stays as null, so that a reader who is behind can be told.
type Slot struct {
	message.Field
	Changed Version // the last update to touch it
	Added   Version // the last update to find it absent
}

// Table is a record or an opaque body. The zero value is an empty record.
// Every body given to it must have passed [message.CheckRecord].
type Table struct {
	Slots   []Slot
	Data    []byte // not nil if the value is opaque
	index   map[string]int32
	Version Version
	vacant  int32
	size    int32 // a bound on the binary form of all the slots
}

// SetOpaque replaces the value with a copy of data.
func (t *Table) SetOpaque(data []byte) {
	reuse := t.Data[:0]
	if reuse == nil || cap(reuse) > 2*len(data)+64 {
		reuse = make([]byte, 0, len(data))
	}
	*t = Table{Data: append(reuse, data...)}
}

// SetRecord replaces the value with a record, leaving out its null fields.
func (t *Table) SetRecord(body []byte) {
	t.Data, t.Version = nil, 0
	// An image usually has the shape of the one before, so the slots are kept as far as they agree.
	r, kept := wire.NewReader(body), 0
	for ; r.More() && kept < len(t.Slots); kept++ {
		next, slot := r, &t.Slots[kept]
		if string(next.Bytes("field name")) != slot.Name {
			break
		}
		t.set(slot, &next)
		slot.Changed, slot.Added, r = 0, 0, next
	}
	if kept < len(t.Slots) {
		t.Slots = slices.Clone(t.Slots[:kept])
		t.recount()
	}
	if r.More() {
		t.apply(&r, nil)
		t.Slots, t.index = slices.Clone(t.Slots), nil // growing leaves up to half unused
	}
	if t.vacant > 0 {
		t.renumber()
	}
}

// Update applies changed fields to a record and appends the numbers of their slots to touched.
// If renumbered is true, those numbers and all earlier ones are void, and readers need an image.
func (t *Table) Update(body []byte, touched []int32) (_ []int32, renumbered bool) {
	t.Version++
	r := wire.NewReader(body)
	t.apply(&r, &touched)
	if int(t.vacant) > len(t.Slots)/2+vacancySlack || t.Version == ^Version(0) {
		t.renumber()
		return touched, true
	}
	return touched, false
}

func (t *Table) apply(r *wire.Reader, touched *[]int32) {
	for at := -1; r.More(); {
		name := r.Bytes("field name")
		if at = t.find(name, at+1); at < 0 {
			at = t.add(string(name))
		}
		slot := &t.Slots[at]
		if slot.Value.IsNull() {
			slot.Added = t.Version
		}
		if touched != nil && slot.Changed != t.Version {
			*touched = append(*touched, int32(at))
		}
		slot.Changed = t.Version
		t.set(slot, r)
	}
}

func (t *Table) set(slot *Slot, r *wire.Reader) {
	if grown, plain := slot.Value.ReadNumber(r); plain {
		t.size += int32(grown)
		return
	}
	t.count(slot, -1)
	slot.Value.Read(r)
	t.count(slot, +1)
}

// Overwrite sets a slot without noting the change, for an owner that has no readers to bring up to date.
func (t *Table) Overwrite(at int, value *message.Value) {
	slot := &t.Slots[at]
	t.count(slot, -1)
	slot.Value = *value
	t.count(slot, +1)
}

func (t *Table) count(slot *Slot, sign int32) {
	if slot.Value.IsNull() {
		t.vacant += sign
	} else {
		t.size += sign * int32(2+len(slot.Name)+slot.Value.MaxSize())
	}
}

// find returns the slot with the name, or -1. Fields tend to come in order, so it tries from hint.
func (t *Table) find(name []byte, hint int) int {
	if hint < len(t.Slots) && t.Slots[hint].Name == string(name) {
		return hint
	}
	if len(t.Slots) > scanLimit {
		return t.lookUp(name)
	}
	for at := range t.Slots {
		if at += hint; at >= len(t.Slots) {
			at -= len(t.Slots)
		}
		if t.Slots[at].Name == string(name) {
			return at
		}
	}
	return -1
}

// lookUp makes the index when it is first needed, which is never while fields come in order and without gaps.
func (t *Table) lookUp(name []byte) int {
	if t.index == nil {
		t.index = make(map[string]int32, 2*len(t.Slots))
		for at := range t.Slots {
			t.index[t.Slots[at].Name] = int32(at + 1)
		}
	}
	return int(t.index[string(name)]) - 1
}

// add shares the name with other tables, which saves memory and keeps it in the processor's cache.
func (t *Table) add(name string) int {
	name = unique.Make(name).Value()
	t.Slots = append(grow.Room(t.Slots, 1), Slot{Field: message.Field{Name: name}})
	t.vacant++
	if t.index != nil {
		t.index[name] = int32(len(t.Slots))
	}
	return len(t.Slots) - 1
}

func (t *Table) renumber() {
	t.Slots = slices.Clone(slices.DeleteFunc(t.Slots, func(s Slot) bool { return s.Value.IsNull() }))
	for at := range t.Slots {
		t.Slots[at].Changed, t.Slots[at].Added = 0, 0
	}
	t.Version = 0
	t.recount()
}

// recount rebuilds all that is derived from the slots.
func (t *Table) recount() {
	t.vacant, t.size, t.index = 0, 0, nil
	for at := range t.Slots {
		t.count(&t.Slots[at], +1)
	}
}

// AppendBody appends the whole value in binary form.
func (t *Table) AppendBody(dst []byte) []byte {
	for at := range t.Slots {
		if slot := &t.Slots[at]; !slot.Value.IsNull() {
			dst = slot.Value.Append(wire.AppendBytes(dst, slot.Name))
		}
	}
	return append(dst, t.Data...)
}

// AppendFields appends the fields of the record.
func (t *Table) AppendFields(dst message.Record) message.Record {
	for at := range t.Slots {
		if slot := &t.Slots[at]; !slot.Value.IsNull() {
			dst = append(dst, slot.Field)
		}
	}
	return dst
}

// MaxSize is an upper bound, a few bytes a field too high, on what AppendBody appends.
func (t *Table) MaxSize() int { return int(t.size) + len(t.Data) }

// Exceeds reports whether the value would be longer than limit in binary form after an update.
func (t *Table) Exceeds(update []byte, limit int) bool {
	if t.MaxSize()+len(update) <= limit {
		return false
	}
	trial := Table{Slots: slices.Clone(t.Slots), Version: t.Version}
	trial.recount()
	trial.Update(update, nil)
	return len(trial.AppendBody(nil)) > limit
}

// Memory estimates the bytes of heap that the value holds.
func (t *Table) Memory() int {
	const indexEntry = 40
	return cap(t.Slots)*int(unsafe.Sizeof(Slot{})) + len(t.index)*indexEntry + int(t.size) + cap(t.Data)
}

// Warm loads the first slots, all at once. Its result only keeps the compiler from leaving that out.
func (t *Table) Warm() (sum Version) {
	const most = 32
	for at := range min(len(t.Slots), most) {
		sum += t.Slots[at].Changed
	}
	return sum
}
