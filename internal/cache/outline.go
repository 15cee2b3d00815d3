package cache

import (
	"slices"
	"strings"

	"github.com/spillway/spillway/internal/bus/block"
)

const maxOutline = 8

// outline is a few patterns that match all of some topics, and not many others.
type outline block.Patterns

func (o *outline) add(topic string) {
	if block.Patterns(*o).Match(topic) {
		return
	}
	for *o = append(*o, topic); len(*o) > maxOutline; {
		o.widen()
	}
}

// widen replaces the patterns that have the longest start in common with one.
func (o *outline) widen() {
	slices.Sort(*o)
	var start string
	for i, pattern := range (*o)[1:] {
		if common := commonSegments(pattern, (*o)[i]); strings.Count(common, ".") > strings.Count(start, ".") {
			start = common
		}
	}
	*o = append(slices.DeleteFunc(*o, func(pattern string) bool { return strings.HasPrefix(pattern, start) }), start+">")
}

// commonSegments returns the segments that begin both names and end neither, each with its dot.
func commonSegments(a, b string) string {
	end := 0
	for at := 0; at < min(len(a), len(b)) && a[at] == b[at]; at++ {
		if a[at] == '.' {
			end = at + 1
		}
	}
	return a[:end]
}
