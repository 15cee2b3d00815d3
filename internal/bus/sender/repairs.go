package sender

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/pace"
)

const (
	// A request this soon after a repair has crossed it on the way, and is ignored.
	freshRepair = 5 * time.Millisecond
	// A second receiver that asks this soon after the first shares its loss, as others may.
	sharedLoss = 50 * time.Millisecond
	// Receivers take turns of this many packets, so that one in trouble cannot starve the rest.
	turnSize = 16
	// One call takes this many turns at most, so that live data is not held up.
	turnsPerTick = 16

	// What is dropped at these limits is asked for again.
	maxAskers = 1024
	maxSpans  = 1024 // for each asker
)

type askerID uint16

const (
	nobody askerID = iota
	everybody
	firstAsker
)

// span is the blocks from start up to, but without, end.
type span struct {
	start, end uint64
	asked      time.Duration // when these very blocks were last asked for
}

type askerKey struct {
	address medium.Address
	session *Session
}

// asker is one receiver of one session.
type asker struct {
	askerKey
	id                askerID
	wanted            []span // ascending, without overlap; not empty just if the asker is waiting
	asked             time.Duration
	requests, packets uint64
}

// want puts a span among those wanted. What it does not cover keeps its older
// time: the asker has not asked for that again, so a repair since then has served it.
func (a *asker) want(s span) {
	from := sort.Search(len(a.wanted), func(i int) bool { return a.wanted[i].end > s.start })
	to := sort.Search(len(a.wanted), func(i int) bool { return a.wanted[i].start >= s.end })
	parts := make([]span, 0, 3)
	if from < to && a.wanted[from].start < s.start {
		parts = append(parts, span{a.wanted[from].start, s.start, a.wanted[from].asked})
	}
	if parts = append(parts, s); from < to && a.wanted[to-1].end > s.end {
		parts = append(parts, span{s.end, a.wanted[to-1].end, a.wanted[to-1].asked})
	}
	a.wanted = slices.Replace(a.wanted, from, to, parts...)
	a.wanted = a.wanted[:min(len(a.wanted), maxSpans)]
}

// Repairs answers the requests for all of a publisher's sessions from one budget.
type Repairs struct {
	Requests uint64
	Gone     uint64 // requests for what was no longer kept
	Sent     Traffic

	out          medium.Sender
	budget       pace.Budget
	askers       []*asker
	byKey        map[askerKey]*asker
	waiting      []*asker // in the order of their turns
	toOne, toAll [][]byte
}

// NewRepairs sends at most rate bytes a second.
func NewRepairs(rate int64, out medium.Sender) *Repairs {
	return &Repairs{out: out, budget: pace.NewBudget(rate), byKey: map[askerKey]*asker{}}
}

// Request notes that a receiver lacks count blocks from seq. [Repairs.Tick] sends them.
func (r *Repairs) Request(s *Session, from medium.Address, seq uint64, count uint16, now time.Duration) {
	a := r.asker(askerKey{from, s})
	a.asked = now
	a.requests++
	r.Requests++
	if seq >= s.next {
		return
	}
	if len(a.wanted) == 0 {
		r.waiting = append(r.waiting, a)
	}
	a.want(span{seq, min(seq+uint64(count), s.next), now})
}

// Forget lets go of a session that is over.
func (r *Repairs) Forget(s *Session) {
	r.waiting = slices.DeleteFunc(r.waiting, func(a *asker) bool { return a.session == s })
	for _, a := range r.askers {
		if a.session == s {
			delete(r.byKey, a.askerKey)
			a.session, a.wanted = nil, nil
		}
	}
}

func (r *Repairs) asker(key askerKey) *asker {
	a := r.byKey[key]
	switch {
	case a != nil:
		return a
	case len(r.askers) < maxAskers:
		a = &asker{id: firstAsker + askerID(len(r.askers))}
		r.askers = append(r.askers, a)
	default:
		a = slices.MinFunc(r.askers, func(x, y *asker) int { return cmp.Compare(x.asked, y.asked) })
		delete(r.byKey, a.askerKey)
		r.waiting = slices.DeleteFunc(r.waiting, func(other *asker) bool { return other == a })
	}
	*a = asker{askerKey: key, id: a.id}
	r.byKey[key] = a
	return a
}

// Tick sends some of the repairs that the budget allows.
func (r *Repairs) Tick(now time.Duration) {
	for range turnsPerTick {
		if len(r.waiting) == 0 || !r.budget.Allows(now) {
			return
		}
		a := r.waiting[0]
		r.waiting = slices.Delete(r.waiting, 0, 1)
		if r.serve(a, now); len(a.wanted) > 0 {
			r.waiting = append(r.waiting, a)
		}
	}
}

// Deadline returns when Tick has more to do.
func (r *Repairs) Deadline(now time.Duration) time.Duration {
	if len(r.waiting) == 0 {
		return pace.Never
	}
	return r.budget.ResumeAt(now)
}

func (r *Repairs) serve(a *asker, now time.Duration) {
	s := a.session
	if a.wanted[0].start < s.window.oldest {
		r.Gone++
		a.wanted = a.wanted[:0] // the receiver will jump past all of it
		s.sayGone(a.address)
		return
	}
	s.Flush(now)
	r.toOne, r.toAll = r.toOne[:0], r.toAll[:0]
	for turn := 0; turn < turnSize && len(a.wanted) > 0 && r.budget.Allows(now); turn++ {
		wanted := &a.wanted[0]
		c, p := s.window.first(func(p *packet) bool { return p.end() > wanted.start })
		r.repair(a, wanted.asked, p, c.bytes(p), now)
		if wanted.start = p.end(); wanted.start >= wanted.end {
			a.wanted = slices.Delete(a.wanted, 0, 1)
		}
	}
	if len(r.toOne) > 0 {
		r.Sent.Batches++
		r.out.SendTo(a.address, r.toOne)
	}
	if len(r.toAll) > 0 {
		r.Sent.Batches++
		r.out.SendAll(s.group, r.toAll)
	}
}

func (r *Repairs) repair(a *asker, asked time.Duration, p *packet, data []byte, now time.Duration) {
	reachedAsker := p.repairedFor == a.id || p.repairedFor == everybody
	switch {
	case reachedAsker && asked < p.repaired+freshRepair:
		return
	case !reachedAsker && p.repairedFor != nobody && asked < p.repaired+sharedLoss:
		r.toAll, p.repairedFor = append(r.toAll, data), everybody
	default:
		r.toOne, p.repairedFor = append(r.toOne, data), a.id
	}
	p.repaired = now
	a.packets++
	r.Sent.Packets++
	r.Sent.Bytes += uint64(len(data))
	r.budget.Spend(len(data), now)
}

// Asker is a receiver that has asked for repairs.
type Asker struct {
	Address  medium.Address
	Requests uint64
	Packets  uint64 // sent again at its request
}

// Askers returns the receivers that asked most recently, those with the most requests first.
func (r *Repairs) Askers() []Asker {
	var askers []Asker
	index := map[medium.Address]int{}
	for _, a := range r.askers {
		at, known := index[a.address]
		if !known {
			at, index[a.address] = len(askers), len(askers)
			askers = append(askers, Asker{Address: a.address})
		}
		askers[at].Requests += a.requests
		askers[at].Packets += a.packets
	}
	slices.SortStableFunc(askers, func(x, y Asker) int { return cmp.Compare(y.Requests, x.Requests) })
	return askers
}
