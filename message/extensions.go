package message

import (
	"encoding/binary"
	"iter"
	"time"
	"unicode/utf8"

	"github.com/spillway/spillway/message/wire"
)

// Extensions are the optional parts of a message, in binary form, so that every
// hop keeps the ones it does not know. The zero value has none.
type Extensions string

// Tag names an extension.
type Tag uint64

// The extensions that have a meaning. Their numbers are part of the binary formats.
const (
	TagLasting           Tag = iota + 1 // no value: this state stays good after its publisher has gone
	TagExpiry                           // see [Extensions.Expiry]
	TagHeader                           // see [Extensions.Headers]; may repeat
	TagReplyTo                          // a topic
	TagKey                              // text that is the same on each repeat of a message
	TagUser                             // the user who published
	TagPossibleDuplicate                // no value
	TagPadding                          // any bytes
	TagSource                           // see [Extensions.Source]
)

// All yields each extension in order.
func (e Extensions) All() iter.Seq2[Tag, string] {
	return func(yield func(Tag, string) bool) {
		for rest := string(e); rest != ""; {
			// Only the tag and the length are copied, so that looking for one costs no allocation.
			var head [2 * binary.MaxVarintLen64]byte
			r := wire.NewReader(head[:copy(head[:], rest)])
			tag, size := Tag(r.Uvarint("tag")), r.Uvarint("extension")
			if rest = rest[r.Offset():]; r.Err() != nil || size > uint64(len(rest)) || !yield(tag, rest[:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

// Get returns the first value with the tag.
func (e Extensions) Get(tag Tag) (value string, ok bool) {
	for t, value := range e.All() {
		if t == tag {
			return value, true
		}
	}
	return "", false
}

// With returns e with the value in place of any that had the tag.
func (e Extensions) With(tag Tag, value string) Extensions { return e.Without(tag).add(tag, value) }

// Without returns e less the values that have the tag.
func (e Extensions) Without(tag Tag) Extensions {
	if _, present := e.Get(tag); !present {
		return e
	}
	var kept []byte
	for t, v := range e.All() {
		if t != tag {
			kept = appendExtension(kept, t, v)
		}
	}
	return Extensions(kept)
}

func (e Extensions) add(tag Tag, value string) Extensions {
	return e + Extensions(appendExtension(nil, tag, value))
}

func appendExtension(dst []byte, tag Tag, value string) []byte {
	return wire.AppendBytes(binary.AppendUvarint(dst, uint64(tag)), value)
}

// Lasting reports whether this state stays good after its publisher has gone.
func (e Extensions) Lasting() bool {
	_, ok := e.Get(TagLasting)
	return ok
}

// WithLasting returns e marked as lasting.
func (e Extensions) WithLasting() Extensions { return e.With(TagLasting, "") }

// Expiry returns the time after which a server withholds the event.
func (e Extensions) Expiry() (time.Time, bool) {
	value, _ := e.Get(TagExpiry)
	if len(value) != 8 {
		return time.Time{}, false
	}
	return time.UnixMicro(int64(binary.BigEndian.Uint64([]byte(value)))).UTC(), true
}

// WithExpiry returns e with an expiry, kept to the microsecond.
func (e Extensions) WithExpiry(t time.Time) Extensions {
	return e.With(TagExpiry, string(binary.BigEndian.AppendUint64(nil, uint64(t.UnixMicro()))))
}

// Headers yields the name and value of each header.
func (e Extensions) Headers() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for tag, header := range e.All() {
			if tag != TagHeader {
				continue
			}
			r := wire.NewReader([]byte(header))
			if name := r.Bytes("header"); !yield(string(name), string(r.Rest())) {
				return
			}
		}
	}
}

// WithHeader returns e with one more header.
func (e Extensions) WithHeader(name, value string) Extensions {
	return e.add(TagHeader, headerValue(name, value))
}

func headerValue(name, value string) string { return string(wire.AppendBytes(nil, name)) + value }

// ReadExtensions reads and checks a length and that many bytes of extensions.
// The result points into r's input.
func ReadExtensions(r *wire.Reader) []byte {
	encoded := r.Bytes("extensions")
	inner := wire.NewReader(encoded)
	for inner.More() {
		tag, value := Tag(inner.Uvarint("tag")), inner.Bytes("value")
		if (tag == TagReplyTo || tag == TagKey || tag == TagUser) && !utf8.Valid(value) {
			inner.Fail("value", "not UTF-8")
		}
	}
	if err := inner.Err(); err != nil {
		r.Fail("extensions", err.Error())
	}
	return encoded
}
