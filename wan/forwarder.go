package wan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/station"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

const (
	// A site that no receiver recalls gives the events of at most this long before it was reached, or waited for.
	firstLookBack = 10 * time.Second
	// Patterns first wanted this close together share an order.
	orderSpan = 100 * time.Millisecond
	// With this many orders not yet replayed, or not yet supplied, further patterns wait, where they can be withdrawn without a trace.
	maxUnreplayed, maxUnsupplied = 64, 4096
	// A withdrawal waits this long at most for the orders before it, which may be for the same topics.
	withdrawalPatience = 2 * time.Second
)

// forwarder puts the topics of one other site on this bus, as far as they are wanted here.
type forwarder struct {
	g       *Gateway
	site    *site
	branch  *branch
	carrier *station.Carrier
	reader  stream.LinkReader

	carriage, said block.Carriage
	began          time.Time
	floor          time.Time // events before this are not asked for
	mark           time.Time // of the feed, as far as that has been written to the bus
	firstMark      time.Time

	wanters    map[string]int
	unordered  map[string]time.Time // and since when they are wanted
	unwanted   map[string]struct{}  // but still ordered
	unanswered map[uint64]uint64    // the orders of receivers that no order here covers yet
	tidyAt     time.Duration
	errands    []*errand
	lastErrand uint64
	replayed   uint64           // the last to have been
	refreshes  []block.Patterns // by group: of the refresh that is running, if any
	block      []byte
}

// errand is an order that the forwarder has made.
type errand struct {
	number   uint64
	since    time.Time
	patterns []string
	answers  map[uint64]uint64
}

func (g *Gateway) startForwarder(s *site, term uint64) {
	f := &forwarder{
		g: g, site: s, carrier: g.station.Open(g.steady), carriage: block.Carriage{Site: s.id, Term: term}, began: g.now, floor: g.awaitedSince(s).Add(-firstLookBack),
		wanters: map[string]int{}, unordered: map[string]time.Time{}, unwanted: map[string]struct{}{}, unanswered: map[uint64]uint64{},
	}
	out := (*carrying)(f)
	s.forwarder, f.reader = f, stream.LinkReader{Taker: out, Verbatim: out.takeBlock}
	f.branch = g.feedOf(s).newBranch(out, stream.LocalFormat{Prefix: block.Message}, nil)
	// One receiver that is far behind must not have so much repeated that the others have forgotten having it.
	if earliest, latest, _ := g.station.Recalled(s.id); latest != 0 {
		f.carriage.Continues = true
		f.floor = g.now.Add(min(time.Duration(max(earliest, latest-int64(maxLag))-g.now.UnixNano()), 0))
	}
	always := g.now.Add(-firstLookBack)
	if f.carriage.Continues {
		always = time.Time{}
	}
	for _, pattern := range append([]string{message.Sources}, s.pushed...) {
		f.want(pattern, always)
	}
	for pattern, since := range g.wanted {
		f.want(pattern, since)
	}
	f.answerAll()
}

// awaitedSince returns since when snapshots have been incomplete for want of a site that is now first reached.
func (g *Gateway) awaitedSince(s *site) time.Time {
	if g.config.Dials && g.now.Sub(g.linkedAt) < startPatience {
		return g.began
	}
	return cmp.Or(g.expected[s.name], g.now)
}

func (f *forwarder) answerAll() {
	for _, order := range f.g.station.Orders() {
		f.unanswered[order.Receiver] = order.Order
	}
}

func (f *forwarder) resign() {
	f.g.ports.Log.Info("no longer forwarding a site", "site", f.site.name)
	f.branch.close()
	f.carrier.End(f.g.steady)
	f.site.forwarder = nil
}

func (f *forwarder) want(pattern string, since time.Time) {
	if f.wanters[pattern]++; f.wanters[pattern] > 1 {
		return
	}
	if _, ordered := f.unwanted[pattern]; ordered {
		delete(f.unwanted, pattern)
	} else {
		f.unordered[pattern] = since
	}
}

func (f *forwarder) unwant(pattern string) {
	if f.wanters[pattern]--; f.wanters[pattern] > 0 {
		return
	}
	delete(f.wanters, pattern)
	if _, waiting := f.unordered[pattern]; waiting {
		delete(f.unordered, pattern)
	} else {
		f.unwanted[pattern] = struct{}{}
	}
}

func (f *forwarder) turn() {
	f.sayCarriage(false)
	if len(f.unordered)+len(f.unanswered) > 0 && f.mayOrder() {
		f.order()
	}
	if len(f.unwanted) == 0 {
		f.tidyAt = f.g.steady + withdrawalPatience
	} else if len(f.errands) == 0 || f.g.steady >= f.tidyAt {
		f.withdraw()
	}
	if f.refreshes == nil {
		f.startRefresh()
	}
	in := f.site.feed.intake
	if f.branch.replica.SetEveryTick(in != nil && in.link.everyTick()); f.g.station.Live.Allows(f.g.steady) {
		f.branch.replica.Wake()
	}
}

func (f *forwarder) mayOrder() bool {
	return f.site.reachable() && f.lastErrand-f.replayed < maxUnreplayed && len(f.errands) < maxUnsupplied
}

