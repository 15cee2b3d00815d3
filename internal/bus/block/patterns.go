package block

import (
	"slices"
	"strings"

	"github.com/spillway/spillway/message"
)

const everything = ">"

// Patterns is a set of valid patterns. In binary form they are separated by spaces.
type Patterns []string

// Everything returns the patterns that cover all that a publisher holds.
func Everything() Patterns { return Patterns{everything} }

// DecodePatterns reads and checks one or more patterns.
func DecodePatterns(text []byte) (Patterns, error) {
	patterns := strings.Split(string(text), " ")
	for _, pattern := range patterns {
		if err := message.CheckPattern(pattern); err != nil {
			return nil, err
		}
	}
	return patterns, nil
}

func (p Patterns) String() string { return strings.Join(p, " ") }

// Match reports whether one of p matches a topic, or all that another pattern does.
func (p Patterns) Match(topic string) bool {
	for _, pattern := range p {
		if pattern == everything || message.Match(pattern, topic) {
			return true
		}
	}
	return false
}

// Cover reports whether each of the others is matched by one of p.
func (p Patterns) Cover(others Patterns) bool {
	return !slices.ContainsFunc(others, func(other string) bool { return !p.Match(other) })
}

// Overlap reports whether some topic matches both sets.
func (p Patterns) Overlap(others Patterns) bool {
	return slices.ContainsFunc(p, func(pattern string) bool {
		return slices.ContainsFunc(others, func(other string) bool { return message.Overlap(pattern, other) })
	})
}
