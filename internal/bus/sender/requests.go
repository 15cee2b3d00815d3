package sender

import (
	"errors"
	"fmt"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/mold"
)

// Serve takes a receiver's request of one of the sessions that find knows. It sees to
// repairs and joins. Of any other request it returns the block, with its session.
func (r *Repairs) Serve(packet medium.Packet, find func(mold.Session) *Session, now time.Duration) (_ *Session, control []byte, err error) {
	request, err := block.Decode(packet.Data)
	if err != nil {
		return nil, nil, err
	}
	s := find(request.Session)
	switch {
	case s == nil:
		return nil, nil, fmt.Errorf("session %q is not this publisher's", request.Session[:])
	case request.IsRequest():
		r.Request(s, packet.From, request.Seq, request.Count, now)
		return s, nil, nil
	case request.Seq != mold.Unsequenced:
		return nil, nil, errors.New("it is not a request")
	}
	if control, _ = request.Blocks.Cut(); control[0] != block.JoinRequest {
		return s, control, nil
	}
	join, err := block.DecodeJoin(control[1:])
	if err == nil {
		s.Welcome(packet.From, join, now)
	}
	return s, nil, err
}

// NotARequest is the error for a block that [Repairs.Serve] has returned, and that is of no use.
func NotARequest(control []byte) error {
	return fmt.Errorf("block type %#02x is not a request", control[0])
}

// Above this many patterns it is cheaper to send every topic than to match each.
const maxRefreshPatterns = 64

// Refreshes merges the requests to refresh one session.
type Refreshes struct {
	patterns block.Patterns // of the latest to have started
	start    uint64         // the number of its start mark
	pending  block.Patterns // of all the requests that the next will serve
}

// Request takes the payload of a [block.RefreshRequest].
func (r *Refreshes) Request(payload []byte) error {
	request, err := block.DecodeRefresh(payload)
	if err != nil || r.start >= request.From && r.patterns.Cover(request.Patterns) { // the receiver has yet to read a refresh that serves it
		return err
	}
	for _, pattern := range request.Patterns {
		if !r.pending.Match(pattern) {
			r.pending = append(r.pending, pattern)
		}
		if len(r.pending) > maxRefreshPatterns {
			r.pending = block.Everything()
		}
	}
	return nil
}

// Asked reports whether a request waits for a refresh to start.
func (r *Refreshes) Asked() bool { return len(r.pending) > 0 }

// Start returns the patterns of the refresh whose start mark will have a number.
func (r *Refreshes) Start(mark uint64) block.Patterns {
	*r = Refreshes{patterns: r.pending, start: mark}
	return r.patterns
}
