package cache

import "github.com/spillway/spillway/message"

// drop forgets a record, and shows whatever is left of its topic.
func (c *Cache) drop(r *record) {
	t := r.topic
	if c.unlink(r); t.best == nil || t.best.orphan() {
		c.settle(t, nil, 0)
	}
	c.Unpin(t)
}

// unlink takes a record off its topic, but leaves the pin that it held.
func (c *Cache) unlink(r *record) {
	r.topic.unlink(r)
	r.source.forget(r)
	c.stats.Topics--
	c.stats.Bytes -= int64(r.memory)
}

func (c *Cache) assess(r *record) {
	if r.Stale = r.cause(); r.priority|r.rank != 0 {
		r.rank = c.rankOf(r)
	}
}

// settleOne does what settle would when only r has changed, mostly without looking at the others.
// If kind is not 0, r has just had a change of that kind.
func (c *Cache) settleOne(r *record, kind message.Kind) {
	t, best, was, rank, written := r.topic, r.topic.best, r.Stale, r.rank, r
	if kind == 0 {
		written = nil
	}
	c.assess(r)
	switch leads := best == nil || r == best || r.beats(best); {
	case best == nil || best.orphan() || r.released || leads && r.orphan() || r == best && (r.Stale != was || r.rank != rank):
		c.settle(t, written, kind)
	case leads:
		c.show(t, r, written, kind)
	case r.orphan():
		c.drop(r)
	}
}

// settle shows the best record of a topic after any has changed. If written is not
// nil, it has just had a change of the given kind.
func (c *Cache) settle(t *Topic, written *record, kind message.Kind) {
	var best *record
	for r := t.records; r != nil; r = r.next {
		if c.assess(r); !r.spent() && (best == nil || r.beats(best)) {
			best = r
		}
	}
	c.show(t, best, written, kind)

	// A departed origin that has lost must not come back, and its delete matters only while it hides something.
	unlinked := 0
	for r := t.records; r != nil; r = r.next {
		if r.orphan() && r != best {
			c.unlink(r)
			unlinked++
		}
	}
	if t.records == best && best != nil && best.next == nil && best.kind == message.Delete && best.orphan() && !c.hidesAfar(best) {
		c.unlink(best)
		unlinked++
	}
	if t.Vacant() && !c.hides(t) {
		c.listener.Vacated(t)
	}
	for range unlinked {
		c.Unpin(t)
	}
}

// hidesAfar reports whether a delete whose publisher has gone may still hide another site's value.
func (c *Cache) hidesAfar(r *record) bool { return c.config.Transit && r.lasting && !r.released }

func (c *Cache) show(t *Topic, best, written *record, kind message.Kind) {
	if t.announces {
		if c.noteAnnouncement(t, best); c.hides(t) {
			t.best = best
			return
		}
	}
	stale, buried := message.Live, c.config.Transit && best != nil && best.kind == message.Delete && (!best.orphan() || c.hidesAfar(best))
	reburied := buried != t.buried || buried && (best != t.best || best == written)
	if t.best, t.buried = best, buried; best != nil && best.kind == message.Delete {
		best = nil
	} else if best != nil {
		stale = best.Stale
	}
	change := &c.change
	change.Topic, change.Event, change.WasStale, change.HadValue = t, nil, t.stale, t.shown != nil
	switch {
	case best == nil && (t.shown != nil || reburied):
		change.Kind = message.Delete
	case best != t.shown:
		change.Kind = message.Image
	case best != nil && best == written:
		change.Kind = kind
	case stale != t.stale:
		change.Kind = StatusOnly
	default:
		return
	}
	if stale != message.Live {
		c.stats.StaleTopics++
	}
	if t.stale != message.Live {
		c.stats.StaleTopics--
	}
	if t.shown, t.stale = best, stale; written == nil || best != written {
		change.Merged = 0
	}
	c.listener.Changed(change)
}
