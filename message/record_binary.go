package message

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/spillway/spillway/message/wire"
)

// Limits of a record.
const (
	MaxFieldName = 255 // bytes
	MaxNesting   = 8   // records within records, the outermost included
)

// A value starts with a tag. Sizes and prices are most of market data, so small
// integers and the usual exponents are part of the tag.
const (
	tagNull     = 0x00
	tagFalse    = 0x01
	tagTrue     = 0x02
	tagInt      = 0x03
	tagDecimal  = 0x04
	tagFloat    = 0x05
	tagString   = 0x06
	tagBytes    = 0x07
	tagTime     = 0x08
	tagList     = 0x09
	tagScaled   = 0x20 // plus the number of decimal places
	tagSmallInt = 0x80 // plus the integer

	maxScale    = 0x1f
	maxSmallInt = 0x7f
)

// The times that RFC 3339 can write: years 0 to 9999.
const (
	minSeconds = -62167219200
	maxSeconds = 253402300799
)

// Append appends the binary form of r.
func (r Record) Append(dst []byte) []byte {
	for i := range r {
		dst = r[i].Value.Append(wire.AppendBytes(dst, r[i].Name))
	}
	return dst
}

// Append appends the binary form of v.
func (v *Value) Append(dst []byte) []byte {
	switch v.typ {
	case TypeInt:
		if uint64(v.number) <= maxSmallInt {
			return append(dst, tagSmallInt+byte(v.number))
		}
		return binary.AppendVarint(append(dst, tagInt), v.number)
	case TypeDecimal:
		if v.exponent <= 0 && v.exponent >= -maxScale {
			return binary.AppendVarint(append(dst, tagScaled+byte(-v.exponent)), v.number)
		}
		return binary.AppendVarint(append(dst, tagDecimal, byte(v.exponent)), v.number)
	case TypeBool:
		return append(dst, tagFalse+byte(v.number))
	case TypeFloat:
		return binary.BigEndian.AppendUint64(append(dst, tagFloat), uint64(v.number))
	case TypeString:
		return wire.AppendBytes(append(dst, tagString), v.text)
	case TypeBytes:
		return wire.AppendBytes(append(dst, tagBytes), v.text)
	case TypeTime:
		return binary.AppendUvarint(binary.AppendVarint(append(dst, tagTime), v.number), uint64(v.nanos))
	case TypeList:
		return wire.AppendBytes(append(dst, tagList), v.text)
	default:
		return append(dst, tagNull)
	}
}

// MaxSize is an upper bound on the length of the binary form of v.
func (v *Value) MaxSize() int {
	const tagAndExponent = 2
	size := tagAndExponent + len(v.text) + digits(v.number|int64(len(v.text))) + 1
	if v.typ == TypeFloat || v.typ == TypeTime {
		size += 8
	}
	return size
}

// Read replaces v with the next value in r. Unchanged text is not copied again.
func (v *Value) Read(r *wire.Reader) {
	previous := v.text
	if text := v.read(r, 1); string(text) == previous {
		v.text = previous
	} else {
		v.text = string(text)
	}
}

// IsVarint reports whether a value that starts with a byte has one signed varint after that, as most prices and sizes do.
func IsVarint(tag byte) bool { return tag == tagInt || tag-tagScaled <= maxScale }

// SkipValue checks one value, and returns its binary form.
func SkipValue(r *wire.Reader) []byte {
	data, start := r.Peek(), r.Offset()
	if len(data) > 0 && data[0] >= tagSmallInt {
		r.Skip(1)
		return data[:1]
	}
	if len(data) > 0 && IsVarint(data[0]) {
		if _, size := binary.Uvarint(data[1:]); size > 0 {
			r.Skip(1 + size)
			return data[:1+size]
		}
	}
	var v Value
	v.read(r, 1)
	return data[:r.Offset()-start]
}

// ReadNumber is a quicker [Value.Read] for an ordinary number in place of another. If ok is false it
// has done nothing. Otherwise grown is the change in [Value.MaxSize].
func (v *Value) ReadNumber(r *wire.Reader) (grown int, ok bool) {
	data := r.Peek()
	if len(data) == 0 || v.typ != TypeInt && v.typ != TypeDecimal {
		return 0, false
	}
	tag, number, size := data[0], int64(data[0]-tagSmallInt), 0
	if tag < tagSmallInt {
		if number, size = binary.Varint(data[1:]); size <= 0 || tag != tagInt && tag-tagScaled > maxScale {
			return 0, false
		}
	}
	grown = digits(number) - digits(v.number)
	if v.typ, v.exponent, v.number = TypeInt, 0, number; tag-tagScaled <= maxScale {
		v.typ, v.exponent = TypeDecimal, -int8(tag-tagScaled)
	}
	r.Skip(1 + size)
	return grown, true
}

// digits is one less than a bound on the length of a varint.
func digits(number int64) int { return bits.Len64(uint64(number^number>>63)) / 7 }

