package message

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxTopic is the length limit of a topic or pattern, in bytes.
const MaxTopic = 255

// The reserved first segments, which no leading wildcard matches.
const (
	System = "_sys"   // of the topics that Spillway keeps for itself
	Inbox  = "_inbox" // of the topics that carry replies
)

// Sources matches the topics on which the publishers of hot standby feeds make themselves known.
const Sources = System + ".source.>"

// CheckTopic returns an error that says why topic is not a valid topic.
func CheckTopic(topic string) error { return checkName("topic", topic, false) }

// CheckPattern returns an error that says why pattern is not a valid pattern.
// In a pattern, * is one segment and a final > is one or more.
func CheckPattern(pattern string) error { return checkName("pattern", pattern, true) }

func checkName(what, name string, wildcards bool) error {
	if len(name) > MaxTopic {
		return fmt.Errorf("%s %.40q... has %d bytes; the limit is %d", what, name, len(name), MaxTopic)
	}
	for rest, more := name, true; more; {
		var segment string
		segment, rest, more = strings.Cut(rest, ".")
		if err := checkSegment(segment, wildcards, !more); err != nil {
			return fmt.Errorf("%s %q %w", what, name, err)
		}
	}
	return nil
}

func checkSegment(segment string, wildcards, last bool) error {
	switch {
	case segment == "":
		return errors.New("has an empty segment")
	case wildcards && (segment == "*" || segment == ">" && last):
		return nil
	case !utf8.ValidString(segment):
		return errors.New("is not UTF-8")
	}
	for _, r := range segment {
		switch {
		case (r == '*' || r == '>') && wildcards:
			return errors.New("has a misplaced wildcard: * stands for one whole segment, and > only for the last ones")
		case r == '*' || r == '>':
			return errors.New("has a wildcard, which only a pattern may have")
		case unprintable(r):
			return fmt.Errorf("has the character %q; write it as %s", r, Escape(string(r)))
		}
	}
	return nil
}

func unprintable(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }

// IsSystem reports whether a topic or pattern lies under [System].
func IsSystem(name string) bool {
	first, _, _ := strings.Cut(name, ".")
	return first == System
}

// IsReserved reports whether a topic or pattern lies under [System] or [Inbox].
func IsReserved(name string) bool {
	if name == "" || name[0] != '_' {
		return false
	}
	first, _, _ := strings.Cut(name, ".")
	return first == System || first == Inbox
}

// IsOneInbox reports whether a topic or pattern lies under [Inbox], and names whose it is.
func IsOneInbox(name string) bool {
	rest, under := strings.CutPrefix(name, Inbox+".")
	return under && rest != "" && rest[0] != '*' && rest[0] != '>'
}

// HasWildcard reports whether a valid pattern can match more than one topic.
func HasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*>") }

// Match reports whether pattern matches topic. Given a second pattern in place
// of a topic, it reports whether the first matches all that the second does.
func Match(pattern, topic string) bool {
	return compare(pattern, topic, func(p, t string) bool { return p == t || p == "*" && t != ">" })
}

// Overlap reports whether some topic matches both patterns.
func Overlap(a, b string) bool {
	either := func(x, y string) bool { return x == y || x == "*" || y == "*" }
	return compare(a, b, either) || compare(b, a, either)
}

// Intersect returns the pattern of the topics that match both of two, if there are any.
func Intersect(a, b string) (both string, ok bool) {
	if !Overlap(a, b) {
		return "", false
	}
	first, second := strings.Split(a, "."), strings.Split(b, ".")
	for at := range min(len(first), len(second)) {
		switch {
		case first[at] == ">":
			return strings.Join(append(first[:at], second[at:]...), "."), true
		case second[at] == ">":
			return strings.Join(first, "."), true
		case first[at] == "*":
			first[at] = second[at]
		}
	}
	return strings.Join(first, "."), true
}

// compare walks two names segment by segment; a > in the first ends the walk.
func compare(a, b string, agree func(a, b string) bool) bool {
	if IsReserved(a) != IsReserved(b) {
		return false
	}
	for {
		segmentA, restA, moreA := strings.Cut(a, ".")
		segmentB, restB, moreB := strings.Cut(b, ".")
		switch {
		case segmentA == ">":
			return true
		case !agree(segmentA, segmentB) || moreA != moreB:
			return false
		case !moreA:
			return true
		}
		a, b = restA, restB
	}
}

// Escape turns any text into one segment: BRK.B becomes BRK%2EB. Dots, slashes,
// wildcards, percent signs and all that does not print are percent-encoded, and
// the empty text is a lone %.
func Escape(text string) string {
	if text == "" {
		return "%"
	}
	var segment strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError || unprintable(r) || strings.ContainsRune("./*>%", r) {
			for i := range size {
				fmt.Fprintf(&segment, "%%%02X", text[i])
			}
		} else {
			segment.WriteRune(r)
		}
		text = text[size:]
	}
	return segment.String()
}

// Unescape reverses [Escape].
func Unescape(segment string) (string, error) {
	if segment == "%" {
		return "", nil
	}
	return url.PathUnescape(segment)
}
