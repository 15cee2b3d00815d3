package block

import (
	"encoding/binary"
	"time"

	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

// Interest is part of the row of changes by which a receiver tells a gateway what it wants.
type Interest struct {
	Receiver uint64
	Attempt  uint64 // a higher one starts from no patterns
	First    uint64 // the number of the first change, from 0
	// Order is what the receiver calls its interest after the last of these changes, or 0 if more wait.
	Order   uint64
	Leaving bool
	Changes []Change
}

// Change adds a pattern or removes one.
type Change struct {
	Pattern string
	Removed bool
	Age     time.Duration // since it was added, to the millisecond above
}

// The most bytes that an [Interest] takes beside its changes, and each of those beside its pattern.
const (
	InterestOverhead = 1 + 8 + 3*binary.MaxVarintLen64 + 1
	ChangeOverhead   = 2 + 7
)

const flagLeaving, flagUnknown = 0x01, 0x01

// Append appends i as a block.
func (i *Interest) Append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(append(dst, InterestRequest), i.Receiver)
	dst = append(wire.AppendUvarints(dst, i.Attempt, i.First, i.Order), wire.Flag(i.Leaving, flagLeaving))
	for _, change := range i.Changes {
		var age uint64
		if !change.Removed {
			age = uint64(change.Age.Milliseconds()) + 1
		}
		dst = binary.AppendUvarint(wire.AppendBytes(dst, change.Pattern), age)
	}
	return dst
}

// DecodeInterest reads the payload of an [InterestRequest].
func DecodeInterest(payload []byte) (Interest, error) {
	const maxAge = 1 << 42
	r := wire.NewReader(payload)
	i := Interest{Receiver: r.Uint64("receiver"), Attempt: r.Uvarint("attempt"), First: readNumber(&r, "first", 0), Order: r.Uvarint("order")}
	for i.Leaving = r.Byte("flags")&flagLeaving != 0; r.More(); {
		pattern, age := string(r.Bytes("pattern")), min(r.Uvarint("age"), maxAge)
		if err := message.CheckPattern(pattern); err != nil {
			r.Fail("pattern", err.Error())
		}
		i.Changes = append(i.Changes, Change{pattern, age == 0, time.Duration(age) * time.Millisecond})
	}
	return i, r.Err()
}

// Receipt answers an [Interest].
type Receipt struct {
	Attempt uint64
	Next    uint64 // the number of the first change that the gateway lacks
	Unknown bool   // the gateway has forgotten the receiver
}

// Append appends r as a block.
func (r Receipt) Append(dst []byte) []byte {
	return append(wire.AppendUvarints(append(dst, InterestAnswer), r.Attempt, r.Next), wire.Flag(r.Unknown, flagUnknown))
}

// DecodeReceipt reads the payload of an [InterestAnswer].
func DecodeReceipt(payload []byte) (Receipt, error) {
	r := wire.NewReader(payload)
	receipt := Receipt{r.Uvarint("attempt"), r.Uvarint("next"), r.Byte("flags")&flagUnknown != 0}
	return receipt, r.Err()
}

// Recall is the last term and mark that a receiver has had of a site. A gateway that takes over goes on from there.
type Recall struct {
	Site, Term uint64
	Mark       int64
}

// RecallSize is the bytes that each takes.
const RecallSize = 24

// AppendRecalls appends a block.
func AppendRecalls(dst []byte, receiver uint64, recalls []Recall) []byte {
	dst, _ = binary.Append(binary.BigEndian.AppendUint64(append(dst, RecallRequest), receiver), binary.BigEndian, recalls) // they have a fixed size
	return dst
}

// DecodeRecalls reads the payload of a [RecallRequest].
func DecodeRecalls(payload []byte) (receiver uint64, recalls []Recall, err error) {
	r := wire.NewReader(payload)
	for receiver = r.Uint64("receiver"); r.More(); {
		recalls = append(recalls, Recall{r.Uint64("site"), r.Uint64("term"), int64(r.Uint64("mark"))})
	}
	return receiver, recalls, r.Err()
}
