package fanout

import (
	"errors"
	"fmt"
	"time"

	"github.com/spillway/spillway/message"
)

// Limits on a request.
const (
	MaxInterval   = time.Hour
	MaxFields     = 1000
	MaxSelections = 64 // that one client has at once
)

// ErrOrder is in the error of a subscription whose id has been passed.
var ErrOrder = errors.New("subscription numbers must rise")

// LimitError is the error of a subscription that would pass a limit.
type LimitError struct {
	Setting string // its name in the configuration, if it has one
	Limit   int
	Unit    string
}

func (e *LimitError) Error() string {
	text := fmt.Sprintf("over the limit of %d %s", e.Limit, e.Unit)
	if e.Setting != "" {
		text += " (limits." + e.Setting + ")"
	}
	return text
}

// Request is what a subscription asks for. A topic that matches several of its patterns comes once.
type Request struct {
	Patterns []string
	// EveryTick queues state as it does events, in place of merging it.
	EveryTick bool
	// NamesOnly asks which topics there are, and for nothing that they hold: an empty image
	// when one has state, a delete when it has none any more, and one empty event if it has those.
	NamesOnly bool
	Shape
	Resume *Resume
}

// Shape is the part of a request that can be changed later.
type Shape struct {
	// Interval is the least time between two changes of one topic's state. Events ignore it.
	Interval time.Duration
	// Fields, unless empty, are the only ones of each record that are wanted.
	Fields []string
}

// Check returns an error that says why the request is not valid.
func (r *Request) Check() error {
	if len(r.Patterns) == 0 {
		return errors.New("a subscription needs a pattern")
	}
	for _, pattern := range r.Patterns {
		if err := message.CheckPattern(pattern); err != nil {
			return err
		}
	}
	return r.check(r.EveryTick, r.NamesOnly)
}

func (s *Shape) check(everyTick, namesOnly bool) error {
	switch {
	case namesOnly && (everyTick || len(s.Fields) > 0):
		return errors.New("a subscription to names only has neither every tick nor fields")
	case s.Interval < 0 || s.Interval > MaxInterval:
		return fmt.Errorf("the top rate must be at least one change in %v", MaxInterval)
	case s.Interval > 0 && everyTick:
		return errors.New("a subscription has a top rate or every tick, not both")
	case len(s.Fields) > MaxFields:
		return &LimitError{"", MaxFields, "fields in a selection"}
	}
	for _, name := range s.Fields {
		if err := message.CheckFieldName(name); err != nil {
			return err
		}
	}
	return nil
}
