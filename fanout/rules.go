package fanout

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/spillway/spillway/internal/trie"
	"github.com/spillway/spillway/message"
)

// Rules say which topics someone may have: those that match an allowed pattern and no
// denied one. They never change, and are safe for concurrent use. Nil allows everything.
type Rules struct {
	allow, deny     []string
	allowed, denied trie.Trie[string]
	digest          uint64
}

var digestSeed = maphash.MakeSeed()

// NewRules makes rules from valid patterns.
func NewRules(allow, deny []string) *Rules {
	r := &Rules{allow: slices.Compact(slices.Sorted(slices.Values(allow))), deny: slices.Compact(slices.Sorted(slices.Values(deny)))}
	for _, pattern := range r.allow {
		r.allowed.Put(pattern, pattern)
	}
	for _, pattern := range r.deny {
		r.denied.Put(pattern, pattern)
	}
	r.digest = maphash.String(digestSeed, strings.Join(r.allow, " ")+"\n"+strings.Join(r.deny, " "))
	return r
}

// Grant returns the longest allowed pattern that matches a topic, or "" if the topic is not allowed.
func (r *Rules) Grant(topic string) (pattern string) {
	if r == nil {
		return ">"
	}
	denied := false
	if r.denied.Matching(topic, func(string) { denied = true }); denied {
		return ""
	}
	r.allowed.Matching(topic, func(p string) {
		if len(p) > len(pattern) || len(p) == len(pattern) && p > pattern {
			pattern = p
		}
	})
	return pattern
}

// Forbids reports whether it is plain that no topic under a pattern is allowed.
func (r *Rules) Forbids(pattern string) bool {
	if r == nil || !message.HasWildcard(pattern) {
		return r.Grant(pattern) == ""
	}
	return !slices.ContainsFunc(r.allow, func(allowed string) bool { return message.Overlap(allowed, pattern) }) ||
		slices.ContainsFunc(r.deny, func(denied string) bool { return message.Match(denied, pattern) })
}

func (r *Rules) equal(other *Rules) bool {
	return r == other || r != nil && other != nil && slices.Equal(r.allow, other.allow) && slices.Equal(r.deny, other.deny)
}

func (r *Rules) size() int {
	if r == nil {
		return 0
	}
	return len(r.allow) + len(r.deny)
}
