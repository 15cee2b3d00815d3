package cache

import (
	"slices"
	"time"

	"github.com/spillway/spillway/message"
)

// An election goes by the present, but a link that catches up brings past events, and of the announcements only the last.
// So a reserve is held while its site or the leader's is away. Afterwards it supplies what the leader proves to have missed.

// usualSkew takes the place of overlap once the leader is known to have failed, since a repeat is then better than a loss.
const usualSkew = 250 * time.Millisecond

// arrears is what a feed may still owe for a time when it was not heard as it happened.
type arrears struct {
	lapsed  bool          // the leader's health changed unseen
	untold  bool          // and the listener has yet to hear of it
	doubted bool          // that, or the leader was replaced before all had caught up
	until   time.Duration // the doubt is also of events that come by then, since an announcement may overtake them
	quiet   time.Duration // the last notice will do until then
}

// away reports whether a member's events and announcement may be coming late.
func (c *Cache) away(m *member) bool {
	if m == nil {
		return false
	}
	site := c.sites[m.site]
	return m.remote || site != nil && site.absent != message.Live
}

// holds reports whether it is too soon to judge a member's reserve, all of which is then late.
func (c *Cache) holds(m *member) bool {
	held := len(c.sites) > 0 && (c.away(m) || c.away(m.feed.leader))
	if held {
		m.reserve.lateUntil = c.standby.clock() + tickSpread
	}
	return held
}

// noteLapse sees whether an announcement, or the end of one, hides a time in which the leader would have been replaced.
func (c *Cache) noteLapse(m *member, r *record) {
	f, lapsed := m.feed, false
	switch {
	case r == nil:
		lapsed = c.away(m)
	case r.source.far == nil || r.Seq == m.said.seq:
	case m.said.seq == 0: // any change may be from before this cache began
		f.arrears.doubted = f.arrears.doubted || m == f.leader && r.Seq > 1 && c.away(m)
	default:
		lapsed = r.Seq > m.said.seq+1 || r.declared != m.said.status && c.away(m)
	}
	if lapsed && m == f.leader {
		f.arrears.lapsed, f.arrears.untold = true, true
	}
}

// catchingUp reports whether any of a feed's events are late, or may yet be.
func (c *Cache) catchingUp(f *feed) bool {
	return slices.ContainsFunc(f.members, func(m *member) bool {
		r := &m.reserve
		return c.holds(m) || c.standby.clock() < r.lateUntil || len(r.events) > 0 && r.late(&r.events[0])
	})
}

// doubtLeader comes with the notice of a switch.
func (c *Cache) doubtLeader(f *feed) {
	a, now := &f.arrears, c.standby.clock()
	a.untold, a.doubted, a.until, a.quiet = false, true, now+c.patience(), now+2*c.patience()
}

func (c *Cache) tickArrears(f *feed) {
	a, now := &f.arrears, c.standby.clock()
	if !c.catchingUp(f) && !a.untold && now > a.until+c.patience() {
		*a = arrears{}
		f.timeline.forget(f.timeline.open.from - int64(2*c.patience()))
		return
	}
	for _, m := range f.members {
		c.sift(m)
	}
	if c.away(f.leader) || f.heir != nil {
		return
	}
	if a.untold {
		if c.doubtLeader(f); len(f.members) > 1 {
			c.announceSwitch(f)
		}
	}
	c.makeUp(f, func(m *member, event *reserved) bool { return event.came <= now-overlap && !c.away(m) })
}

// sift drops the late events that another member has delivered.
func (c *Cache) sift(m *member) {
	r, line := &m.reserve, &m.feed.timeline
	c.takeReserved(m, func(event reserved) bool {
		switch speaker := event.contest.speaker; {
		case !r.late(&event):
			return false
		case event.key != 0:
			return c.standby.keys.hasOthers(event.key, m.origin)
		default:
			return speaker != nil && speaker != m && line.silenceAt(event.time) == nil
		}
	})
}