// read checks one value and sets all of v but its text, which it returns uncopied.
func (v *Value) read(r *wire.Reader, depth int) (text []byte) {
	*v = Value{}
	switch tag := r.Byte("value"); {
	case tag >= tagSmallInt:
		v.typ, v.number = TypeInt, int64(tag-tagSmallInt)
	case tag == tagInt:
		v.typ, v.number = TypeInt, r.Varint("integer")
	case tag >= tagScaled && tag <= tagScaled+maxScale:
		v.typ, v.exponent, v.number = TypeDecimal, -int8(tag-tagScaled), r.Varint("decimal")
	case tag == tagString:
		if v.typ, text = TypeString, r.Bytes("string"); !utf8.Valid(text) {
			r.Fail("string", "not UTF-8")
		}
	case tag == tagNull:
	case tag == tagFalse || tag == tagTrue:
		v.typ, v.number = TypeBool, int64(tag-tagFalse)
	case tag == tagDecimal:
		v.typ, v.exponent, v.number = TypeDecimal, int8(r.Byte("exponent")), r.Varint("decimal")
	case tag == tagFloat:
		v.typ, v.number = TypeFloat, int64(r.Uint64("float"))
	case tag == tagBytes:
		v.typ, text = TypeBytes, r.Bytes("bytes")
	case tag == tagTime:
		seconds, nanos := r.Varint("time"), r.Uvarint("time")
		if seconds < minSeconds || seconds > maxSeconds || nanos >= uint64(time.Second) {
			r.Fail("time", "outside the years 0 to 9999")
		}
		v.typ, v.number, v.nanos = TypeTime, seconds, int32(nanos)
	case tag == tagList:
		v.typ, text = TypeList, r.Bytes("list")
		if err := checkList(text, depth+1); err != nil {
			r.Fail("list", err.Error())
		}
	default:
		r.Fail("value", fmt.Sprintf("unknown type %#02x", tag))
	}
	return text
}

// ReadFieldName reads and checks the name of a field. The result points into r's input.
func ReadFieldName(r *wire.Reader) []byte {
	name := r.Bytes("field name")
	if !validFieldName(name) {
		r.Fail("field name", fieldNameRule)
	}
	return name
}

var fieldNameRule = fmt.Sprintf("must be 1 to %d bytes of UTF-8", MaxFieldName)

func validFieldName(name []byte) bool {
	return len(name) > 0 && len(name) <= MaxFieldName && utf8.Valid(name)
}

// CheckFieldName returns an error unless a field may have the name.
func CheckFieldName(name string) error {
	if !validFieldName([]byte(name)) {
		return fmt.Errorf("field name %.40q %s", name, fieldNameRule)
	}
	return nil
}

// CheckRecord returns an error unless body is a record in binary form.
func CheckRecord(body []byte) error { return checkRecord(body, 1) }

func checkRecord(body []byte, depth int) error {
	var value Value
	r := wire.NewReader(body)
	for r.Skip(plainFields(body)); r.More(); r.Skip(plainFields(body[r.Offset():])) {
		name := ReadFieldName(&r)
		value.read(&r, depth)
		if err := r.Err(); err != nil {
			return fmt.Errorf("field %.40q: %w", name, err)
		}
	}
	return nil
}

// plainFields returns the length of the valid fields at the start of body that have a short ASCII name
// and an ordinary number. Those are most of market data, and need a fraction of the general check.
func plainFields(body []byte) (size int) {
	for size < len(body) {
		tagAt := size + 1 + int(body[size])
		if body[size]-1 >= 0x7f || tagAt >= len(body) {
			break
		}
		var high byte
		for _, c := range body[size+1 : tagAt] {
			high |= c
		}
		tag, last := body[tagAt], tagAt
		if tag == tagInt || tag-tagScaled <= maxScale {
			for last++; last < len(body) && body[last] >= 0x80; {
				last++
			}
		} else if tag < tagSmallInt {
			break
		}
		if high >= utf8.RuneSelf || last == len(body) || last-tagAt >= binary.MaxVarintLen64 {
			break
		}
		size = last + 1
	}
	return size
}

func checkList(list []byte, depth int) error {
	if depth > MaxNesting && len(list) > 0 {
		return fmt.Errorf("records nest deeper than the limit of %d", MaxNesting)
	}
	r := wire.NewReader(list)
	for r.More() {
		if err := checkRecord(r.Bytes("record"), depth); err != nil {
			return err
		}
	}
	return r.Err()
}

// DecodeRecord decodes a body that has passed [CheckRecord]. It overwrites reuse, and
// allocates nothing for the names and text that are the same as they were there.
func DecodeRecord(reuse Record, body []byte) Record {
	record := reuse[:0]
	for r := wire.NewReader(body); r.More(); {
		record = slices.Grow(record, 1)[:len(record)+1]
		field := &record[len(record)-1]
		if name := r.Bytes("field name"); string(name) != field.Name {
			field.Name = string(name)
		}
		field.Value.Read(&r)
	}
	return record
}
