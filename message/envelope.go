package message

import (
	"encoding/binary"

	"github.com/spillway/spillway/message/wire"
)

// Envelope is a message in binary form, taken apart but not copied.
type Envelope struct {
	Kind   Kind
	Opaque bool // Body is bytes and not a record
	Stale  Cause
	Topic  []byte
	Origin Origin
	Seq    uint64
	// An update holds every field touched in (Base, Seq]. With Base equal to Seq it
	// changes only Stale. For an event, Base is the number before the first of an
	// unbroken run, so that one who has seen none of the run can count what is missed.
	Base       uint64
	Time       int64 // nanoseconds since 1970
	Extensions []byte
	Body       []byte
}

// The first byte of an envelope.
const (
	kindMask       = 0x07
	flagOpaque     = 0x08
	flagStale      = 0x10
	flagBase       = 0x20
	flagExtensions = 0x40
	flagReserved   = 0x80
)

// usualBase is the base that the binary form leaves out.
func (e *Envelope) usualBase() uint64 {
	if e.Kind == Update {
		return e.Seq - 1
	}
	return 0
}

// Append appends the binary form of e. The body comes last and has no length,
// so the caller may leave Body empty and append it in place.
func (e *Envelope) Append(dst []byte) []byte {
	start, flags := len(dst), byte(e.Kind)
	dst = wire.AppendBytes(append(dst, 0), e.Topic)
	dst = binary.BigEndian.AppendUint64(dst, uint64(e.Origin))
	dst = binary.BigEndian.AppendUint64(dst, uint64(e.Time))
	dst = binary.AppendUvarint(dst, e.Seq)
	if e.Opaque {
		flags |= flagOpaque
	}
	if e.Stale != Live {
		flags, dst = flags|flagStale, append(dst, byte(e.Stale))
	}
	if e.Base != e.usualBase() {
		flags, dst = flags|flagBase, binary.AppendUvarint(dst, e.Base)
	}
	if len(e.Extensions) > 0 {
		flags, dst = flags|flagExtensions, wire.AppendBytes(dst, e.Extensions)
	}
	dst[start] = flags
	return append(dst, e.Body...)
}

// Decode checks data and points e into it. It leaves the spelling of the topic
// to the caller, who needs [CheckTopic] only for one that it has not met before.
func (e *Envelope) Decode(data []byte) error {
	if err := e.DecodeHead(data); err != nil {
		return err
	}
	return e.Check()
}

// Check returns an error if the parts of e contradict each other, or its body is malformed.
func (e *Envelope) Check() error {
	if err := checkShape(e.Kind, e.Opaque, len(e.Body) > 0, e.Stale); err != nil || e.Opaque {
		return err
	}
	return CheckRecord(e.Body)
}

// DecodeHead is [Envelope.Decode] without [Envelope.Check].
func (e *Envelope) DecodeHead(data []byte) error {
	r := wire.NewReader(data)
	flags := r.Byte("flags")
	if flags&flagReserved != 0 {
		r.Fail("flags", "a reserved bit is set")
	}
	e.Kind, e.Opaque = Kind(flags&kindMask), flags&flagOpaque != 0
	e.Topic = r.Bytes("topic")
	e.Origin, e.Time = Origin(r.Uint64("origin")), int64(r.Uint64("time"))
	if e.Seq = r.Uvarint("sequence"); e.Seq == 0 {
		r.Fail("sequence", "must be at least 1")
	}
	e.Stale, e.Base, e.Extensions = Live, e.usualBase(), nil
	if flags&flagStale != 0 {
		e.Stale = Cause(r.Byte("cause"))
	}
	if flags&flagBase != 0 {
		e.Base = r.Uvarint("base")
	}
	if flags&flagExtensions != 0 {
		e.Extensions = ReadExtensions(&r)
	}
	if e.Base > e.Seq || e.Base == e.Seq && (e.Kind != Update || r.More()) {
		r.Fail("base", "must be below the sequence")
	}
	e.Body = r.Rest()
	return r.Err()
}
