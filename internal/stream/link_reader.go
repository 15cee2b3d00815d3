package stream

import (
	"fmt"
	"unique"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

// Taker is given what a [LinkReader] reads.
type Taker interface {
	Open(topic string, tag *Tag) error
	// Take gets a Message, Position, Release or Withdrawn, whose body has not been checked. Of an Evicted only the topic is set.
	Take(as input.Kind, e *message.Envelope, tag *Tag) error
	Gap(patterns []string, cause message.Cause)
	Stage(order uint64, stage Stage, filter []string)
	Checkpoint(token, epoch uint64)
}

// Tag is a taker's to fill, and comes back with each envelope of a channel.
type Tag struct {
	Topic   *cache.Topic
	Group   int32
	Refused bool // its state has not been passed on
}

// LinkReader turns the data frames of one feed of a link back into envelopes. Unlike a [Mirror] it keeps no values.
type LinkReader struct {
	Taker Taker
	// Verbatim, for a [LocalFormat], takes each envelope behind its prefix.
	Verbatim func(prefixed []byte, tag *Tag) error
	pages    []*[pageSize]linkChannel // so that one high number takes little memory
	header   Header
	envelope message.Envelope
	body     []byte
	warmed   int // keeps the compiler from leaving out loads
}

const pageSize = 64

// channel may return nil for one that is not open.
func (l *LinkReader) channel(number uint64) *linkChannel {
	if page := number / pageSize; page < uint64(len(l.pages)) && l.pages[page] != nil {
		return &l.pages[page][number%pageSize]
	}
	return nil
}

type linkChannel struct {
	topic  []byte // nil unless it is open
	tag    Tag
	origin message.Origin // of the state last sent, if its sequence is not 0
	seq    uint64
	names  []string // by slot
	named  int      // how often one has been
}

// WarmAhead is how many frames [LinkReader.Warm] looks at.
const WarmAhead = 32

// Warm loads the channels of the next frames together, where reading would wait for each in turn.
func (l *LinkReader) Warm(frames []byte) {
	var found [WarmAhead]*linkChannel
	channels := found[:0]
	for frame := (Frame{}); len(channels) < WarmAhead; {
		size, _ := frame.Read(frames, len(frames))
		c := l.channel(uint64(frame.Channel))
		if size == 0 || c == nil {
			break
		}
		channels, frames = append(channels, c), frames[size:]
	}
	for _, c := range channels {
		if l.Verbatim != nil {
			l.warmed += int(c.tag.Group)
			continue
		}
		if len(c.topic) > 0 {
			l.warmed += int(c.topic[0])
		}
		if len(c.names) > 0 {
			l.warmed += len(c.names[0])
		}
	}
}

// Apply takes one frame. After an error the link is of no more use.
func (l *LinkReader) Apply(frame *Frame) (err error) {
	r := wire.NewReader(frame.Payload)
	switch t := frame.Type; {
	case t.IsMessage(), t == TypePosition, t == TypeBased, t == TypeConfirm, t == TypeClose, t == TypeLost, t == TypeEnvelope && l.Verbatim != nil:
		c := l.channel(uint64(frame.Channel))
		if c == nil || c.topic == nil {
			return fmt.Errorf("channel %d is not open", frame.Channel)
		}
		err = l.applyOnChannel(c, t, &r)
	case t == TypeOpen:
		err = l.open(frame.Channel, &r)
	case t == TypeDenied:
		readID(&r)
		if c := l.channel(r.Uvarint("channel")); c != nil && c.topic != nil {
			err = l.close(c)
		}
	case t == TypeGap: // one for the subscription is of ticks, whose loss the sequences show
		id, _, cause, patterns := readID(&r), r.Uvarint("count"), message.Cause(r.Byte("cause")), readPatterns(&r)
		if id == 0 && len(patterns) > 0 && r.Err() == nil {
			l.Taker.Gap(patterns, cause)
		}
	case t == TypeStage:
		if order, stage, filter := r.Uvarint("order"), Stage(r.Uvarint("stage")), readPatterns(&r); r.Err() == nil {
			l.Taker.Stage(order, stage, filter)
		}
	case t == TypeCheckpoint:
		if token, at := r.Uvarint("token"), readCheckpoint(&r); at.Epoch != 0 && r.Err() == nil {
			l.Taker.Checkpoint(token, at.Epoch)
		}
	default:
		return t.Unknown()
	}
	if err != nil {
		return err
	}
	return r.Err()
}

func (l *LinkReader) open(number uint32, r *wire.Reader) error {
	_, topic := readID(r), readText(r, "topic")
	if err := message.CheckTopic(topic); err != nil {
		return err
	}
	page := int(number / pageSize)
	if l.pages = append(l.pages, make([]*[pageSize]linkChannel, max(page+1-len(l.pages), 0))...); l.pages[page] == nil {
		l.pages[page] = new([pageSize]linkChannel)
	}
	c := l.channel(uint64(number))
	*c = linkChannel{topic: []byte(topic)}
	return l.Taker.Open(topic, &c.tag)
}

func (l *LinkReader) close(c *linkChannel) error {
	l.envelope = message.Envelope{Topic: c.topic}
	tag := c.tag
	*c = linkChannel{}
	return l.Taker.Take(input.Evicted, &l.envelope, &tag)
}

func (l *LinkReader) applyOnChannel(c *linkChannel, t Type, r *wire.Reader) error {
	e := &l.envelope
	switch t {
	case TypeClose:
		return l.close(c)
	case TypeLost:
		return nil
	case TypeEnvelope:
		if prefixed := r.Peek(); c.seq != 0 && e.DecodeHead(prefixed[1:]) == nil && e.Kind == message.Update {
			c.seq = e.Seq
		}
		return l.Verbatim(r.Rest(), &c.tag)
	case TypePosition:
		*e = message.Envelope{Kind: message.Event, Origin: message.Origin(r.Uint64("origin")), Seq: r.Uvarint("sequence"), Base: r.Uvarint("base")}
		if r.Byte("ended") != 0 {
			return l.take(c, input.Release, r)
		}
		return l.take(c, input.Position, r)
	case TypeConfirm:
		return l.confirm(c, r)
	case TypeBased:
		base := r.Uvarint("base")
		if t, *r = readBody(r); !t.IsMessage() || message.Kind(t&kindMask) != message.Event {
			r.Fail("base", "is not an event's")
		}
		return l.applyMessage(c, t, base, r)
	}
	return l.applyMessage(c, t, 0, r)
}

func (l *LinkReader) applyMessage(c *linkChannel, t Type, base uint64, r *wire.Reader) error {
	h, e := &l.header, &l.envelope
	h.Read(t, r)
	e.Kind, e.Opaque, e.Stale, e.Origin, e.Seq, e.Base, e.Time, e.Extensions = h.Kind, h.Opaque, h.Stale, h.Origin, h.Seq, base, h.Time, h.Extensions
	switch h.Kind {
	case message.Event:
		e.Body = r.Rest()
		return l.take(c, input.Message, r)
	case message.Update:
		if e.Origin, e.Base = c.origin, c.seq; c.seq == 0 {
			r.Fail("update", "follows no image")
		}
	default:
		c.names, c.named = c.names[:0], 0
	}
	if h.Opaque {
		e.Body = r.Rest()
	} else {
		e.Body = l.readSlots(c, r)
	}
	return l.takeState(c, r)
}

func (l *LinkReader) confirm(c *linkChannel, r *wire.Reader) error {
	e := &l.envelope
	*e = message.Envelope{Kind: message.Update, Origin: message.Origin(r.Uint64("origin")), Seq: r.Uvarint("sequence"), Stale: message.Cause(r.Byte("cause"))}
	for e.Base, c.names = e.Seq, c.names[:0]; r.More(); {
		c.names = append(c.names, intern(r.Bytes("name")))
	}
	c.named = len(c.names)
	return l.takeState(c, r)
}

func intern(name []byte) string { return unique.Make(string(name)).Value() }

// readSlots gives each field its name again.
func (l *LinkReader) readSlots(c *linkChannel, r *wire.Reader) []byte {
	// A cache numbers its slots again before most are vacant, so a higher number than this could only take memory.
	const slack = 128
	body, limit := l.body[:0], uint64(min(2*(c.named+len(r.Peek()))+slack, maxSlot))
	if l.Verbatim != nil {
		limit = maxSlot
	}
	for r.More() {
		key := readBelow(r, "slot", limit<<1)
		slot := int(key >> 1)
		if key&1 != 0 {
			c.name(slot, r.Bytes("field name"))
		}
		if slot >= len(c.names) || c.names[slot] == "" {
			r.Fail("slot", "has no name yet")
			break
		}
		body = append(wire.AppendBytes(body, c.names[slot]), message.SkipValue(r)...)
	}
	l.body = body
	return body
}

// name keeps the text of the last image where it is the same, which it mostly is.
func (c *linkChannel) name(slot int, name []byte) {
	if c.named++; slot == len(c.names) && slot < cap(c.names) {
		c.names = c.names[:slot+1]
	} else if slot >= len(c.names) {
		c.names = append(c.names, make([]string, slot+1-len(c.names))...)
	}
	if c.names[slot] != string(name) {
		c.names[slot] = intern(name)
	}
}

// takeState follows a change of origin with the withdrawal of the last one's state.
func (l *LinkReader) takeState(c *linkChannel, r *wire.Reader) error {
	e, origin, had := &l.envelope, c.origin, c.seq
	if c.origin, c.seq = e.Origin, e.Seq; e.Seq != 0 || e.Kind != message.Delete { // no publisher wrote that
		if err := l.take(c, input.Message, r); err != nil {
			return err
		}
	}
	if had == 0 || origin == c.origin {
		return nil
	}
	*e = message.Envelope{Kind: message.Delete, Origin: origin, Seq: had}
	return l.take(c, input.Withdrawn, r)
}

func (l *LinkReader) take(c *linkChannel, as input.Kind, r *wire.Reader) error {
	if err := r.Err(); err != nil {
		return err
	}
	l.envelope.Topic = c.topic
	return l.Taker.Take(as, &l.envelope, &c.tag)
}
