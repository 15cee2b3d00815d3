package cache

import (
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/message"
)

// Warm loads the topics and records that some inputs speak of. It has a place for the
// topic of each, which may hold a guess, and is left nil if there is none. It changes nothing else.
func (c *Cache) Warm(inputs []input.Input, topics []*Topic) {
	for i, t := range topics {
		// An envelope starts with its flags and its topic. A wrong guess only wastes a look.
		if p := inputs[i].Payload; (t == nil || t.pins == 0) && len(p) > 2 && len(p) > 2+int(p[1]) {
			topics[i] = c.topics[string(p[2:2+int(p[1])])]
		}
	}
	for _, t := range topics {
		if t != nil && t.first != nil {
			c.warmed += t.first.Seq + uint64(t.Name[0])
		}
	}
	for _, t := range topics {
		if t != nil && t.first != nil && t.first.kind == message.Image {
			c.warmed += uint64(t.first.Warm()) + uint64(t.first.memory)
		}
	}
}

// Expect spares the next input the search for its topic, if it is this one.
func (c *Cache) Expect(t *Topic) { c.expected = t }

func (c *Cache) find(name []byte) *Topic {
	if t := c.expected; t != nil && t.pins > 0 && t.Name == string(name) {
		return t
	}
	return c.topics[string(name)]
}
