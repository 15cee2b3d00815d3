// Package wire reads the integers and strings that the binary formats are made of.
package wire

import (
	"encoding/binary"
	"fmt"
)

// Error says where binary input is wrong, and why.
type Error struct {
	Offset int    // from the start of the input
	Part   string // what was being read
	Cause  string
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s at byte %d: %s", e.Part, e.Offset, e.Cause)
}

// Reader consumes a buffer from the front. After the first fault every read
// returns zero, so a decoder checks Err once, at its end.
type Reader struct {
	data   []byte
	offset int
	err    *Error
}

// NewReader reads data, which it does not copy.
func NewReader(data []byte) Reader { return Reader{data: data} }

// Err returns the first fault, if any.
func (r *Reader) Err() error {
	if r.err == nil {
		return nil
	}
	return r.err
}

// Fail records a fault at the current offset and ends the input.
func (r *Reader) Fail(part, cause string) {
	if r.err == nil {
		r.err = &Error{Offset: r.offset, Part: part, Cause: cause}
	}
	r.offset = len(r.data)
}

// More reports whether input is left.
func (r *Reader) More() bool { return r.offset < len(r.data) }

// Offset is the number of bytes consumed.
func (r *Reader) Offset() int { return r.offset }

// Peek returns what is unread, and leaves it so.
func (r *Reader) Peek() []byte { return r.data[r.offset:] }

// Skip consumes bytes that the caller knows to be there.
func (r *Reader) Skip(size int) { r.offset += size }

// Byte reads one byte.
func (r *Reader) Byte(part string) byte {
	if r.offset < len(r.data) {
		b := r.data[r.offset]
		r.offset++
		return b
	}
	r.Fail(part, "cut short")
	return 0
}

// Uint64 reads eight bytes, most significant first.
func (r *Reader) Uint64(part string) uint64 {
	if len(r.data)-r.offset < 8 {
		r.Fail(part, "cut short")
		return 0
	}
	r.offset += 8
	return binary.BigEndian.Uint64(r.data[r.offset-8:])
}

// Uvarint reads an unsigned LEB128 integer.
func (r *Reader) Uvarint(part string) uint64 {
	value, size := binary.Uvarint(r.data[r.offset:])
	switch {
	case size > 0:
		r.offset += size
	case size == 0:
		r.Fail(part, "cut short")
	default:
		r.Fail(part, "more than 64 bits")
	}
	return value
}

// Varint reads a zigzag LEB128 integer.
func (r *Reader) Varint(part string) int64 {
	zigzag := r.Uvarint(part)
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// Bytes reads a length and that many bytes. The result points into the input.
func (r *Reader) Bytes(part string) []byte {
	if rest := r.data[r.offset:]; len(rest) > 0 && rest[0] < 0x80 && int(rest[0]) < len(rest) { // as short as most names are
		end := 1 + int(rest[0])
		r.offset += end
		return rest[1:end:end]
	}
	size := r.Uvarint(part)
	if size > uint64(len(r.data)-r.offset) {
		r.Fail(part, "cut short")
		return nil
	}
	start := r.offset
	r.offset += int(size)
	return r.data[start:r.offset:r.offset]
}

// Rest consumes all that is left. The result points into the input.
func (r *Reader) Rest() []byte {
	rest := r.data[r.offset:len(r.data):len(r.data)]
	r.offset = len(r.data)
	return rest
}

// AppendBytes appends what Reader.Bytes reads.
func AppendBytes[T ~string | ~[]byte](dst []byte, value T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(value))), value...)
}

// AppendUvarints appends what Reader.Uvarint reads, for each of some numbers.
func AppendUvarints(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

// Flag returns a bit if a condition holds, and otherwise 0.
func Flag(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}
