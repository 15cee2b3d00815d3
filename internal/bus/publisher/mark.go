package publisher

import (
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/message"
)

// Marking is a change of status that is working its way through the topics.
type Marking struct {
	pattern string
	cause   message.Cause
	whole   bool     // it is of the publisher itself too, which has yet to be said
	next    []*topic // in each group that is left
}

// Done reports whether every topic has been visited.
func (m *Marking) Done() bool { return len(m.next) == 0 }

// StartMarking prepares to give a status to every value that is now held and matches a pattern.
func (p *Publisher) StartMarking(pattern string, cause message.Cause) (*Marking, error) {
	if err := message.CheckPattern(pattern); err != nil {
		return nil, err
	}
	m := &Marking{pattern: pattern, cause: cause, whole: pattern == ">" || pattern == message.Sources}
	if !message.HasWildcard(pattern) {
		m.next = append(m.next, p.topics[pattern])
		return m, nil
	}
	for _, g := range p.groups {
		m.next = append(m.next, g.newest)
	}
	return m, nil
}

// Mark takes one step of a marking, which like any write is charged to p.Live.
func (p *Publisher) Mark(m *Marking, now time.Duration) error {
	if p.closing.phase != open {
		return ErrClosed
	}
	if m.whole {
		m.whole = false
		p.declare(m.cause, now)
	}
	for step := 0; step < stepTopics && !m.Done(); step++ {
		t := m.next[0]
		if t == nil {
			m.next = m.next[1:]
			continue
		}
		if m.next[0] = t.older; t.name == m.pattern {
			m.next = nil
		}
		if t.last.Kind == message.Image && t.last.Stale != m.cause && message.Match(m.pattern, t.name) {
			t.last.Stale = m.cause
			status := t.last
			status.Kind, status.Opaque, status.Base = message.Update, false, status.Seq
			p.block = status.Append(append(p.block[:0], block.Message))
			p.Live.Spend(t.group.Append(p.block, now), now)
		}
	}
	return nil
}
