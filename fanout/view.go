package fanout

import (
	"math"
	"slices"

	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/internal/table"
	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

// view is a format and a selection of fields. All who have the same share each encoded body.
type view struct {
	viewKey
	fields   map[string]struct{} // nil for all
	users    int
	verbatim VerbatimFormat // the format, if it is one

	// Of the change in hand, if stamp is the engine's:
	stamp uint64
	at    address // 0 until it is encoded
	moot  bool    // it touches no selected field
}

type viewKey struct {
	format    Format
	names     string
	namesOnly bool
}

type views struct {
	all   []view
	index map[viewKey]uint16
	free  []uint16

	slots []int32 // scratch
	body  []byte
}

// maxViews leaves room for every format without a selection.
const maxViews = math.MaxUint16 - 256

// use returns the number of a view, which stays until released.
func (vs *views) use(format Format, fields []string, namesOnly bool) (uint16, error) {
	fields = slices.Clone(fields)
	slices.Sort(fields)
	fields = slices.Compact(fields)
	var names []byte
	for _, name := range fields {
		names = wire.AppendBytes(names, name)
	}
	key := viewKey{format, string(names), namesOnly}
	number, known := vs.index[key]
	if !known {
		if len(fields) > 0 && len(vs.index) >= maxViews {
			return 0, &LimitError{"", maxViews, "different selections of fields"}
		}
		if last := len(vs.free) - 1; last >= 0 {
			number, vs.free = vs.free[last], vs.free[:last]
		} else {
			number, vs.all = uint16(len(vs.all)), append(vs.all, view{})
		}
		vs.all[number] = view{viewKey: key}
		vs.all[number].verbatim, _ = format.(VerbatimFormat)
		for _, name := range fields {
			setIn(&vs.all[number].fields, name, struct{}{})
		}
		setIn(&vs.index, key, number)
	}
	vs.all[number].users++
	return number, nil
}

func (vs *views) release(number uint16) {
	v := &vs.all[number]
	if v.users--; v.users == 0 {
		delete(vs.index, v.viewKey)
		*v, vs.free = view{}, append(vs.free, number)
	}
}

// useView counts a selection against the client's limit.
func (c *Client) useView(fields []string, namesOnly bool) (uint16, error) {
	number, err := c.engine.views.use(c.format, fields, namesOnly)
	if err != nil || number == c.view {
		return number, err
	}
	if setIn(&c.selections, number, c.selections[number]+1); len(c.selections) > MaxSelections {
		c.releaseView(number)
		return 0, &LimitError{"", MaxSelections, "different selections of fields per client"}
	}
	return number, nil
}

func (c *Client) releaseView(number uint16) {
	if c.engine.views.release(number); number != c.view {
		if c.selections[number]--; c.selections[number] == 0 {
			deleteFrom(&c.selections, number)
		}
	}
}

func (v *view) selects(name string) bool {
	_, selected := v.fields[name]
	return selected || v.fields == nil
}

// ignores reports whether a change makes no difference to the view.
func (v *view) ignores(change *cache.Change) bool {
	if v.namesOnly {
		return change == nil || change.Kind != message.Event && change.HadValue == (change.Topic.State() != nil)
	}
	if v.fields == nil || change == nil || change.Kind != message.Update {
		return false
	}
	state := change.Topic.State()
	return state.Stale == change.WasStale && !slices.ContainsFunc(change.Touched, func(at int32) bool { return v.selects(state.Slots[at].Name) })
}

func (vs *views) appendChange(dst []byte, v *view, f *frame, change *cache.Change) []byte {
	if f.kind == frameLost && change != nil {
		return v.format.(ReplicaFormat).AppendPosition(dst, change.Event, change.Kind == message.Delete)
	}
	if f.kind == frameLost {
		return v.format.AppendLost(dst, f.number, f.cause)
	}
	switch change.Kind {
	case message.Event:
		return vs.appendEvent(dst, v, change.Event)
	case message.Update:
		state, touched := change.Topic.State(), change.Touched
		if v.fields != nil {
			vs.slots = slices.DeleteFunc(append(vs.slots[:0], touched...), func(at int32) bool { return !v.selects(state.Slots[at].Name) })
			touched = vs.slots
		}
		return v.format.AppendUpdate(dst, state, touched, f.since)
	case cache.StatusOnly:
		return v.format.AppendUpdate(dst, change.Topic.State(), nil, f.since)
	default:
		return vs.appendWhole(dst, v, change.Topic)
	}
}

func (vs *views) appendEvent(dst []byte, v *view, event *message.Envelope) []byte {
	if v.namesOnly {
		return v.format.AppendEvent(dst, &message.Envelope{Kind: message.Event, Topic: event.Topic, Seq: 1})
	}
	if v.fields == nil || event.Opaque {
		return v.format.AppendEvent(dst, event)
	}
	vs.body = vs.body[:0]
	var value message.Value
	for r := wire.NewReader(event.Body); r.More(); {
		start, name := r.Offset(), r.Bytes("field name")
		value.Read(&r)
		if _, selected := v.fields[string(name)]; selected {
			vs.body = append(vs.body, event.Body[start:r.Offset()]...)
		}
	}
	whole := event.Body
	event.Body = vs.body
	dst = v.format.AppendEvent(dst, event)
	event.Body = whole
	return dst
}

// appendWhole appends a topic's image, or its delete if it has no value.
func (vs *views) appendWhole(dst []byte, v *view, t *cache.Topic) []byte {
	state := t.State()
	switch {
	case v.namesOnly && state == nil:
		return v.format.AppendDelete(dst, &cache.State{})
	case v.namesOnly:
		return v.format.AppendImage(dst, &cache.State{Seq: 1}, nil)
	case state == nil:
		return v.format.AppendDelete(dst, new(t.Deletion()))
	}
	return v.format.AppendImage(dst, state, vs.pick(v, state, func(slot *table.Slot) bool { return !slot.Value.IsNull() }))
}

// appendMerged appends all that has changed since a version. A field that was added
// and removed meanwhile is sent too: it may have been there before that.
func (vs *views) appendMerged(dst []byte, v *view, state *cache.State, since table.Version) []byte {
	return v.format.AppendUpdate(dst, state, vs.pick(v, state, func(slot *table.Slot) bool { return slot.Changed > since }), since)
}

func (vs *views) pick(v *view, state *cache.State, wanted func(*table.Slot) bool) []int32 {
	vs.slots = vs.slots[:0]
	for at := range state.Slots {
		if slot := &state.Slots[at]; wanted(slot) && (v.fields == nil || v.selects(slot.Name)) {
			vs.slots = append(vs.slots, int32(at))
		}
	}
	return vs.slots
}
