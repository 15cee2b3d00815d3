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

// Narrow returns patterns for the topics that match both another and one of p.
func (p Patterns) Narrow(pattern string) (parts Patterns) {
	if slices.ContainsFunc(p, func(own string) bool { return message.Match(own, pattern) }) {
		return Patterns{pattern}
	}
	for _, own := range p {
		if both, ok := message.Intersect(own, pattern); ok && len(both) <= message.MaxTopic && !slices.Contains(parts, both) {
			parts = append(parts, both)
		}
	}
	return parts
}
