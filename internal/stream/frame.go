// Package stream is the stream protocol: its frames, the subscriber's copy of the
// topics it follows, and the credit that the subscriber gives. It does no I/O.
// The protocol is specified in docs/stream-protocol.md.
package stream

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/spillway/spillway/message/wire"
)

// Version is the version of the protocol.
const Version = 1

// MaxChannel is the highest channel number. Channel 0 is the connection itself.
const MaxChannel = 1 << 24

// Type says what a frame holds.
type Type byte

// Control frames need no credit.
const (
	TypeHello Type = iota + 1
	TypeWelcome
	TypeGoodbye
	TypePing
	TypePong
	TypeCredit
	TypeSubscribe
	TypeUnsubscribe
	TypeEnded
	TypeModify
	TypeBandwidth
	TypeProbe
	TypeRenew
	TypeRenewed
	TypeHandled
	TypeRejected

	// Of links only.
	TypePeer
	TypeAdvert
	TypePacked
)

// Data frames use credit.
const (
	TypeOpen Type = iota + 0x20
	TypeClose
	TypeSnapshotEnd
	TypeLost
	TypeGap
	TypeComplete
	TypeCheckpoint
	TypeSame
	TypeDenied

	// Of links only, from the side that sends a site's topics.
	TypePosition
	TypeBased
	TypeConfirm
	TypeStage
	TypeSelect
	TypeStamp
	// TypeEnvelope never leaves a gateway; see [LocalFormat].
	TypeEnvelope

	TypePublish   Type = 0x30
	TypeAuthorEnd Type = 0x31

	// Of links only, from the side that takes them.
	TypeFollow Type = 0x32
	TypeLeave  Type = 0x33
	TypeWant   Type = 0x34
	TypeUnwant Type = 0x35
	TypeHeld   Type = 0x36
	TypeOrder  Type = 0x37

	// TypeMessage has the kind and the flags of the message in its low six bits.
	TypeMessage Type = 0x40
)

// typeIgnorable is set in the types that a reader may skip if it does not know them.
const typeIgnorable Type = 0x80

// UsesCredit reports whether frames of the type count against the credit limit.
func (t Type) UsesCredit() bool { return t&^typeIgnorable >= TypeOpen }

// IsMessage reports whether frames of the type hold a message.
func (t Type) IsMessage() bool { return t&^0x3f == TypeMessage }

// Unknown is what a reader makes of a type that it has no use for.
func (t Type) Unknown() error {
	if t&typeIgnorable != 0 {
		return nil
	}
	return fmt.Errorf("unexpected frame type %#02x", byte(t))
}

// Frame is one frame, pointing into the bytes that it was read from.
type Frame struct {
	Channel uint32
	Type    Type
	Payload []byte
}

// Read takes the first frame of data and returns its size, or 0 if data does not
// hold all of it yet. A frame longer than limit is refused from its header alone.
func (f *Frame) Read(data []byte, limit int) (size int, err error) {
	channel, channelSize := binary.Uvarint(data)
	if channelSize < 0 || channel > MaxChannel {
		return 0, fmt.Errorf("channel number is above the limit of %d", MaxChannel)
	}
	length, lengthSize := binary.Uvarint(data[channelSize:])
	start := channelSize + lengthSize
	switch {
	case lengthSize == 0:
		return 0, nil
	case lengthSize < 0 || length > uint64(limit):
		return 0, fmt.Errorf("frame is longer than the limit of %d bytes", limit)
	case length == 0:
		return 0, errors.New("frame has no type")
	case len(data)-start < int(length):
		return 0, nil
	}
	size = start + int(length)
	f.Channel, f.Type, f.Payload = uint32(channel), Type(data[start]), data[start+1:size:size]
	return size, nil
}

// AppendOnChannel appends a frame made of a channel number and a body that many connections share.
func AppendOnChannel(dst []byte, channel uint32, body []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(channel)), body...)
}

// beginBody starts the part of a frame after its channel, with one byte set aside for the length.
func beginBody(dst []byte, t Type) (_ []byte, start int) {
	return append(dst, 0, byte(t)), len(dst)
}

func begin(dst []byte, channel uint32, t Type) (_ []byte, start int) {
	return beginBody(binary.AppendUvarint(dst, uint64(channel)), t)
}

// end fills in the length, making room if it needs more than its one byte.
func end(dst []byte, start int) []byte {
	length := uint64(len(dst) - start - 1)
	if extra := (bits.Len64(length) - 1) / 7; extra > 0 {
		dst = slices.Grow(dst, extra)[:len(dst)+extra]
		copy(dst[start+1+extra:], dst[start+1:])
	}
	binary.PutUvarint(dst[start:], length)
	return dst
}

// appendNumbers appends a frame that holds only numbers.
func appendNumbers(dst []byte, channel uint32, t Type, numbers ...uint64) []byte {
	dst, start := begin(dst, channel, t)
	return end(wire.AppendUvarints(dst, numbers...), start)
}
