package stream

import (
	"fmt"
	"maps"
	"slices"

	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

// Mirror applies data frames to the subscriber's copy of each topic, and calls
// the handlers. One goroutine owns it. The zero value is ready for use.
type Mirror struct {
	// Answered, if set, is told the token of each checkpoint.
	Answered func(token uint64)

	followers map[uint32]*Follower
	ordered   []*Follower // by id; nil when it must be made again
	channels  []*channel
	lagging   bool

	header         Header
	delivery       message.Delivery
	event, changed message.Record
}

// Follow directs the frames of a subscription to f.
func (m *Mirror) Follow(id uint32, f *Follower) {
	if m.followers == nil {
		m.followers = map[uint32]*Follower{}
	}
	m.followers[id], m.ordered, f.Marked = f, nil, false
}

// Forget frees all that is held for a subscription. Its frames still on the way are skipped.
func (m *Mirror) Forget(id uint32) {
	if f := m.followers[id]; f != nil {
		for _, c := range f.channels {
			m.channels[c.number] = abandoned
		}
		f.channels, f.adrift, f.past, m.ordered = nil, nil, past{}, nil
		delete(m.followers, id)
	}
}

// Disconnect tells each follower that its state is stale, then forgets
// the connection. They may be followed again on the next.
func (m *Mirror) Disconnect() {
	for _, f := range m.inOrder() {
		if f.adrift == nil {
			f.adrift = map[string]*channel{}
		}
		for _, c := range f.channels {
			f.past.put(c)
			if c.event = (position{}); c.hasValue {
				c.adrift, f.adrift[c.topic] = true, c
				m.showStatus(c)
			}
		}
		f.channels = nil
	}
	m.followers, m.ordered, m.channels, m.lagging = nil, nil, nil, false
}

// SetLagging shows all live state as stale, or ends that.
func (m *Mirror) SetLagging(lagging bool) {
	if m.lagging != lagging {
		m.lagging = lagging
		m.showAllStatus()
	}
}

func (m *Mirror) showAllStatus() {
	for _, f := range m.inOrder() {
		for _, c := range f.channels {
			m.showStatus(c)
		}
	}
}

func (m *Mirror) inOrder() []*Follower {
	if m.ordered == nil {
		for _, id := range slices.Sorted(maps.Keys(m.followers)) {
			m.ordered = append(m.ordered, m.followers[id])
		}
	}
	return m.ordered
}

// Apply takes one data frame. After an error the connection is of no more use.
func (m *Mirror) Apply(frame *Frame) error {
	r := wire.NewReader(frame.Payload)
	switch t := frame.Type; {
	case t.IsMessage() || t == TypeLost || t == TypeClose || t == TypeSame:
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
		m.complete()
	case t == TypeCheckpoint:
		m.checkpoint(&r)
	case t == TypeDenied:
		m.deny(&r)
	case t == TypeGap:
		m.applyGap(&r)
	default:
		return t.Unknown()
	}
	return r.Err()
}

func (m *Mirror) open(number uint32, r *wire.Reader) {
	f, topic := m.followers[readID(r)], readText(r, "topic")
	if err := message.CheckTopic(topic); err != nil {
		r.Fail("topic", err.Error())
		return
	}
	if missing := int(number) + 1 - len(m.channels); missing > 0 {
		m.channels = append(m.channels, make([]*channel, missing)...)
	}
	m.close(number)
	if m.channels[number] = abandoned; f == nil {
		return
	}
	c := &channel{topic: topic, follower: f, number: number, place: len(f.channels)}
	if old := f.adrift[topic]; old != nil {
		c.value, old.value, f.adrift[topic] = old.value, value{}, c
	}
	m.channels[number], f.channels = c, append(f.channels, c)
}

func (m *Mirror) close(number uint32) {
	if c := m.channels[number]; c != nil && c != abandoned {
		f, last := c.follower, len(c.follower.channels)-1
		f.past.put(c)
		f.channels[last].place = c.place
		f.channels[c.place], f.channels[last] = f.channels[last], nil
		f.channels = f.channels[:last]
	}
	m.channels[number] = nil
}
