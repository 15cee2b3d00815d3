package message

import (
	"math"
	"time"

	"github.com/spillway/spillway/message/wire"
)

// Type is the type of a [Value].
type Type uint8

// The types of a field. In an update, TypeNull removes the field.
const (
	TypeNull Type = iota
	TypeBool
	TypeInt
	TypeDecimal
	TypeFloat
	TypeString
	TypeBytes
	TypeTime
	TypeList
)

// Value is the value of one field. It is immutable and can be compared with ==.
// The zero Value is null. Each accessor reports false for a value of another type.
type Value struct {
	text     string // a string, bytes, or a list in binary form
	number   int64
	nanos    int32 // of a time, whose number is seconds: nanoseconds alone end in 2262, before some bonds do
	typ      Type
	exponent int8
}

// Null is the value that removes a field.
func Null() Value { return Value{} }

// Bool makes a boolean value.
func Bool(b bool) Value {
	if b {
		return Value{typ: TypeBool, number: 1}
	}
	return Value{typ: TypeBool}
}

// Int makes an integer value.
func Int(n int64) Value { return Value{typ: TypeInt, number: n} }

// Dec makes the exact decimal mantissa × 10^exponent: Dec(18725, -2) is 187.25.
func Dec(mantissa int64, exponent int8) Value {
	return Value{typ: TypeDecimal, number: mantissa, exponent: exponent}
}

// Float makes a floating-point value. Prices belong in [Dec].
func Float(f float64) Value { return Value{typ: TypeFloat, number: int64(math.Float64bits(f))} }

// String makes a text value, which must be UTF-8.
func String(s string) Value { return Value{typ: TypeString, text: s} }

// Bytes makes a value from a copy of b.
func Bytes(b []byte) Value { return Value{typ: TypeBytes, text: string(b)} }

// Time makes a time value, kept to the nanosecond and without its zone.
func Time(t time.Time) Value {
	return Value{typ: TypeTime, number: t.Unix(), nanos: int32(t.Nanosecond())}
}

// List makes a value from a copy of the records.
func List(records ...Record) Value {
	var list, record []byte
	for _, r := range records {
		record = r.Append(record[:0])
		list = wire.AppendBytes(list, record)
	}
	return Value{typ: TypeList, text: string(list)}
}

// Type returns the type of v.
func (v Value) Type() Type { return v.typ }

// IsNull reports whether v is null.
func (v Value) IsNull() bool { return v.typ == TypeNull }

// Bool returns a boolean.
func (v Value) Bool() (value, ok bool) { return v == Bool(true), v.typ == TypeBool }

// Int returns an integer.
func (v Value) Int() (int64, bool) {
	if v.typ != TypeInt {
		return 0, false
	}
	return v.number, true
}

// Decimal returns a decimal or an integer, since a round price is often written as one.
func (v Value) Decimal() (Decimal, bool) {
	if v.typ != TypeDecimal && v.typ != TypeInt {
		return Decimal{}, false
	}
	return Decimal{v.number, v.exponent}, true
}

// Float returns a floating-point number.
func (v Value) Float() (float64, bool) {
	if v.typ != TypeFloat {
		return 0, false
	}
	return math.Float64frombits(uint64(v.number)), true
}

// Text returns a string.
func (v Value) Text() (string, bool) {
	if v.typ != TypeString {
		return "", false
	}
	return v.text, true
}

// Bytes returns a copy of the bytes.
func (v Value) Bytes() ([]byte, bool) {
	if v.typ != TypeBytes {
		return nil, false
	}
	return []byte(v.text), true
}

// Time returns a time, in UTC.
func (v Value) Time() (time.Time, bool) {
	if v.typ != TypeTime {
		return time.Time{}, false
	}
	return time.Unix(v.number, int64(v.nanos)).UTC(), true
}

// List returns the records of a list.
func (v Value) List() ([]Record, bool) {
	if v.typ != TypeList {
		return nil, false
	}
	var records []Record
	for r := wire.NewReader([]byte(v.text)); r.More(); {
		records = append(records, DecodeRecord(nil, r.Bytes("list")))
	}
	return records, true
}

// String returns the JSON form of v.
func (v Value) String() string { return string(v.AppendJSON(nil)) }
