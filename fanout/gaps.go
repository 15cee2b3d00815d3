package fanout

import (
	"slices"

	"github.com/spillway/spillway/message"
)

// gaps holds, by cause, the patterns under which messages may have been lost.
type gaps map[message.Cause][]string

// maxGapPatterns bounds a notice; past it the notice covers everything.
const maxGapPatterns = 16

func (g *gaps) add(cause message.Cause, patterns []string) {
	if *g == nil {
		*g = gaps{}
	}
	known := (*g)[cause]
	for _, pattern := range patterns {
		if !slices.ContainsFunc(known, func(k string) bool { return message.Match(k, pattern) }) {
			if known = append(known, pattern); len(known) > maxGapPatterns {
				known = []string{">"}
			}
		}
	}
	(*g)[cause] = known
}

func (g *gaps) merge(other gaps) {
	for cause, patterns := range other {
		g.add(cause, patterns)
	}
}

func (e *Engine) spreadGaps() {
	if e.gaps == nil {
		return
	}
	for c := range e.allClients {
		for cause, patterns := range e.gaps {
			for _, pattern := range patterns {
				if told := c.mayHearOf(pattern); len(told) > 0 {
					c.gaps.add(cause, told)
					c.schedule()
				}
			}
		}
	}
	e.gaps = nil
}

// mayHearOf keeps even the name of a topic from those who may not have it.
func (c *Client) mayHearOf(pattern string) []string {
	switch {
	case c.replica != nil:
		return c.replica.Narrow(pattern)
	case c.patterns > 0 && (message.HasWildcard(pattern) || c.may(pattern)):
		return []string{pattern}
	}
	return nil
}
