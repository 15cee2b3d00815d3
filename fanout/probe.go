package fanout

import "time"

// probe is a client's question: when has all been written that is owed now?
// The answer tells it both its lag and where it could resume.
type probe struct {
	Checkpoint
	token       uint64
	due, queued int // entries of the backlog that come before the answer
	stage       probeStage
}

type probeStage uint8

const (
	noProbe probeStage = iota
	asked              // the lane has yet to be written or moved to the backlog
	passing            // the backlog is being written
)

// floor trails the engine's position by the longest interval that the client has had,
// so that no change at or before it is still held back by a top rate.
type floor struct {
	interval       time.Duration
	position, next uint64
	nextAt         time.Time
}

func (f *floor) advance(position uint64, now time.Time) uint64 {
	if f.interval == 0 {
		f.next = position
	}
	if now.Sub(f.nextAt) >= f.interval {
		f.position, f.next, f.nextAt = f.next, position, now
	}
	return f.position
}

// Probe asks for a checkpoint. It replaces a probe that has not been answered.
func (c *Client) Probe(token uint64) {
	c.probe = probe{token: token, stage: asked}
	c.schedule()
}

// startProbe follows the emptying of the lane.
func (w *writer) startProbe() {
	e, p := w.engine, &w.probe
	p.stage, p.due, p.queued = passing, w.due.len(), w.queue.len()
	if w.snapshots.len() == 0 {
		p.Checkpoint = Checkpoint{w.epoch(), w.floor.advance(e.position, e.now), e.position}
	}
}

// writeCheckpoint reports whether one was due.
func (w *writer) writeCheckpoint() bool {
	p := &w.probe
	if p.stage != passing || p.due > 0 || p.queued > 0 {
		return false
	}
	if w.owesNotice() {
		p.Checkpoint = Checkpoint{}
	}
	w.buffer = w.format.AppendCheckpoint(w.buffer, p.token, p.Checkpoint)
	*p = probe{}
	return true
}

func (c *Client) owesNotice() bool {
	for _, t := range c.tallies {
		if t.loss != (loss{}) {
			return true
		}
	}
	return c.gaps != nil || c.losses != nil || c.engine.gaps != nil || c.engine.refused != nil
}
