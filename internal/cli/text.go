package cli

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spillway/spillway/message"
)

const (
	clockLayout   = "15:04:05.000000"
	kindWidth     = len("update")
	maxTopicWidth = 40 // one long topic must not push every later line across the screen
)

// textFormat writes lines for people. Values are in their JSON form, which escapes controls.
type textFormat struct {
	topicWidth int // of the widest so far, so that columns line up
}

func (f *textFormat) appendDelivery(d *message.Delivery, dst []byte) []byte {
	if d.Notice != 0 {
		return appendNotice(dst, d)
	}
	if d.Time.IsZero() {
		dst = appendPadded(dst, "", len(clockLayout))
	} else {
		dst = append(d.Time.Local().AppendFormat(dst, clockLayout), ' ')
	}
	return f.appendMessage(d, appendPadded(dst, d.Kind.String(), kindWidth))
}

func (f *textFormat) fit(topic string) {
	f.topicWidth = max(f.topicWidth, min(utf8.RuneCountInString(topic), maxTopicWidth))
}

func (f *textFormat) appendMessage(d *message.Delivery, dst []byte) []byte {
	fields := d.Fields
	if d.Kind == message.Update {
		fields = d.Changed
	}
	if len(fields) == 0 && d.Data == nil && d.Stale == message.Live {
		return append(dst, d.Topic...)
	}
	f.fit(d.Topic)
	dst = appendPadded(dst, d.Topic, f.topicWidth)
	if d.Stale != message.Live {
		dst = fmt.Appendf(dst, " [stale: %s]", d.Stale)
	}
	switch {
	case d.Data != nil && utf8.Valid(d.Data):
		dst = message.String(string(d.Data)).AppendJSON(append(dst, ' '))
	case d.Data != nil:
		dst = message.Bytes(d.Data).AppendJSON(append(dst, ' '))
	}
	for i := range fields {
		dst = fields[i].Value.AppendJSON(append(appendName(append(dst, ' '), fields[i].Name), '='))
	}
	return dst
}

func appendNotice(dst []byte, d *message.Delivery) []byte {
	dst = fmt.Appendf(dst, "%*s %s", len(clockLayout), "--", d.Notice)
	if d.Topic != "" {
		dst = fmt.Appendf(dst, "%*s %s", max(0, kindWidth-len(d.Notice.String())), "", d.Topic)
	}
	switch {
	case d.Incomplete:
		return append(dst, " (incomplete: a source did not answer)"...)
	case d.Notice == message.NoticeGap && d.Lost > 0:
		return fmt.Appendf(dst, " (%s: %d lost)", d.Cause, d.Lost)
	case d.Notice == message.NoticeGap:
		return fmt.Appendf(dst, " (%s: messages may be lost)", d.Cause)
	case d.Cause != message.Live:
		return fmt.Appendf(dst, " (%s)", d.Cause)
	}
	return dst
}

func appendName(dst []byte, name string) []byte {
	if strings.ContainsFunc(name, func(r rune) bool { return r == ' ' || r == '=' || r == '"' || !unicode.IsPrint(r) }) {
		return message.String(name).AppendJSON(dst)
	}
	return append(dst, name...)
}

// appendPadded fills a column, and appends a space after it.
func appendPadded(dst []byte, text string, width int) []byte {
	dst = append(dst, text...)
	for range width - utf8.RuneCountInString(text) {
		dst = append(dst, ' ')
	}
	return append(dst, ' ')
}
