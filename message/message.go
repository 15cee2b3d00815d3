// Package message defines what travels through Spillway: topics and patterns,
// records of exact values, messages and notices, and their binary and JSON forms.
package message

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// DefaultMaxSize is the default limit on a message, and on a whole record, in binary form.
const DefaultMaxSize = 1 << 20

// Kind says whether a message is an event or state. Only state is cached and merged.
type Kind uint8

// The kinds of message.
const (
	Event  Kind = iota + 1 // a trade, an order, news: never merged
	Image                  // the whole value of a topic
	Update                 // the fields that changed; null removes one
	Delete                 // the topic has no value any more
)

var kindNames = names[Kind]{Event: "event", Image: "image", Update: "update", Delete: "delete"}

func (k Kind) String() string { return kindNames.of(k) }

// ParseKind reads the name of a kind, in any letter case.
func ParseKind(name string) (Kind, error) { return kindNames.parse("kind", name) }

// Origin names the author of a message. It is random for each start of a publisher.
type Origin uint64

func (o Origin) String() string { return string(o.append(nil)) }

func (o Origin) append(dst []byte) []byte {
	var bytes [8]byte
	binary.BigEndian.PutUint64(bytes[:], uint64(o))
	return hex.AppendEncode(dst, bytes[:])
}

// Message is one event or one change of state.
type Message struct {
	Topic string
	Kind  Kind

	// The body is Data if that is not nil, and otherwise Fields.
	Fields Record
	Data   []byte

	// Stale is why this state may be out of date, or [Live].
	Stale      Cause
	Extensions Extensions

	// The publisher sets the identity, and every hop keeps it. Seq rises with
	// each message of one origin on one topic.
	Origin Origin
	Seq    uint64
	Time   time.Time
}

// CheckShape returns an error if the parts of m contradict each other or its kind.
func (m *Message) CheckShape() error {
	if m.Data != nil && len(m.Fields) > 0 {
		return errors.New("a message has fields or an opaque body, not both")
	}
	if err := checkShape(m.Kind, m.Data != nil, len(m.Fields) > 0, m.Stale); err != nil {
		return err
	}
	return m.Fields.CheckNames()
}

func checkShape(kind Kind, opaque, hasFields bool, stale Cause) error {
	switch {
	case kind < Event || kind > Delete:
		return errors.New("a message needs a kind: event, image, update or delete")
	case kind == Update && opaque:
		return errors.New("an update needs fields; opaque state is always a whole image")
	case kind == Delete && (opaque || hasFields):
		return errors.New("a delete has no body")
	case kind == Event && stale != Live:
		return errors.New("an event cannot be stale; only state can")
	}
	return nil
}

// names holds the text form of a small enumeration, in which 0 has none.
type names[T ~uint8] []string

func (n names[T]) of(value T) string {
	if int(value) < len(n) {
		return n[value]
	}
	return fmt.Sprintf("code-%d", uint8(value))
}

func (n names[T]) parse(what, name string) (T, error) {
	at := slices.IndexFunc(n, func(known string) bool { return strings.EqualFold(known, name) })
	if at <= 0 {
		return 0, fmt.Errorf("%s %.40q is not one of %s", what, name, strings.Join(n[1:], ", "))
	}
	return T(at), nil
}
