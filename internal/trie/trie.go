// Package trie indexes values by dotted name. Filled with patterns it finds
// those that match a topic; filled with topics it finds those under a pattern.
package trie

import (
	"math"
	"strings"

	"github.com/spillway/spillway/message"
)

// Trie maps names to values. The zero value is empty. It must not change during a search.
type Trie[V any] struct {
	children map[string]*Trie[V]
	value    V
	present  bool
}

// Get returns the value stored under name, or the zero value.
func (t *Trie[V]) Get(name string) (value V) {
	for segment := range strings.SplitSeq(name, ".") {
		if t = t.children[segment]; t == nil {
			return value
		}
	}
	return t.value
}

// Put stores a value under name.
func (t *Trie[V]) Put(name string, value V) {
	for segment := range strings.SplitSeq(name, ".") {
		child := t.children[segment]
		if child == nil {
			if t.children == nil {
				t.children = map[string]*Trie[V]{}
			}
			child = new(Trie[V])
			t.children[segment] = child
		}
		t = child
	}
	t.value, t.present = value, true
}

// Delete removes name, and the nodes that only it needed.
func (t *Trie[V]) Delete(name string) {
	segment, rest, more := strings.Cut(name, ".")
	child := t.children[segment]
	switch {
	case child == nil:
		return
	case more:
		child.Delete(rest)
	default:
		*child = Trie[V]{children: child.children}
	}
	if !child.present && len(child.children) == 0 {
		if delete(t.children, segment); len(t.children) == 0 {
			t.children = nil
		}
	}
}

// Matching visits the value of each stored pattern that matches topic.
// Given a pattern in place of a topic, it visits those that match all that the pattern does.
func (t *Trie[V]) Matching(topic string, visit func(V)) {
	t.matching(topic, !message.IsReserved(topic), visit)
}

// Covers reports whether [Trie.Matching] would visit anything.
func (t *Trie[V]) Covers(name string) (covered bool) {
	t.Matching(name, func(V) { covered = true })
	return covered
}

func (t *Trie[V]) matching(topic string, wildcards bool, visit func(V)) {
	segment, rest, more := strings.Cut(topic, ".")
	next := [2]*Trie[V]{t.children[segment]}
	if wildcards && segment != ">" {
		if tail := t.children[">"]; tail != nil {
			visit(tail.value)
		}
		if segment != "*" {
			next[1] = t.children["*"]
		}
	}
	for _, child := range next {
		if child != nil && more {
			child.matching(rest, true, visit)
		} else if child != nil && child.present {
			visit(child.value)
		}
	}
}

// Under visits the value of each stored topic that pattern matches, in no
// particular order. It returns the number of nodes that it looked at.
func (t *Trie[V]) Under(pattern string, visit func(V)) (work int) {
	budget := math.MaxInt
	t.UnderWithin(pattern, &budget, visit)
	return math.MaxInt - budget
}

// UnderWithin is [Trie.Under] for no more nodes than a budget, which it spends. It reports whether that was enough.
func (t *Trie[V]) UnderWithin(pattern string, budget *int, visit func(V)) bool {
	t.under(pattern, true, budget, visit)
	return *budget >= 0
}

func (t *Trie[V]) under(pattern string, top bool, budget *int, visit func(V)) {
	segment, rest, more := strings.Cut(pattern, ".")
	enter := func(child *Trie[V]) {
		if *budget--; !more && child.present {
			visit(child.value)
		}
		if more {
			child.under(rest, false, budget, visit)
		} else if segment == ">" && child.children != nil {
			child.under(segment, false, budget, visit)
		}
	}
	if segment != "*" && segment != ">" {
		if child := t.children[segment]; child != nil {
			enter(child)
		}
		return
	}
	for name, child := range t.children {
		if *budget < 0 {
			return
		}
		if !top || !message.IsReserved(name) {
			enter(child)
		}
	}
}

// Each visits every value, in no particular order.
func (t *Trie[V]) Each(visit func(V)) {
	if t.present {
		visit(t.value)
	}
	for _, child := range t.children {
		child.Each(visit)
	}
}