// order asks for the patterns that have waited longest. A receiver's answer follows the last of them.
func (f *forwarder) order() {
	type wish struct {
		pattern string
		since   time.Time
	}
	wishes := make([]wish, 0, len(f.unordered))
	for pattern, since := range f.unordered {
		if f.flows(pattern) {
			since = f.g.now
		}
		wishes = append(wishes, wish{pattern, since})
	}
	slices.SortFunc(wishes, func(a, b wish) int { return cmp.Or(a.since.Compare(b.since), cmp.Compare(a.pattern, b.pattern)) })
	for first := true; (first || len(wishes) > 0) && f.mayOrder(); first = false {
		f.lastErrand++
		e, asks := &errand{number: f.lastErrand}, span{f.g.now, f.g.now}
		if len(wishes) > 0 {
			asks = f.spanOf(wishes[0].since)
		}
		for ; len(wishes) > 0 && wishes[0].since.Sub(asks.since) <= orderSpan; wishes = wishes[1:] {
			e.patterns = append(e.patterns, wishes[0].pattern)
			delete(f.unordered, wishes[0].pattern)
		}
		if e.since, f.errands = asks.since, append(f.errands, e); len(wishes) == 0 {
			e.answers, f.unanswered, f.unordered = f.unanswered, map[uint64]uint64{}, map[string]time.Time{}
		}
		flowing := !slices.ContainsFunc(e.patterns, func(pattern string) bool { return !f.flows(pattern) })
		f.branch.order(&request{span: asks, number: e.number, flowing: flowing}, e.patterns)
	}
}

// flows reports whether a pattern's events have been coming all along, under a wider one.
func (f *forwarder) flows(pattern string) bool {
	return f.branch.replica.Covers(pattern) && !f.site.feed.suppliedSince(pattern).IsZero()
}

func (f *forwarder) spanOf(wanted time.Time) span {
	switch {
	case wanted.After(f.floor):
		return span{wanted, wanted}
	case f.carriage.Continues:
		return resumeAt(f.floor)
	}
	return span{f.floor, f.floor}
}

func (f *forwarder) withdraw() {
	patterns := slices.Sorted(maps.Keys(f.unwanted))
	f.unwanted, f.tidyAt = map[string]struct{}{}, f.g.steady+withdrawalPatience
	f.branch.withdraw(patterns)
	for _, pattern := range patterns {
		if !message.IsReserved(pattern) && !f.branch.replica.Covers(pattern) {
			f.write(station.Everywhere, append(append(f.block[:0], block.Dropped), pattern...))
		}
	}
}

func (f *forwarder) write(group int, data []byte) {
	f.block = data
	f.carrier.Append(group, data, f.g.steady)
}

// sayCarriage tells receivers of any change in how well the site is carried.
func (f *forwarder) sayCarriage(anyway bool) {
	c := &f.carriage
	switch lostAt := f.site.lostAt; {
	case !f.site.reachable() || lostAt.After(f.began) && !f.mark.After(lostAt):
		c.Status = message.Disconnected
	case f.g.now.Sub(f.mark) > maxLag && f.g.now.Sub(f.began) > maxLag:
		c.Status = message.Lagging
	default:
		c.Status = message.Live
	}
	if *c != f.said || anyway {
		f.said = *c
		f.write(station.Everywhere, c.Append(f.block[:0]))
	}
}

// noteMark claims no more than is true of every pattern, those still on order too.
func (f *forwarder) noteMark(mark time.Time, partial bool) {
	if f.mark, f.carriage.Partial = mark, partial; f.firstMark.IsZero() {
		f.firstMark = f.g.now
	}
	for _, e := range f.errands[max(len(f.errands)-int(f.lastErrand-f.replayed), 0):] {
		if e.since.Before(mark) {
			mark = e.since
		}
	}
	if len(f.unordered) == 0 {
		f.carriage.Mark = mark.UnixNano()
	}
}

// refreshNumber stands for a refresh among the orders.
const refreshNumber = 0

// startRefresh serves receivers that have joined late, or lost packets, from this gateway's cache.
func (f *forwarder) startRefresh() {
	var all []string
	for group, session := range f.carrier.Sessions {
		if !session.Refreshes.Asked() {
			continue
		}
		if f.refreshes == nil {
			f.refreshes = make([]block.Patterns, len(f.carrier.Sessions))
			f.sayCarriage(true)
		}
		patterns := session.Refreshes.Start(session.Next())
		f.refreshes[group], all = patterns, append(all, patterns...)
		f.write(group, append(append(f.block[:0], block.RefreshStart), patterns.String()...))
	}
	if all != nil {
		f.branch.replica.Restate(append(all, message.Sources), stream.AppendStage(nil, refreshNumber, stream.Supplied, nil))
	}
}

// endRefresh answers everybody again, since an answer may be among what was lost.
func (f *forwarder) endRefresh() {
	for group, patterns := range f.refreshes {
		if patterns != nil {
			f.write(group, append(append(f.block[:0], block.RefreshEnd), patterns.String()...))
		}
	}
	f.refreshes = nil
	f.answerAll()
}
