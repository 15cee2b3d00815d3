// Package mold reads and writes MoldUDP64 packets.
package mold

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"github.com/spillway/spillway/message/wire"
)

// Sizes in bytes.
const (
	HeaderSize = 20
	LengthSize = 2 // before each block
)

// Values of a header's sequence number and count.
const (
	Unsequenced  = 0 // the number of a packet that is no part of the stream
	First        = 1 // the number of a session's first block
	MaxCount     = 0xfffe
	EndOfSession = 0xffff

	maxSeq = 1 << 62 // so that no sum overflows
)

const seqOffset, countOffset = 10, 18

// Session names one publisher's stream on one group.
type Session [10]byte

// NewSession returns a random name of letters and digits, about 59 bits' worth.
func NewSession(random *rand.Rand) (s Session) {
	const alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	for i := range s {
		s[i] = alphabet[random.IntN(len(alphabet))]
	}
	return s
}

// The first character of a session's name says what it carries, so that any packet shows that. All others are publishers'.
const (
	Gateway   = '@' // a gateway's presence
	Forwarder = '+' // the topics of another site
)

// Header starts every packet. Alone it is a heartbeat if Count is 0, the end
// of the session if Count is [EndOfSession], and otherwise a request for repair.
type Header struct {
	Session Session
	Seq     uint64 // of the first block; without blocks, of the next
	Count   uint16
}

// Append appends the binary form of h.
func (h Header) Append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(append(dst, h.Session[:]...), h.Seq)
	return binary.BigEndian.AppendUint16(dst, h.Count)
}

// SetCount changes the count of a packet in binary form.
func SetCount(packet []byte, count uint16) { binary.BigEndian.PutUint16(packet[countOffset:], count) }

// AppendLength appends what precedes a block of the size.
func AppendLength(dst []byte, size int) []byte {
	return binary.BigEndian.AppendUint16(dst, uint16(size))
}

// AppendUnsequenced appends a whole packet that holds one block outside the stream.
func AppendUnsequenced(dst []byte, session Session, block []byte) []byte {
	return append(AppendLength(Header{session, Unsequenced, 1}.Append(dst), len(block)), block...)
}

// Blocks is a run of blocks, each after its length, that [Decode] has checked.
type Blocks []byte

// Cut returns the first block and the others.
func (b Blocks) Cut() (first []byte, rest Blocks) {
	end := LengthSize + int(binary.BigEndian.Uint16(b))
	return b[LengthSize:end:end], b[end:]
}

// Packet is a packet taken apart but not copied.
type Packet struct {
	Header
	Blocks Blocks
}

// IsRequest reports whether p asks for the repair of Count blocks from Seq.
func (p *Packet) IsRequest() bool {
	return len(p.Blocks) == 0 && p.Count != 0 && p.Count != EndOfSession
}

// End returns the number that follows the blocks of p.
func (p *Packet) End() uint64 {
	if len(p.Blocks) == 0 {
		return p.Seq
	}
	return p.Seq + uint64(p.Count)
}

// Decode checks the framing of a packet.
func Decode(data []byte) (Packet, error) {
	if len(data) < HeaderSize {
		return Packet{}, &wire.Error{Offset: len(data), Part: "packet header", Cause: "cut short"}
	}
	p := Packet{
		Header{Session(data), binary.BigEndian.Uint64(data[seqOffset:]), binary.BigEndian.Uint16(data[countOffset:])},
		data[HeaderSize:],
	}
	if p.Seq > maxSeq || p.Seq == Unsequenced && (p.Count != 1 || len(p.Blocks) == 0) {
		return Packet{}, &wire.Error{Offset: seqOffset, Part: "sequence number", Cause: fmt.Sprintf("%d is out of range", p.Seq)}
	}
	blocks := 0
	for at := HeaderSize; at < len(data); blocks++ {
		next := at + LengthSize
		if next <= len(data) {
			next += int(binary.BigEndian.Uint16(data[at:]))
		}
		if next > len(data) {
			return Packet{}, &wire.Error{Offset: at, Part: fmt.Sprintf("block %d", blocks+1), Cause: "cut short"}
		}
		at = next
	}
	if blocks > 0 && blocks != int(p.Count) {
		return Packet{}, &wire.Error{Offset: countOffset, Part: "block count", Cause: fmt.Sprintf("says %d, but %d follow", p.Count, blocks)}
	}
	return p, nil
}
