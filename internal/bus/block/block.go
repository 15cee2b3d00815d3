// Package block defines what the bus puts in a MoldUDP64 block: a type, then a payload.
package block

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/spillway/spillway/internal/bus/mold"
	"github.com/spillway/spillway/message/wire"
)

// Type is the first byte of a block. Its top three bits are the version of the
// protocol. A receiver passes over an unknown type of its own version.
type Type = byte

const version, versionShift = 1, 5

// The blocks of the stream.
const (
	Message       Type = version<<versionShift + iota // an envelope
	Position                                          // the envelope of a topic's last event, without a body
	Release                                           // the last envelope of a forgotten topic, without a body
	RefreshStart                                      // Patterns
	RefreshEnd                                        // Patterns
	FirstFragment                                     // the size of a block, and its first bytes
	NextFragment                                      // its next bytes
	Padding                                           // bytes without meaning
	Carrier                                           // Carriage
	Answered                                          // Answer
	Withdrawal                                        // the envelope of a delete, for one origin's state that is no longer carried
	Eviction                                          // a topic that is no longer carried
	Dropped                                           // a pattern that is no longer carried
	Skipped                                           // Skip
	Presence                                          // a byte of flags, then what only gateways read
)

// The blocks that travel alone, by unicast, outside the stream.
const (
	JoinRequest     Type = version<<versionShift + 0x18 + iota // Join
	JoinAnswer                                                 // Welcome
	RefreshRequest                                             // Refresh
	InterestRequest                                            // Interest
	InterestAnswer                                             // Receipt
	RecallRequest                                              // Recalls
)

// MessageSlack is what a refresh can add to the largest message: a longer sequence number and a cause.
const MessageSlack = 32

// Decode checks the framing of a packet and the version of each block.
func Decode(data []byte) (mold.Packet, error) {
	packet, err := mold.Decode(data)
	for rest := packet.Blocks; len(rest) > 0; {
		block, after := rest.Cut()
		if len(block) == 0 || block[0]>>versionShift != version {
			return mold.Packet{}, &wire.Error{Offset: len(data) - len(rest), Part: "block", Cause: versionFault(block)}
		}
		rest = after
	}
	return packet, err
}

func versionFault(block []byte) string {
	if len(block) == 0 {
		return "is empty"
	}
	return fmt.Sprintf("has version %d, not %d", block[0]>>versionShift, version)
}

// Join asks a publisher where its stream stood some time ago.
type Join struct {
	Listened time.Duration
}

// Append appends j as a block.
func (j Join) Append(dst []byte) []byte {
	return binary.AppendUvarint(append(dst, JoinRequest), uint64(j.Listened))
}

// DecodeJoin reads the payload of a [JoinRequest].
func DecodeJoin(payload []byte) (Join, error) {
	r := wire.NewReader(payload)
	join := readJoin(&r)
	return join, r.Err()
}

func readJoin(r *wire.Reader) Join { return Join{time.Duration(readNumber(r, "time listened", 0))} }

// Welcome answers a [Join].
type Welcome struct {
	Join         // as it was asked
	Start uint64 // the first block sent since then, or the next if there is none or it is gone
	Gone  bool   // that block can no longer be repaired
}

const flagGone = 0x01

// Append appends w as a block.
func (w Welcome) Append(dst []byte) []byte {
	var flags byte
	if w.Gone {
		flags = flagGone
	}
	return append(binary.AppendUvarint(binary.AppendUvarint(append(dst, JoinAnswer), uint64(w.Listened)), w.Start), flags)
}

// DecodeWelcome reads the payload of a [JoinAnswer].
func DecodeWelcome(payload []byte) (Welcome, error) {
	r := wire.NewReader(payload)
	welcome := Welcome{readJoin(&r), readNumber(&r, "start", mold.First), r.Byte("flags")&flagGone != 0}
	return welcome, r.Err()
}

// Refresh asks for a refresh of some patterns whose start mark is numbered From or later.
type Refresh struct {
	From     uint64
	Patterns Patterns
}

// Append appends f as a block.
func (f Refresh) Append(dst []byte) []byte {
	return append(binary.AppendUvarint(append(dst, RefreshRequest), f.From), f.Patterns.String()...)
}

// DecodeRefresh reads the payload of a [RefreshRequest].
func DecodeRefresh(payload []byte) (Refresh, error) {
	r := wire.NewReader(payload)
	from, text := readNumber(&r, "position", mold.First), r.Rest()
	if err := r.Err(); err != nil {
		return Refresh{}, err
	}
	patterns, err := DecodePatterns(text)
	return Refresh{from, patterns}, err
}

// AppendFirstFragment appends what precedes the first bytes of a block of the size.
func AppendFirstFragment(dst []byte, size int) []byte {
	return binary.AppendUvarint(append(dst, FirstFragment), uint64(size))
}

// DecodeFirstFragment reads the payload of a [FirstFragment].
func DecodeFirstFragment(payload []byte) (size uint64, first []byte, err error) {
	r := wire.NewReader(payload)
	size = readNumber(&r, "size of a fragmented block", 1)
	offset, first := r.Offset(), r.Rest()
	cause := ""
	switch {
	case r.Err() != nil:
		return 0, nil, r.Err()
	case len(first) == 0 || first[0]>>versionShift != version:
		cause = versionFault(first)
	case first[0] == FirstFragment || first[0] == NextFragment:
		cause = "is itself a fragment"
	default:
		return size, first, nil
	}
	return 0, nil, &wire.Error{Offset: offset, Part: "fragmented block", Cause: cause}
}

func readNumber(r *wire.Reader, part string, least uint64) uint64 {
	number := r.Uvarint(part)
	if number < least || number > math.MaxInt64/2 {
		r.Fail(part, fmt.Sprintf("%d is out of range", number))
	}
	return number
}
