package message

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// tokens reads one line of JSON without copying it. After the first fault every
// step does nothing, so a parser checks err once, at its end.
type tokens struct {
	input    bytes.Buffer
	decoder  jsontext.Decoder
	unquoted []byte
	err      error
}

func (t *tokens) reset(line []byte) {
	t.input, t.err = *bytes.NewBuffer(line), nil
	// The parser finds repeated names itself, faster, and headers may repeat.
	t.decoder.Reset(&t.input, repeatedNames)
}

var repeatedNames = jsontext.AllowDuplicateNames(true)

// open enters the object or array that comes next.
func (t *tokens) open(kind jsontext.Kind, want string) {
	if t.err == nil && t.decoder.PeekKind() == kind {
		_, err := t.decoder.ReadToken()
		t.check(err)
	} else {
		t.raw("", want)
	}
}

// more reports whether the open object or array has more in it, and leaves it if not.
func (t *tokens) more() bool {
	if t.err != nil {
		return false
	}
	if kind := t.decoder.PeekKind(); kind != '}' && kind != ']' {
		return true
	}
	_, err := t.decoder.ReadToken()
	t.check(err)
	return false
}

// raw returns the next value as it is written. It must be of one of the kinds.
func (t *tokens) raw(kinds, want string) jsontext.Value {
	if t.err != nil {
		return nil
	}
	value, err := t.decoder.ReadValue()
	if err != nil && !errors.Is(err, io.EOF) {
		t.check(err)
	} else if strings.IndexByte(kinds, byte(value.Kind())) < 0 {
		t.check(fmt.Errorf("expected %s", want))
		return nil
	}
	return value
}

// text returns the next string, which is valid until the next step.
func (t *tokens) text() []byte { return t.unquote(t.raw(`"`, "a string")) }

func (t *tokens) unquote(value jsontext.Value) []byte {
	switch {
	case value.Kind() != '"':
		return value
	case bytes.IndexByte(value, '\\') < 0:
		return value[1 : len(value)-1]
	}
	t.unquoted, _ = jsontext.AppendUnquote(t.unquoted[:0], value) // the decoder has checked it
	return t.unquoted
}

func (t *tokens) flag() bool { return t.raw("tf", "true or false").Kind() == 't' }

// skipNull consumes the next value if it is null.
func (t *tokens) skipNull() bool {
	return t.decoder.PeekKind() == 'n' && t.raw("n", "null") != nil
}

// end returns the first fault, or one if anything but space is left.
func (t *tokens) end() error {
	if t.err == nil && len(bytes.TrimLeft(t.decoder.UnreadBuffer(), " \t\r\n")) > 0 {
		return errors.New("more follows the closing brace; a line holds one JSON object")
	}
	return t.err
}

// check keeps the first error, with the column or the path of keys that leads to it.
func (t *tokens) check(err error) {
	if err == nil || t.err != nil {
		return
	}
	t.err = err
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		t.err = fmt.Errorf("column %d: %w", syntax.ByteOffset+1, syntax.Err)
		if errors.Is(err, io.ErrUnexpectedEOF) { // as in a JSON file that is laid out over many lines
			t.err = fmt.Errorf("%w; a line holds one whole JSON object", t.err)
		}
	} else if path := strings.TrimPrefix(string(t.decoder.StackPointer()), "/"); path != "" {
		t.err = fmt.Errorf("%.80q: %w", path, err)
	}
}

// recentStrings spares an allocation for text that was seen lately. A string
// may lie in either of two slots, so that two names with one hash do not evict each other.
type recentStrings [256][2]string

func (r *recentStrings) get(text []byte) string {
	if len(text) > MaxTopic {
		return string(text)
	}
	slots := &r[maphash.Bytes(nameSeed, text)%uint64(len(r))]
	switch string(text) {
	case slots[0]:
	case slots[1]:
		return slots[1]
	default:
		slots[0], slots[1] = string(text), slots[0]
	}
	return slots[0]
}
