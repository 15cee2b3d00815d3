// Package settings holds what the bus's machines need to know of a configuration that has been checked.
package settings

import (
	"slices"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/message"
)

// The defaults, which package bus documents.
const (
	Rate           = 100_000_000 // with repairs, about what a gigabit link carries
	RepairRate     = 20_000_000
	RefreshRate    = 20_000_000
	Window         = 64 << 20 // over half a second at the default rate
	PacketSize     = 1400     // leaves room in a 1500-byte frame for a tunnel's headers
	SilentAfter    = 3 * time.Second
	RepairDeadline = 2 * time.Second
	Linger         = 300 * time.Millisecond
	IdleTopics     = 500_000 // about 150 MB
)

// Settings has no zero that stands for a default. Most fields are those of package bus's Config.
type Settings struct {
	Groups                              Groups
	Rate, RepairRate, RefreshRate       int64
	Window                              int64
	PacketSize, MaxMessage              int
	SilentAfter, RepairDeadline, Linger time.Duration
	Pad                                 bool // make full packets all one size, as segmentation offload needs
	IdleTopics                          int  // the tombstones and event topics that a publisher remembers
}

// Default returns the settings of a bus with one group.
func Default() Settings {
	return Settings{
		Groups: Groups{block.Everything()},
		Rate:   Rate, RepairRate: RepairRate, RefreshRate: RefreshRate, Window: Window,
		PacketSize: PacketSize, MaxMessage: message.DefaultMaxSize,
		SilentAfter: SilentAfter, RepairDeadline: RepairDeadline, Linger: Linger,
		Pad: true, IdleTopics: IdleTopics,
	}
}

// Groups holds the patterns of each group. A topic goes to the first
// that matches it, and the last is [block.Everything].
type Groups []block.Patterns

// Of returns the group of a topic.
func (g Groups) Of(topic string) int {
	return slices.IndexFunc(g, func(patterns block.Patterns) bool { return patterns.Match(topic) })
}

// Needed returns the groups that can carry a topic that matches one of the patterns.
func (g Groups) Needed(patterns []string) (needed []int) {
	left := slices.Clone(patterns)
	for group, carried := range g {
		if carried.Overlap(left) || group == len(g)-1 && len(left) > 0 {
			needed = append(needed, group)
		}
		left = slices.DeleteFunc(left, carried.Match)
	}
	return needed
}
