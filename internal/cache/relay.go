package cache

import (
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/message"
)

func (c *Cache) applyChosen(from *source, e *message.Envelope) error {
	err := c.applyEnvelope(from, input.Message, e)
	if t := c.topics[string(e.Topic)]; t != nil && t.records != nil {
		if chosen := t.recordOf(e.Origin); chosen != t.records || chosen.next != nil {
			c.dropState(t.Name, chosen)
		}
	}
	return err
}

// dropState forgets a topic's values and deletes, except one.
func (c *Cache) dropState(name string, except *record) {
	t := c.Pin(name)
	defer c.Unpin(t)
	for r := t.records; r != nil; {
		if r == except {
			r = r.next
		} else {
			c.drop(r)
			r = t.records
		}
	}
}

func (c *Cache) sweep(s *source) {
	s.each(func(r *record) {
		if r.kind == message.Event && r.seen != s.refreshes {
			c.drop(r)
		}
	})
	s.refreshes++
}
