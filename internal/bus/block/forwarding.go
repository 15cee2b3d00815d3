package block

import (
	"encoding/binary"

	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

// The flags of a [Presence].
const (
	FlagLacking = 0x01 // no gateway forwards some site that this one knows or expects
	FlagSoon    = 0x02 // that is about to change, so snapshots should wait
)

// Carriage says what a forwarder's session carries, and how well.
type Carriage struct {
	Site uint64 // a hash of its name
	Term uint64 // of two sessions for one site, that with the higher takes over
	// Mark is the time of day, in nanoseconds, up to which all of the site's events have been forwarded, or 0.
	Mark      int64
	Status    message.Cause // of all its state
	Continues bool          // it began where the session before it left off
	Partial   bool          // the site's gateway may lack topics
}

const flagContinues, flagPartial = 0x01, 0x02

// Append appends c as a block.
func (c Carriage) Append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(append(dst, Carrier), c.Site)
	dst = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, c.Term), uint64(c.Mark))
	return append(dst, byte(c.Status), wire.Flag(c.Continues, flagContinues)|wire.Flag(c.Partial, flagPartial))
}

// DecodeCarriage reads the payload of a [Carrier].
func DecodeCarriage(payload []byte) (Carriage, error) {
	r := wire.NewReader(payload)
	c := Carriage{Site: r.Uint64("site"), Term: r.Uint64("term"), Mark: int64(r.Uint64("mark")), Status: message.Cause(r.Byte("status"))}
	if c.Term == 0 {
		r.Fail("term", "must not be 0")
	}
	flags := r.Byte("flags")
	c.Continues, c.Partial = flags&flagContinues != 0, flags&flagPartial != 0
	return c, r.Err()
}

// Answer follows all the state that one receiver's interest asked of a site, up to an order.
type Answer struct{ Receiver, Order uint64 }

// Append appends a as a block.
func (a Answer) Append(dst []byte) []byte {
	return binary.AppendUvarint(binary.BigEndian.AppendUint64(append(dst, Answered), a.Receiver), a.Order)
}

// DecodeAnswer reads the payload of an [Answered].
func DecodeAnswer(payload []byte) (Answer, error) {
	r := wire.NewReader(payload)
	answer := Answer{r.Uint64("receiver"), r.Uvarint("order")}
	return answer, r.Err()
}

// Skip says that messages under some patterns may have been lost before they reached the forwarder.
type Skip struct {
	Cause    message.Cause
	Patterns Patterns
}

// Append appends s as a block.
func (s Skip) Append(dst []byte) []byte {
	return append(append(dst, Skipped, byte(s.Cause)), s.Patterns.String()...)
}

// DecodeSkip reads the payload of a [Skipped].
func DecodeSkip(payload []byte) (Skip, error) {
	r := wire.NewReader(payload)
	cause := message.Cause(r.Byte("cause"))
	patterns, err := DecodePatterns(r.Rest())
	return Skip{cause, patterns}, err
}
