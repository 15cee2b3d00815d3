package stream

import (
	"encoding/binary"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/internal/table"
	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

// The low bits of a message's type.
const (
	kindMask       = 0x07
	flagOpaque     = 0x08
	flagStale      = 0x10
	flagExtensions = 0x20
)

// Header is the part of a message frame before its body.
type Header struct {
	Kind       message.Kind
	Opaque     bool
	Stale      message.Cause
	Origin     message.Origin // not sent with an update, which has its image's
	Seq        uint64
	Time       int64
	Extensions []byte
}

// Read decodes the header of a message frame, and leaves r at the body.
func (h *Header) Read(t Type, r *wire.Reader) {
	h.Kind, h.Opaque, h.Stale, h.Extensions = message.Kind(t&kindMask), t&flagOpaque != 0, message.Live, nil
	if h.Kind != message.Update {
		h.Origin = message.Origin(r.Uint64("origin"))
	}
	h.Time, h.Seq = int64(r.Uint64("time")), r.Uvarint("sequence")
	if t&flagStale != 0 {
		h.Stale = message.Cause(r.Byte("cause"))
	}
	if t&flagExtensions != 0 {
		h.Extensions = message.ReadExtensions(r)
	}
}

func (h *Header) begin(dst []byte) (_ []byte, start int) {
	dst, start = beginBody(dst, 0)
	t := TypeMessage | Type(h.Kind)
	if h.Kind != message.Update {
		dst = binary.BigEndian.AppendUint64(dst, uint64(h.Origin))
	}
	dst = binary.AppendUvarint(binary.BigEndian.AppendUint64(dst, uint64(h.Time)), h.Seq)
	if h.Opaque {
		t |= flagOpaque
	}
	if h.Stale != message.Live {
		t, dst = t|flagStale, append(dst, byte(h.Stale))
	}
	if len(h.Extensions) > 0 {
		t, dst = t|flagExtensions, wire.AppendBytes(dst, h.Extensions)
	}
	dst[start+1] = byte(t)
	return dst, start
}

func beginState(dst []byte, kind message.Kind, s *cache.State) (_ []byte, start int) {
	h := Header{kind, kind == message.Image && s.Data != nil, s.Stale, s.Origin, s.Seq, s.Time, []byte(s.Extensions)}
	return h.begin(dst)
}

// Format encodes data frames for the delivery engine.
type Format struct{}

// AppendEvent appends the body of an event's frame.
func (Format) AppendEvent(dst []byte, e *message.Envelope) []byte {
	h := Header{Kind: message.Event, Opaque: e.Opaque, Origin: e.Origin, Seq: e.Seq, Time: e.Time, Extensions: e.Extensions}
	dst, start := h.begin(dst)
	return end(append(dst, e.Body...), start)
}

// AppendImage appends the body of a frame that holds a whole value, and names its slots.
func (Format) AppendImage(dst []byte, s *cache.State, slots []int32) []byte {
	return appendNamed(dst, message.Image, s, slots)
}

func appendNamed(dst []byte, kind message.Kind, s *cache.State, slots []int32) []byte {
	dst, start := beginState(dst, kind, s)
	for _, at := range slots {
		dst = appendSlot(dst, int(at), &s.Slots[at], true)
	}
	if kind == message.Image {
		dst = append(dst, s.Data...)
	}
	return end(dst, start)
}

// AppendSame appends the body of a frame that confirms the value from the last connection.
func (Format) AppendSame(dst []byte, s *cache.State) []byte {
	dst, start := beginBody(dst, TypeSame)
	return end(wire.AppendUvarints(binary.BigEndian.AppendUint64(dst, uint64(s.Origin)), s.Seq), start)
}

// AppendUpdate appends the body of a frame that brings the given slots up to date from a version.
func (Format) AppendUpdate(dst []byte, s *cache.State, slots []int32, since table.Version) []byte {
	dst, start := beginState(dst, message.Update, s)
	for _, at := range slots {
		slot := &s.Slots[at]
		dst = appendSlot(dst, int(at), slot, slot.Added > since)
	}
	return end(dst, start)
}

func appendSlot(dst []byte, at int, slot *table.Slot, named bool) []byte {
	if named {
		return slot.Value.Append(wire.AppendBytes(binary.AppendUvarint(dst, uint64(at)<<1|1), slot.Name))
	}
	return slot.Value.Append(binary.AppendUvarint(dst, uint64(at)<<1))
}

// AppendDelete appends the body of a frame that removes a value.
func (Format) AppendDelete(dst []byte, s *cache.State) []byte {
	return end(beginState(dst, message.Delete, s))
}

// AppendLost appends the body of a frame that counts the messages lost on a channel.
func (Format) AppendLost(dst []byte, count uint64, cause message.Cause) []byte {
	dst, start := beginBody(dst, TypeLost)
	return end(append(wire.AppendUvarints(dst, count), byte(cause)), start)
}

// AppendDelivery appends the frame that puts a body on a channel.
func (Format) AppendDelivery(dst []byte, channel uint32, body []byte) []byte {
	return AppendOnChannel(dst, channel, body)
}

// AppendOpen appends the frame that gives a channel to one topic of a subscription.
func (Format) AppendOpen(dst []byte, channel, subscription uint32, topic string) []byte {
	dst, start := begin(dst, channel, TypeOpen)
	return end(wire.AppendBytes(wire.AppendUvarints(dst, uint64(subscription)), topic), start)
}

// AppendClose appends the frame that frees a channel.
func (Format) AppendClose(dst []byte, channel uint32) []byte {
	return appendNumbers(dst, channel, TypeClose)
}

const flagIncomplete = 1

// AppendSnapshotEnd appends the mark that follows a subscription's first images.
func (Format) AppendSnapshotEnd(dst []byte, subscription uint32, complete bool, at fanout.Checkpoint) []byte {
	var flags uint64
	if !complete {
		flags = flagIncomplete
	}
	dst, start := begin(dst, 0, TypeSnapshotEnd)
	dst = binary.BigEndian.AppendUint64(wire.AppendUvarints(dst, uint64(subscription), flags), at.Epoch)
	return end(wire.AppendUvarints(dst, at.Events), start)
}

// AppendCheckpoint appends the answer to a probe.
func (Format) AppendCheckpoint(dst []byte, token uint64, at fanout.Checkpoint) []byte {
	dst, start := begin(dst, 0, TypeCheckpoint)
	return end(appendCheckpoint(wire.AppendUvarints(dst, token), at), start)
}

// AppendDenied appends the notice that a topic or pattern is not allowed.
func (Format) AppendDenied(dst []byte, subscription, channel uint32, name string) []byte {
	dst, start := begin(dst, 0, TypeDenied)
	return end(appendTexts(wire.AppendUvarints(dst, uint64(subscription), uint64(channel)), name), start)
}

// AppendComplete appends the notice that the subscriptions whose snapshots were incomplete now have every topic.
func (Format) AppendComplete(dst []byte) []byte { return appendNumbers(dst, 0, TypeComplete) }

// AppendGap appends a notice of loss that belongs to no channel: either to one
// subscription or, if that is 0, to each whose patterns overlap those given.
func (Format) AppendGap(dst []byte, subscription uint32, patterns []string, count uint64, cause message.Cause) []byte {
	dst, start := begin(dst, 0, TypeGap)
	dst = append(wire.AppendUvarints(dst, uint64(subscription), count), byte(cause))
	return end(appendList(dst, patterns), start)
}
