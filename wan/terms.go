package wan

import (
	"cmp"
	"slices"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/message"
)

// Compression says when a link is compressed.
type Compression uint8

// Of two ends, or two links that become one, the later here wins.
const (
	CompressAuto   Compression = iota // once the link is seen to be long or thin
	CompressAlways                    // whatever the link
	CompressNever                     // whatever the other end asks
)

// Terms are what one end says of a link. The zero value lets everything cross.
type Terms struct {
	Site string // that the peer must be at, or ""
	// What may go to the peer and come from it. Nil is everything, and empty is nothing.
	Export, Import []string
	Push           []string // this site's topics that the peer's wants whether or not anyone there does
	Bandwidth      int64    // bytes a second each way, or 0 for no limit
	EveryTick      bool
	Compression    Compression
	Cost           int // paths are the cheapest; 0 is 1
}

// with returns terms that keep to both.
func (t Terms) with(other Terms) Terms {
	t.Export, t.Import = both(t.Export, other.Export), both(t.Import, other.Import)
	t.Push = slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.Push, other.Push))))
	t.Bandwidth, t.EveryTick = lowerLimit(t.Bandwidth, other.Bandwidth), t.EveryTick || other.EveryTick
	t.Compression, t.Cost = max(t.Compression, other.Compression), max(t.Cost, other.Cost, 1)
	return t
}

func lowerLimit(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// both returns the patterns of the topics that two filters let through. It is never nil.
func both(a, b []string) []string {
	if a == nil {
		a = block.Everything()
	}
	if b == nil {
		b = block.Everything()
	}
	common := []string{}
	for _, pattern := range b {
		common = append(common, block.Patterns(a).Narrow(pattern)...)
	}
	slices.Sort(common)
	return slices.Compact(common)
}

// narrow returns the part of a pattern that a filter lets through. Replies and word of standby feeds always pass.
func narrow(filter []string, pattern string) []string {
	switch {
	case !message.IsReserved(pattern):
		return block.Patterns(filter).Narrow(pattern)
	case message.IsOneInbox(pattern) || message.Match(message.Sources, pattern):
		return []string{pattern}
	}
	return nil
}