// relieve tries to make room in a full reserve of late events without losing any that are owed.
func (c *Cache) relieve(m *member) (tried bool) {
	r, f := &m.reserve, m.feed
	if !r.late(&r.events[0]) || r.added < r.bytes/4 { // each try walks all of it
		return false
	}
	full := r.bytes
	r.added = 0
	if c.sift(m); r.bytes < full/2 {
		return true
	}
	if c.away(m) && c.away(f.leader) && r.events[len(r.events)-1].time-f.timeline.open.from > int64(overlap) {
		c.switchTo(m)
	} else {
		c.makeUp(f, func(_ *member, event *reserved) bool { return event.time < f.timeline.open.from-int64(overlap) })
	}
	return true
}

// makeUp delivers, in order of time, those ripe events of all reserves that nobody has delivered and somebody should have.
func (c *Cache) makeUp(f *feed, ripe func(*member, *reserved) bool) {
	rest := map[*member][]reserved{}
	for _, m := range f.members {
		rest[m] = m.reserve.events
		c.examine(m)
	}
	for {
		var next *member
		for _, m := range f.members {
			if events := rest[m]; len(events) > 0 && ripe(m, &events[0]) && (next == nil || events[0].time < rest[next][0].time) {
				next = m
			}
		}
		if next == nil {
			break
		}
		event := &rest[next][0]
		rest[next] = rest[next][1:]
		event.spent = c.makeUpOne(next, event, rest)
	}
	for _, m := range f.members {
		c.takeReserved(m, func(event reserved) bool { return event.spent })
	}
}

func (m *member) inDoubt(event *reserved) bool {
	a := &m.feed.arrears
	return a.doubted && (event.came <= a.until || m.reserve.late(event))
}

// examine marks as missed the silences in which a member's events show that the leader was out of action.
func (c *Cache) examine(m *member) {
	for events := m.reserve.events; len(events) > 0; {
		gap, count := m.feed.timeline.silenceAt(events[0].time), 1
		if gap != nil {
			for count < len(events) && gap.from <= events[count].time && events[count].time < gap.to {
				count++
			}
			gap.missed = gap.missed || c.belies(m, gap, events[:count])
		}
		events = events[count:]
	}
}

// belies judges a silence by a member's events in it. One that merely runs behind or ahead has the same silence, shifted.
func (c *Cache) belies(m *member, gap *silence, events []reserved) bool {
	f, tolerance := m.feed, overlap // a leader that was paused leaves no trace in its announcement
	doubted := m.inDoubt(&events[0])
	if doubted {
		if tolerance = usualSkew; slices.ContainsFunc(f.members, gap.explains) {
			return true
		}
	}
	if gap == &f.timeline.open || !doubted && !m.reserve.late(&events[len(events)-1]) {
		return false
	}
	last, longest := gap.from, int64(0)
	for _, event := range events {
		if speaker := event.contest.speaker; event.asked && speaker != nil && speaker != m {
			last, longest = event.time, max(longest, event.time-last)
		}
	}
	return gap.to-gap.from-max(longest, gap.to-last) > int64(tolerance)
}

// explains reports whether a member started in a silence, or failed at its start.
func (s *silence) explains(m *member) bool {
	return s.from <= m.said.started && m.said.started <= s.to || m.health != healthy && m.led != 0 && m.led == s.from
}

// makeUpOne reports whether an event is done with. The rest are those of each member that have yet to be judged.
func (c *Cache) makeUpOne(m *member, event *reserved, rest map[*member][]reserved) bool {
	f, s := m.feed, &c.standby
	gap := f.timeline.silenceAt(event.time)
	missed := gap != nil && gap.missed
	switch {
	case !event.asked:
		return false
	case event.time < f.timeline.first && !f.arrears.lapsed: // it may be from before this cache began
		return event.key != 0 && m.inDoubt(event)
	case event.key == 0:
		if !missed || gap.filler != m && (event.time == gap.from || len(rest[gap.filler]) > 0 && event.time-gap.from <= int64(overlap)) {
			return false
		}
	case !missed && !m.inDoubt(event):
		return false
	case s.keys.hasOthers(event.key, m.origin):
		return true
	}
	if missed {
		gap.from, gap.filler = event.time, m
	}
	if s.switching = s.clock() + tickSpread; s.clock() >= f.arrears.quiet {
		f.arrears.quiet = s.clock() + 2*c.patience()
		c.reportSwitch(f.topics)
	}
	c.deliverLate(m, *event, c.interject)
	return true
}
