package wan

import (
	"maps"
	"slices"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/station"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

// carrying is a forwarder as the far end of its branch: it reads what a link would, and writes blocks of the bus.
type carrying forwarder

// About a batch of packets is written before the bus's rate limit is looked at again.
const busRoom = 32 << 10

func (c *carrying) Room() int {
	if c.g.station.Live.Allows(c.g.steady) {
		return busRoom
	}
	return 0
}

func (c *carrying) Write(frames []byte) {
	var frame stream.Frame
	for count := 0; len(frames) > 0; count++ {
		if count%stream.WarmAhead == 1 {
			c.reader.Warm(frames)
		}
		size, err := frame.Read(frames, len(frames))
		if err == nil {
			err = c.reader.Apply(&frame)
		}
		if err != nil {
			panic("the engine has written what cannot be read: " + err.Error())
		}
		frames = frames[size:]
	}
}

// Ended comes only past the most channels that a link can have, which is more than a cache holds.
func (c *carrying) Ended(_ uint32, why error) {
	c.g.warn("a site has too many topics", "site", c.site.name, "error", why)
}

func (c *carrying) Open(topic string, tag *stream.Tag) error {
	if tag.Group = int32(c.g.ports.Bus.Groups.Of(topic)); message.IsSystem(topic) {
		tag.Group = station.Everywhere
	}
	return nil
}

var blockTypes = [...]block.Type{input.Message: block.Message, input.Position: block.Position, input.Release: block.Release, input.Withdrawn: block.Withdrawal}

func (c *carrying) Take(as input.Kind, e *message.Envelope, tag *stream.Tag) error {
	if as == input.Evicted {
		(*forwarder)(c).write(int(tag.Group), append(append(c.block[:0], block.Eviction), e.Topic...))
		return nil
	}
	if e.Kind == message.Image && c.replacedHere(e) {
		return nil // a receiver that starts later would never learn what has replaced it here
	}
	c.block = e.Append(append(c.block[:0], blockTypes[as]))
	return c.takeBlock(c.block, tag)
}

// replacedHere leaves a standby's state alone, which does not compete by time.
func (c *carrying) replacedHere(e *message.Envelope) bool {
	extensions := message.Extensions(e.Extensions)
	_, standby := extensions.Get(message.TagSource)
	return extensions.Lasting() && !standby && c.g.own.engine.Cache().Outlasts(e.Topic, e.Time)
}

func (c *carrying) takeBlock(data []byte, tag *stream.Tag) error {
	if large := len(data) > c.g.ports.Bus.MaxMessage+block.MessageSlack; large || tag.Refused && data[0] == block.Message {
		var e message.Envelope
		_ = e.DecodeHead(slices.Clone(data[1:])) // the cache has checked it
		switch {
		case large:
			return c.refuse(&e, tag)
		case e.Kind == message.Update: // receivers have nothing to apply it to
			return nil
		}
		tag.Refused = false
	}
	c.carrier.Append(int(tag.Group), data, c.g.steady)
	return nil
}

// refuse stands in for a message that this bus's receivers could not read.
func (c *carrying) refuse(e *message.Envelope, tag *stream.Tag) error {
	c.g.warn("a message from another site is larger than bus.max_message", "site", c.site.name, "topic", string(e.Topic))
	c.Gap([]string{string(e.Topic)}, message.OverLimit)
	if e.Kind == message.Event {
		return c.Take(input.Position, &message.Envelope{Kind: message.Event, Topic: e.Topic, Origin: e.Origin, Seq: e.Seq, Base: e.Base}, tag)
	}
	tag.Refused = true
	return c.Take(input.Withdrawn, &message.Envelope{Kind: message.Delete, Topic: e.Topic, Origin: e.Origin, Seq: e.Seq}, tag)
}

func (c *carrying) Gap(patterns []string, cause message.Cause) {
	(*forwarder)(c).write(station.Everywhere, skipOf(patterns, cause).Append(c.block[:0]))
}

func (c *carrying) Stage(number uint64, stage stream.Stage, _ []string) {
	f := (*forwarder)(c)
	if number == refreshNumber {
		f.endRefresh()
		return
	}
	switch e := c.errands[number-c.errands[0].number]; stage {
	case stream.Replayed:
		c.replayed = max(c.replayed, number)
	case stream.BegunShort:
		// Nobody was promised a site's events from before it was first heard of.
		promised := c.carriage.Continues || !c.firstMark.IsZero() && e.since.After(c.firstMark)
		patterns := slices.DeleteFunc(slices.Clone(e.patterns), func(pattern string) bool { return c.wanters[pattern] == 0 || message.IsSystem(pattern) })
		if promised && len(patterns) > 0 {
			c.Gap(patterns, message.LinkLoss)
		}
	case stream.Supplied:
		f.sayCarriage(false)
		for _, receiver := range slices.Sorted(maps.Keys(e.answers)) {
			f.write(station.Everywhere, block.Answer{Receiver: receiver, Order: e.answers[receiver]}.Append(c.block[:0]))
		}
		c.errands[0], c.errands = nil, c.errands[1:]
	}
}

func (c *carrying) Checkpoint(token, _ uint64) {
	mark, partial := readToken(token)
	(*forwarder)(c).noteMark(c.g.timeAt(mark), partial)
	(*forwarder)(c).sayCarriage(false)
}
