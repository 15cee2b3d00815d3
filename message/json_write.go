package message

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// AppendJSON appends d as one JSON object, without a line end. An update shows the fields that changed.
func (d *Delivery) AppendJSON(dst []byte) []byte {
	if d.Notice != 0 {
		return append(d.appendNotice(dst), '}')
	}
	dst = appendMember(dst, `{"topic":`, d.Topic)
	dst = appendMember(dst, `,"kind":`, d.Kind.String())
	if d.Stale != Live {
		dst = appendMember(dst, `,"stale":true,"cause":`, d.Stale.String())
	}
	if !d.Time.IsZero() {
		dst = appendTime(append(dst, `,"time":`...), d.Time)
	}
	switch {
	case d.Kind == Delete:
	case d.Data != nil && utf8.Valid(d.Data):
		dst = appendMember(dst, `,"text":`, d.Data)
	case d.Data != nil:
		dst = appendBase64(append(dst, `,"base64":`...), d.Data)
	case d.Kind == Update:
		dst = d.Changed.appendJSON(append(dst, `,"fields":`...))
	default:
		dst = d.Fields.appendJSON(append(dst, `,"fields":`...))
	}
	dst = d.Extensions.appendJSON(dst)
	if d.Seq != 0 {
		dst = d.Origin.append(append(dst, `,"origin":"`...))
		dst = strconv.AppendUint(append(dst, `","seq":`...), d.Seq, 10)
	}
	return append(dst, '}')
}

func (d *Delivery) appendNotice(dst []byte) []byte {
	dst = appendMember(dst, `{"notice":`, d.Notice.String())
	if d.Topic != "" {
		dst = appendMember(dst, `,"topic":`, d.Topic)
	}
	if d.Cause != Live {
		dst = appendMember(dst, `,"cause":`, d.Cause.String())
	}
	if d.Lost != 0 {
		dst = strconv.AppendUint(append(dst, `,"lost":`...), d.Lost, 10)
	}
	if d.Incomplete {
		dst = append(dst, `,"incomplete":true`...)
	}
	return dst
}

// extensionKeys are the JSON keys of the extensions that are plain text or a flag.
var extensionKeys = []string{
	TagLasting: "lasting", TagReplyTo: "reply_to", TagKey: "key", TagUser: "user",
	TagPossibleDuplicate: "possible_duplicate",
}

func isFlag(tag Tag) bool { return tag == TagLasting || tag == TagPossibleDuplicate }

func (e Extensions) appendJSON(dst []byte) []byte {
	if e == "" {
		return dst
	}
	for tag, key := range extensionKeys {
		if value, ok := e.Get(Tag(tag)); ok && key != "" {
			dst = append(appendMember(dst, ",", key), ':')
			if isFlag(Tag(tag)) {
				dst = append(dst, "true"...)
			} else {
				dst = appendMember(dst, "", value)
			}
		}
	}
	if name, priority, ok := e.Source(); ok {
		dst = strconv.AppendUint(append(appendMember(dst, `,"source":`, name), `,"priority":`...), uint64(priority), 10)
	}
	if expiry, ok := e.Expiry(); ok {
		dst = appendTime(append(dst, `,"expires":`...), expiry)
	}
	before := `,"headers":{`
	for name, value := range e.Headers() {
		dst, before = appendMember(appendMember(dst, before, name), ":", value), ","
	}
	if before == "," {
		dst = append(dst, '}')
	}
	return dst
}

func (r Record) appendJSON(dst []byte) []byte {
	dst = append(dst, '{')
	before := ""
	for i := range r {
		dst, before = r[i].Value.AppendJSON(append(appendMember(dst, before, r[i].Name), ':')), ","
	}
	return append(dst, '}')
}

// AppendJSON appends the JSON form of v.
func (v Value) AppendJSON(dst []byte) []byte {
	switch v.typ {
	case TypeBool:
		return strconv.AppendBool(dst, v.number != 0)
	case TypeInt:
		return strconv.AppendInt(dst, v.number, 10)
	case TypeDecimal:
		if v.exponent > 0 { // written in full it might not fit when read back
			return strconv.AppendInt(append(strconv.AppendInt(dst, v.number, 10), 'e'), int64(v.exponent), 10)
		}
		return Decimal{v.number, v.exponent}.append(dst)
	case TypeFloat:
		f, _ := v.Float()
		if math.IsNaN(f) || math.IsInf(f, 0) {
			return append(strconv.AppendFloat(append(dst, `{"float":"`...), f, 'g', -1, 64), `"}`...)
		}
		return append(strconv.AppendFloat(append(dst, `{"float":`...), f, 'g', -1, 64), '}')
	case TypeString:
		return appendMember(dst, "", v.text)
	case TypeBytes:
		return append(appendBase64(append(dst, `{"base64":`...), []byte(v.text)), '}')
	case TypeTime:
		t, _ := v.Time()
		return append(appendTime(append(dst, `{"time":`...), t), '}')
	case TypeList:
		list, _ := v.List()
		dst = append(dst, '[')
		for i, record := range list {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = record.appendJSON(dst)
		}
		return append(dst, ']')
	default:
		return append(dst, "null"...)
	}
}

// appendMember appends literal JSON and then a string.
func appendMember[T ~string | ~[]byte](dst []byte, before string, text T) []byte {
	dst = append(dst, before...)
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return appendEscaped(dst, text)
		}
	}
	return append(append(append(dst, '"'), text...), '"')
}

// appendEscaped also escapes the controls that JSON allows but a terminal would act on.
func appendEscaped[T ~string | ~[]byte](dst []byte, text T) []byte {
	start := len(dst)
	dst, _ = jsontext.AppendQuote(dst, text) // bad UTF-8 comes out as U+FFFD
	first := bytes.IndexFunc(dst[start:], isControl)
	if first < 0 {
		return dst
	}
	rest := string(dst[start+first:])
	dst = dst[:start+first]
	for _, r := range rest {
		if isControl(r) {
			dst = fmt.Appendf(dst, `\u%04x`, r)
		} else {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}

func isControl(r rune) bool {
	return r > '~' && (unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp))
}

func appendTime(dst []byte, t time.Time) []byte {
	return append(t.UTC().AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}

func appendBase64(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}
