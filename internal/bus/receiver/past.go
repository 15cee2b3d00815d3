package receiver

import (
	"time"

	"github.com/spillway/spillway/internal/bus/mold"
)

// This many finished sessions are remembered, in about half a megabyte.
const maxPast = 4096

// remains is what is kept of a session that has ended or was abandoned.
type remains struct {
	id        mold.Session
	next      uint64
	ended     bool
	forgotten time.Duration // the driver's instant
}

// past keeps a finished session from being delivered again, should it reappear.
type past struct {
	byID  map[mold.Session]*remains
	order []*remains // oldest first
	// Of a session that is neither current nor in byID, nothing sent since this instant has been delivered.
	horizon time.Duration
	moved   bool // the horizon is no longer the receiver's start
}

func (p *past) add(r remains) {
	p.byID[r.id], p.order = &r, append(p.order, &r)
	if len(p.order) <= maxPast {
		return
	}
	oldest := p.order[0]
	p.order, p.horizon, p.moved = p.order[1:], oldest.forgotten, true
	if p.byID[oldest.id] == oldest {
		delete(p.byID, oldest.id)
	}
}
