package message

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// JSONParser reads the JSON line form. The zero value is ready for use.
type JSONParser struct {
	tokens
	names, topics, texts recentStrings
	keys                 []string // of this line so far
	stale                bool
	bodies               int
}

// Parse reads one message or notice into d, reusing the memory of d.Fields.
// Keys and the names of kinds may be in any letter case, and a key whose value is null
// counts as absent. The origin, sequence, source and priority are skipped, since only a publisher sets them.
func (p *JSONParser) Parse(line []byte, d *Delivery) error {
	p.reset(line)
	p.keys, p.stale, p.bodies = p.keys[:0], false, 0
	*d = Delivery{Message: Message{Fields: d.Fields[:0]}}
	for p.open('{', "a JSON object"); p.more(); {
		if key := p.key(); p.err == nil && !p.skipNull() {
			p.member(key, d)
		}
	}
	switch err := p.end(); {
	case err != nil:
		return err
	case p.bodies > 1:
		return errors.New(`a message has only one of "fields", "text" and "base64"`)
	case d.Notice != 0 && (d.Kind != 0 || p.bodies > 0):
		return errors.New(`a notice has no "kind" and no body`)
	case d.Notice != 0:
		return nil
	case d.Topic == "":
		return errors.New(`a message needs a "topic"`)
	}
	if p.stale {
		d.Stale = cmp.Or(d.Cause, SourceDown)
	}
	d.Cause, d.Lost, d.Incomplete, d.Changed = Live, 0, false, d.Fields
	return cmp.Or(CheckTopic(d.Topic), d.CheckShape())
}

// lineKeys are the keys of a line, the commonest first.
var lineKeys = []string{
	"topic", "kind", "time", "fields", "origin", "seq", "text", "base64", "stale", "cause", "notice", "lost", "incomplete",
	"lasting", "reply_to", "key", "user", "possible_duplicate", "expires", "headers", "source", "priority",
}

func (p *JSONParser) key() string {
	written := p.text()
	at := slices.IndexFunc(lineKeys, func(key string) bool {
		return len(key) == len(written) && (key == string(written) || bytes.EqualFold([]byte(key), written))
	})
	switch {
	case at < 0:
		p.check(errors.New(`unknown key; values go under "fields"`))
		return ""
	case slices.Contains(p.keys, lineKeys[at]):
		p.check(errors.New("the key appears twice"))
	}
	p.keys = append(p.keys, lineKeys[at])
	return lineKeys[at]
}

func (p *JSONParser) member(key string, d *Delivery) {
	switch key {
	case "topic":
		d.Topic = p.topics.get(p.text())
	case "kind":
		d.Kind = parseName(p, kindNames, key)
	case "time":
		d.Time = p.time()
	case "fields":
		d.Fields, p.bodies = p.record(d.Fields, 1), p.bodies+1
	case "text":
		d.Data, p.bodies = append([]byte{}, p.text()...), p.bodies+1
	case "base64":
		d.Data, p.bodies = p.base64(), p.bodies+1
	case "origin", "seq", "source", "priority":
		p.raw(`"0`, "a string or a number")
	case "stale":
		p.stale = p.flag()
	case "cause":
		d.Cause = parseName(p, causeNames, key)
	case "notice":
		d.Notice = parseName(p, noticeNames, key)
	case "incomplete":
		d.Incomplete = p.flag()
	case "lost":
		var err error
		if d.Lost, err = strconv.ParseUint(string(p.raw("0", "a number")), 10, 64); err != nil {
			p.check(errors.New("expected a count of messages"))
		}
	default:
		d.Extensions += p.extension(key)
	}
}

func (p *JSONParser) extension(key string) Extensions {
	var encoded []byte
	switch tag := Tag(max(0, slices.Index(extensionKeys, key))); {
	case key == "expires":
		return Extensions("").WithExpiry(p.time())
	case key == "headers":
		for p.open('{', "an object of strings"); p.more(); {
			name := string(p.text())
			encoded = appendExtension(encoded, TagHeader, headerValue(name, string(p.text())))
		}
	case !isFlag(tag):
		encoded = appendExtension(nil, tag, string(p.text()))
	case p.flag():
		encoded = appendExtension(nil, tag, "")
	}
	return Extensions(encoded)
}

func (p *JSONParser) record(record Record, depth int) Record {
	if depth > MaxNesting {
		p.check(fmt.Errorf("records nest deeper than the limit of %d", MaxNesting))
	}
	for p.open('{', "an object of fields"); p.more(); {
		name := p.names.get(p.text())
		if name == "" || len(name) > MaxFieldName {
			p.check(fmt.Errorf("a field name must have 1 to %d bytes", MaxFieldName))
		}
		record = append(record, Field{name, p.value(depth)})
	}
	return record
}

func (p *JSONParser) value(depth int) Value {
	switch p.decoder.PeekKind() {
	case '0':
		value, err := parseNumber(p.raw("0", "a number"))
		p.check(err)
		return value
	case '"':
		return String(p.texts.get(p.text()))
	case 't', 'f':
		return Bool(p.flag())
	case '{':
		return p.typedValue()
	case '[':
		var list []Record
		for p.open('[', "a list"); p.more(); {
			list = append(list, p.record(nil, depth+1))
		}
		return List(list...)
	default:
		p.raw("n", "a value")
		return Null()
	}
}

var errTypedValue = errors.New(`an object must have the one key "float", "time" or "base64"; a nested record goes in a list`)

// typedValue reads the types that JSON lacks, each an object with one key.
func (p *JSONParser) typedValue() (value Value) {
	if p.open('{', "an object"); p.more() {
		switch string(p.text()) {
		case "float":
			value = p.float()
		case "time":
			value = Time(p.time())
		case "base64":
			value = Bytes(p.base64())
		}
	}
	if value.IsNull() || p.more() {
		p.check(errTypedValue)
	}
	return value
}

func (p *JSONParser) float() Value {
	text := p.unquote(p.raw(`"0`, "a number"))
	f, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		p.check(fmt.Errorf("%.40q is not a 64-bit float", text))
	}
	return Float(f)
}

func (p *JSONParser) base64() []byte {
	data, err := base64.StdEncoding.AppendDecode([]byte{}, p.text())
	p.check(err)
	return data
}

// time reads RFC 3339, also with a space for the T, in lower case, or with no colon in the offset.
func (p *JSONParser) time() (t time.Time) {
	text := p.unquote(p.raw(`"`, `a time such as "2027-01-04T14:30:00.5Z"`))
	err := t.UnmarshalText(text)
	for _, layout := range [...]string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"} {
		if err != nil {
			t, err = time.Parse(layout, strings.ToUpper(strings.Replace(string(text), " ", "T", 1)))
		}
	}
	if err != nil || t.Unix() < minSeconds || t.Unix() > maxSeconds {
		p.check(fmt.Errorf("%.40q is not a time with its zone, such as 2027-01-04T14:30:00.5Z", text))
	}
	return t
}

func parseName[T ~uint8](p *JSONParser, known names[T], what string) T {
	value, err := known.parse(what, p.names.get(p.text()))
	p.check(err)
	return value
}
