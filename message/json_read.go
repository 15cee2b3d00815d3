package message

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// JSONParser reads the JSON line form. The zero value is ready for use.
type JSONParser struct {
	input   bytes.Buffer
	decoder jsontext.Decoder
	err     error // the first fault; every later step does nothing
}

// Parse reads one message or notice into d, reusing the memory of d.Fields.
// Keys and the names of kinds may be in any letter case. The origin and the
// sequence are skipped, since only a publisher sets them.
func (p *JSONParser) Parse(line []byte, d *Delivery) error {
	p.input, p.err = *bytes.NewBuffer(line), nil
	p.decoder.Reset(&p.input)
	*d = Delivery{Message: Message{Fields: d.Fields[:0]}}
	stale, bodies := false, 0
	for key := range p.members("a JSON object") {
		switch key = strings.ToLower(key); key {
		case "stale":
			stale = p.flag()
		case "fields", "text", "base64":
			bodies++
			p.body(key, d)
		default:
			p.member(key, d)
		}
	}
	if p.err != nil {
		return p.err
	}
	if _, err := p.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("more follows the closing brace; a line holds one JSON object")
	}
	if bodies > 1 {
		return errors.New(`a message has only one of "fields", "text" and "base64"`)
	}
	if d.Notice != 0 {
		return nil
	}
	if stale {
		d.Stale = cmp.Or(d.Cause, SourceDown)
	}
	d.Cause, d.Changed = Live, d.Fields
	if d.Topic == "" {
		return errors.New(`a message needs a "topic"`)
	}
	return cmp.Or(CheckTopic(d.Topic), d.CheckShape())
}

func (p *JSONParser) body(key string, d *Delivery) {
	switch key {
	case "fields":
		d.Fields = p.record(d.Fields[:0], 1)
	case "text":
		d.Data = append([]byte{}, p.text()...)
	default:
		d.Data = parsed(p, base64.StdEncoding.DecodeString)
	}
}

func (p *JSONParser) member(key string, d *Delivery) {
	switch key {
	case "topic":
		d.Topic = p.text()
	case "kind":
		d.Kind = parsed(p, ParseKind)
	case "time":
		d.Time = parsed(p, parseTime)
	case "cause":
		d.Cause = parsed(p, func(name string) (Cause, error) { return causeNames.parse("cause", name) })
	case "notice":
		d.Notice = parsed(p, func(name string) (Notice, error) { return noticeNames.parse("notice", name) })
	case "incomplete":
		d.Incomplete = p.flag()
	case "lost":
		var err error
		d.Lost, err = strconv.ParseUint(p.token("0", "a number").String(), 10, 64)
		p.check(err)
	case "origin", "seq":
		p.token(`"0`, "a string or a number")
	case "expires":
		d.Extensions = d.Extensions.WithExpiry(parsed(p, parseTime))
	case "headers":
		var headers []byte
		for name := range p.members("an object of strings") {
			headers = appendExtension(headers, TagHeader, headerValue(name, p.text()))
		}
		d.Extensions += Extensions(headers)
	default:
		switch tag := slices.Index(extensionKeys, key); {
		case tag <= 0:
			p.check(errors.New(`unknown key; values go under "fields"`))
		case !isFlag(Tag(tag)):
			d.Extensions = d.Extensions.With(Tag(tag), p.text())
		case p.flag():
			d.Extensions = d.Extensions.With(Tag(tag), "")
		}
	}
}

func (p *JSONParser) record(record Record, depth int) Record {
	if depth > MaxNesting {
		p.check(fmt.Errorf("records nest deeper than the limit of %d", MaxNesting))
	}
	for name := range p.members("an object of fields") {
		if name == "" || len(name) > MaxFieldName {
			p.check(fmt.Errorf("a field name must have 1 to %d bytes", MaxFieldName))
		}
		record = append(record, Field{name, p.value(depth)})
	}
	return record
}

func (p *JSONParser) value(depth int) Value {
	switch p.decoder.PeekKind() {
	case '{':
		return p.typedValue()
	case '[':
		var list []Record
		for p.token("[", ""); p.err == nil && p.decoder.PeekKind() != ']'; {
			list = append(list, p.record(nil, depth+1))
		}
		p.token("]", "")
		return List(list...)
	case '"':
		return String(p.text())
	case '0':
		value, err := ParseNumber(p.token("0", "").String())
		p.check(err)
		return value
	case 't', 'f':
		return Bool(p.flag())
	default:
		p.token("n", "a value")
		return Null()
	}
}

// typedValue reads the types that JSON lacks, each an object with one key.
func (p *JSONParser) typedValue() (value Value) {
	errShape := errors.New(`an object must have the one key "float", "time" or "base64"; a nested record goes in a list`)
	for key := range p.members("") {
		switch {
		case !value.IsNull():
			p.check(errShape)
		case key == "float":
			f, err := strconv.ParseFloat(p.token(`"0`, "a number").String(), 64)
			p.check(err)
			value = Float(f)
		case key == "time":
			value = Time(parsed(p, parseTime))
		case key == "base64":
			value = Bytes(parsed(p, base64.StdEncoding.DecodeString))
		default:
			p.check(errShape)
		}
	}
	if value.IsNull() {
		p.check(errShape)
	}
	return value
}

// ParseNumber reads a number as the JSON form does: one with a point or an
// exponent is an exact decimal, and any other is an integer.
func ParseNumber(text string) (Value, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return Int(n), nil
	}
	d, err := ParseDecimal(text)
	return Dec(d.Mantissa, d.Exponent), err
}

// parseTime reads RFC 3339, also with a space for the T, in lower case, or with no colon in the offset.
func parseTime(text string) (time.Time, error) {
	standard := strings.ToUpper(strings.Replace(text, " ", "T", 1))
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"} {
		if t, err := time.Parse(layout, standard); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time with its zone, such as 2027-01-04T14:30:00.5Z", text)
}

// members yields the keys of the next object. The caller reads each value.
func (p *JSONParser) members(want string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for p.token("{", want); p.err == nil && p.decoder.PeekKind() != '}'; {
			if key := p.text(); p.err != nil || !yield(key) {
				return
			}
		}
		p.token("}", "")
	}
}

// token reads the next token, which must be of one of the kinds.
func (p *JSONParser) token(kinds, want string) jsontext.Token {
	if p.err != nil {
		return jsontext.Null
	}
	token, err := p.decoder.ReadToken()
	var syntax *jsontext.SyntacticError
	switch {
	case errors.As(err, &syntax):
		p.err = fmt.Errorf("column %d: %w", syntax.ByteOffset+1, syntax.Err)
	case err != nil || strings.IndexByte(kinds, byte(token.Kind())) < 0:
		p.check(fmt.Errorf("expected %s", want))
	default:
		return token
	}
	return jsontext.Null
}

func (p *JSONParser) text() string { return p.token(`"`, "a string").String() }

func (p *JSONParser) flag() bool { return p.token("tf", "true or false").Kind() == 't' }

func parsed[T any](p *JSONParser, parse func(string) (T, error)) T {
	value, err := parse(p.text())
	p.check(err)
	return value
}

// check keeps the first error, with the path of keys that leads to it.
func (p *JSONParser) check(err error) {
	if err == nil || p.err != nil {
		return
	}
	p.err = err
	if path := strings.TrimPrefix(string(p.decoder.StackPointer()), "/"); path != "" {
		p.err = fmt.Errorf("%.80q: %w", path, err)
	}
}
