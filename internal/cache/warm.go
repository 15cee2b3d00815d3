package cache

import (
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/message"
)

// Warm loads the topics and records that some inputs speak of, and appends the topics. It changes nothing.
func (c *Cache) Warm(inputs []input.Input, topics []*Topic) []*Topic {
	for i := range inputs {
		// An envelope starts with its flags and its topic. A wrong guess only wastes a look.
		if p := inputs[i].Payload; len(p) > 2 && len(p) > 2+int(p[1]) {
			if t := c.topics[string(p[2:2+int(p[1])])]; t != nil {
				topics = append(topics, t)
			}
		}
	}
	for _, t := range topics {
		if t.first != nil {
			c.warmed += t.first.Seq
		}
	}
	for _, t := range topics {
		if r := t.first; r != nil && r.kind == message.Image && len(r.Slots) > 0 {
			c.warmed += uint64(r.Slots[0].Changed+r.Slots[len(r.Slots)/2].Changed+r.Slots[len(r.Slots)-1].Changed) + uint64(r.memory)
		}
	}
	return topics
}
