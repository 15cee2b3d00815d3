package stream

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/internal/table"
	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

// LinkFormat adds to [Format] what another cache needs to keep identity whole.
type LinkFormat struct{ Format }

// AppendEvent puts the base before an event that has one.
func (f LinkFormat) AppendEvent(dst []byte, e *message.Envelope) []byte {
	if e.Base == 0 {
		return f.Format.AppendEvent(dst, e)
	}
	dst, start := beginBody(dst, TypeBased)
	return end(f.Format.AppendEvent(wire.AppendUvarints(dst, e.Base), e), start)
}

// AppendSame names the slots, since the value may have come from another gateway, which numbered them otherwise.
func (LinkFormat) AppendSame(dst []byte, s *cache.State) []byte {
	dst, start := beginBody(dst, TypeConfirm)
	dst = append(wire.AppendUvarints(binary.BigEndian.AppendUint64(dst, uint64(s.Origin)), s.Seq), byte(s.Stale))
	for at := range s.Slots {
		dst = wire.AppendBytes(dst, s.Slots[at].Name)
	}
	return end(dst, start)
}

// AppendPosition appends the body of a frame that stands for the last event of one origin.
func (LinkFormat) AppendPosition(dst []byte, last *message.Envelope, ended bool) []byte {
	dst, start := beginBody(dst, TypePosition)
	dst = wire.AppendUvarints(binary.BigEndian.AppendUint64(dst, uint64(last.Origin)), last.Seq, last.Base)
	return end(append(dst, wire.Flag(ended, 1)), start)
}

// Reduce turns the body of an event's frame into that of its position.
func (f LinkFormat) Reduce(body []byte) (position []byte, origin message.Origin) {
	r := wire.NewReader(body)
	t, r := readBody(&r)
	if t == TypePosition {
		return body, message.Origin(r.Uint64("origin"))
	}
	var last message.Envelope
	if t == TypeEnvelope {
		_ = last.DecodeHead(r.Rest()[1:]) // the cache has checked it
		return f.AppendPosition(nil, &last, false), last.Origin
	}
	if t == TypeBased {
		last.Base = r.Uvarint("base")
		t, r = readBody(&r)
	}
	var h Header
	h.Read(t, &r)
	last.Origin, last.Seq = h.Origin, h.Seq
	return f.AppendPosition(nil, &last, false), h.Origin
}

// LocalFormat is for a [LinkReader] in the same process, where time matters and bytes do not. Events
// and updates stay the envelopes that they came as. So the reader may not know a slot's name.
type LocalFormat struct {
	LinkFormat
	Prefix byte // goes before each envelope
}

// AppendEnvelope appends the body of a frame that holds one.
func (f LocalFormat) AppendEnvelope(dst, envelope []byte) []byte {
	dst = append(binary.AppendUvarint(dst, uint64(2+len(envelope))), byte(TypeEnvelope), f.Prefix)
	return append(dst, envelope...)
}

// AppendUpdate names every slot.
func (LocalFormat) AppendUpdate(dst []byte, s *cache.State, slots []int32, _ table.Version) []byte {
	return appendNamed(dst, message.Update, s, slots)
}

// readBody reads the part of a frame that follows its channel.
func readBody(r *wire.Reader) (Type, wire.Reader) {
	body := wire.NewReader(r.Bytes("frame"))
	t := Type(body.Byte("type"))
	return t, body
}

// Hash stands for the identity of a value or an event in a held frame.
func Hash(topic string, origin message.Origin, seq uint64) uint64 {
	var bytes [24]byte
	binary.BigEndian.PutUint64(bytes[:], xxhash.Sum64String(topic))
	binary.BigEndian.PutUint64(bytes[8:], uint64(origin))
	binary.BigEndian.PutUint64(bytes[16:], seq)
	return xxhash.Sum64(bytes[:])
}
