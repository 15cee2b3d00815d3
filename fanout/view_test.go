package fanout_test

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

// value is a topic's state in its simplest form. An opaque body is the field "".
type value map[string]message.Value

func valueOf(m *message.Message) value {
	if m.Data != nil {
		return value{"": message.Bytes(m.Data)}
	}
	return value{}.with(m.Fields)
}

func (v value) with(changed message.Record) value {
	next := value{}
	maps.Copy(next, v)
	for _, field := range changed {
		if next[field.Name] = field.Value; field.Value.IsNull() {
			delete(next, field.Name)
		}
	}
	return next
}

// only returns the selected fields. An opaque body has none to select.
func (v value) only(fields []string) value {
	if v == nil || fields == nil {
		return v
	}
	selected := maps.Clone(v)
	maps.DeleteFunc(selected, func(name string, _ message.Value) bool { return name != "" && !slices.Contains(fields, name) })
	return selected
}

// view is what an application makes of one subscription. It fails the test on anything that no stream may hold.
type view struct {
	rig        *rig
	request    fanout.Request
	id         uint32
	born       time.Time
	moved      bool
	reselected bool
	selections [][]string // all that it has had
	breaks     int
	follower   stream.Follower
	ended      *stream.Reason
	observe    message.Handler

	log    []*message.Delivery
	values map[string]value
	stale  map[string]message.Cause
	marks  int
	marked bool            // on this connection
	imaged map[string]bool // in this connection's snapshot
}

func newView(r *rig, request fanout.Request) *view {
	v := &view{rig: r, request: request, values: map[string]value{}, stale: map[string]message.Cause{}, imaged: map[string]bool{}}
	v.observe = func(d *message.Delivery) { v.log = append(v.log, d.Clone()) }
	v.follower.Patterns, v.follower.EveryTick, v.follower.Handler = request.Patterns, request.EveryTick, v.handle
	v.born, v.selections = r.network.Now(), [][]string{request.Fields}
	v.follower.Selective.Store(request.Fields != nil)
	return v
}

func (v *view) disconnected() {
	v.marked, v.imaged, v.breaks = false, map[string]bool{}, v.breaks+1
}

func (v *view) wants(topic string) bool {
	return slices.ContainsFunc(v.request.Patterns, func(pattern string) bool { return message.Match(pattern, topic) })
}

func (v *view) must(holds bool, d *message.Delivery, fault string) {
	if !holds {
		v.rig.t.Fatalf("subscription %v: %s: %s", v.request, fault, d.AppendJSON(nil))
	}
}

func (v *view) handle(d *message.Delivery) {
	v.must(d.Topic == "" || v.wants(d.Topic), d, "not asked for")
	switch d.Notice {
	case message.NoticeSnapshotEnd:
		v.must(!v.marked, d, "a second mark")
		v.marked, v.marks = true, v.marks+1
	case message.NoticeStale, message.NoticeLive:
		v.must(v.values[d.Topic] != nil, d, "status without a value")
		v.stale[d.Topic] = d.Cause
	case message.NoticeDenied:
		delete(v.values, d.Topic)
		delete(v.stale, d.Topic)
		delete(v.imaged, d.Topic)
	case message.NoticeGap, message.NoticeComplete:
	default:
		v.handleMessage(d)
	}
	v.observe(d)
}

func (v *view) handleMessage(d *message.Delivery) {
	if !v.marked {
		v.must(d.Kind == message.Image || d.Kind == message.Delete, d, "a change before the mark")
		v.must(!v.imaged[d.Topic], d, "twice in a snapshot")
		v.imaged[d.Topic] = true
	}
	held := v.values[d.Topic]
	switch d.Kind {
	case message.Event:
		return
	case message.Delete:
		v.must(held != nil, d, "a delete without a value")
		delete(v.values, d.Topic)
		delete(v.stale, d.Topic)
		return
	case message.Update:
		v.must(held != nil && maps.Equal(held.with(d.Changed), valueOf(&d.Message)), d, "the changed fields do not lead to the record")
	}
	v.values[d.Topic], v.stale[d.Topic] = valueOf(&d.Message), d.Stale
}

// story is the log in short form, and clears it.
func (v *view) story() (lines []string) {
	for _, d := range v.log {
		words := []string{d.Notice.String(), d.Kind.String(), d.Topic, d.Cause.String(), d.Stale.String()}
		if len(d.Changed) > 0 {
			words = append(words, d.Changed.String())
		}
		if d.Lost > 0 {
			words = append(words, message.Int(int64(d.Lost)).String())
		}
		if d.Incomplete {
			words = append(words, "incomplete")
		}
		lines = append(lines, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	v.log = nil
	return lines
}

// numbers lists the field n of the messages in the log.
func (v *view) numbers(topic string) (numbers []int) {
	for _, d := range v.log {
		if n, ok := d.Fields.Get("n").Int(); ok && d.Topic == topic {
			numbers = append(numbers, int(n))
		}
	}
	return numbers
}

func upTo(last int) (numbers []int) {
	for n := range last {
		numbers = append(numbers, n+1)
	}
	return numbers
}
