package wan

import (
	"fmt"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

// replayMargin is how far before its mark a feed that resumes looks for events. Another gateway of the far site
// may have had an event that much sooner than the last, which was waiting for a repair.
const replayMargin = 3 * time.Second

// span says which events are asked for: all since a time, and any from a little before.
type span struct{ from, since time.Time }

func resumeAt(mark time.Time) span { return span{mark.Add(-replayMargin), mark} }

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// order asks upstream for some patterns.
type order struct {
	span
	number         uint64
	demands        []*demand
	values, events []uint64 // the hashes of those that need not be sent
	request        *request // that it passes on, if any
	resumes        bool     // it is for all that had been supplied when the last intake ended
	replaying      bool
	placed         time.Time
}

func (o *order) patterns() (patterns []string) {
	for _, d := range o.demands {
		if d.branches > 0 {
			patterns = append(patterns, d.pattern)
		}
	}
	return patterns
}

// intake fills a feed from one link.
type intake struct {
	feed     *feed
	link     *Link
	number   uint64
	began    time.Time
	reader   stream.LinkReader
	epoch    uint64
	filtered bool  // it has been told what its path lets through
	fault    error // of a message that has been read

	// Marks count from the replay of the last order that was waiting when the intake began, and take effect once that is supplied.
	catchUp                   uint64
	replayed, supplied, swept bool
	mark                      time.Time
	lag                       time.Duration // of that, when it came
}

// follow takes a feed up where it was, whichever link it came by before.
func (f *feed) follow(l *Link) {
	f.cutOff(l) // each would wait for the other
	in := &intake{feed: f, link: l, began: f.g.now}
	in.reader.Taker, f.intake = in, in
	l.follow(in)

	resume := &order{span: resumeAt(f.mark), resumes: true}
	resume.from, resume.since = later(resume.from, f.first.from), later(resume.since, f.first.since)
	f.demands.Each(func(d *demand) {
		if !d.since.IsZero() {
			resume.demands = append(resume.demands, d)
		}
	})
	f.engine.Cache().Holdings(func(topic string, origin message.Origin, seq uint64, event bool) {
		if hash := stream.Hash(topic, origin, seq); event {
			resume.events = append(resume.events, hash)
		} else {
			resume.values = append(resume.values, hash)
		}
	})
	waiting := slices.DeleteFunc(f.orders, func(o *order) bool { return o.request == nil })
	f.orders = nil
	f.apply(input.RefreshStart, nil)
	// A replay that was cut short goes first, and covers the break. Otherwise later events would overtake the rest of it.
	if at := slices.IndexFunc(waiting, func(o *order) bool { return o.replaying }); at >= 0 {
		cut := waiting[at]
		if cut.values, cut.events, waiting = resume.values, nil, slices.Delete(waiting, at, at+1); !resume.from.IsZero() && resume.from.Before(cut.from) {
			cut.from = resume.from
		}
		f.place(cut)
		cut.values = nil
	}
	f.place(resume)
	resume.values, resume.events = nil, nil
	for _, o := range waiting {
		f.place(o)
	}
	in.catchUp = f.lastOrder
}

// leave ends the intake. The feed keeps all that it has, and its branches.
func (f *feed) leave() {
	f.catchUp()
	f.intake.link.leave(f.intake)
	f.intake = nil
	f.engine.RepeatTo(nil)
}

func (f *feed) place(o *order) {
	f.lastOrder++
	if o.number, f.orders = f.lastOrder, append(f.orders, o); o.placed.IsZero() {
		o.placed = f.g.now
	}
	if in := f.intake; in != nil {
		patterns := o.patterns()
		f.g.ports.Log.Debug("ordering", "site", f.site, "via", in.link.peer.Site, "order", o.number, "patterns", len(patterns), "look_back", f.g.now.Sub(o.since))
		frames := stream.AppendPatterns(nil, stream.TypeWant, in.number, patterns)
		frames = stream.AppendHeld(stream.AppendHeld(frames, in.number, false, o.values), in.number, true, o.events)
		from, since := in.link.clock.toPeer(o.from), in.link.clock.toPeer(o.since)
		in.link.send(stream.AppendNumbers(frames, stream.TypeOrder, in.number, o.number, from, since))
	}
}

func (in *intake) Open(topic string, _ *stream.Tag) error {
	if len(narrow(in.link.terms.Import, topic)) == 0 {
		return fmt.Errorf("topic %q is not among those imported", topic)
	}
	return nil
}

func (in *intake) Take(as input.Kind, e *message.Envelope, tag *stream.Tag) error {
	f := in.feed
	if as == input.Message {
		in.link.stats.Received++
	}
	if as == input.Evicted {
		f.add(farSource, as, append(f.pending.bytes, e.Topic...), nil)
	} else {
		f.add(farSource, as, e.Append(f.pending.bytes), tag)
	}
	return in.fault
}

func (in *intake) Gap(patterns []string, cause message.Cause) { in.feed.skip(patterns, cause) }

func (in *intake) Stage(number uint64, stage stream.Stage, filter []string) {
	f := in.feed
	if f.catchUp(); in.fault != nil || len(f.orders) == 0 || number-f.orders[0].number >= uint64(len(f.orders)) {
		return
	}
	o := f.orders[number-f.orders[0].number]
	switch stage {
	case stream.Begun, stream.BegunShort:
		if o.replaying = true; len(o.patterns()) > 0 { // an empty order is served before the next hop need know its own path
			f.narrowTo(append([]string{}, filter...), !in.filtered)
			in.filtered = true
		}
		if f.engine.RepeatTo(o.request.begin(stage == stream.Begun)); stage == stream.BegunShort {
			in.fallShort(o)
		}
	case stream.Replayed:
		f.engine.RepeatTo(nil)
		o.replaying = false
		o.request.replayed()
		in.replayed = in.replayed || number == in.catchUp
	case stream.Supplied:
		if o == f.orders[0] {
			in.conclude(o)
		}
	}
}

// narrowTo reports a gap in the topics that a new path keeps out. A change further upstream has been reported there.
func (f *feed) narrowTo(filter []string, newPath bool) {
	shut := slices.DeleteFunc(slices.Clone(f.filter), func(was string) bool { return block.Patterns(filter).Match(was) })
	if f.filter = filter; newPath && len(shut) > 0 {
		f.g.ports.Log.Warn("export or import on the path to a site now keep out topics that they let through", "site", f.site, "patterns", shut)
		f.skip(shut, message.LinkLoss)
	}
}

// fallShort tells the feed's branches of a gap, unless the order was one's own, which has been told. It is not reported twice.
func (in *intake) fallShort(o *order) {
	f := in.feed
	if patterns := slices.DeleteFunc(o.patterns(), message.IsSystem); o.resumes && len(patterns) > 0 {
		f.g.ports.Log.Warn("a site's window does not reach back to where its events broke off", "site", f.site)
		f.skip(patterns, message.LinkLoss)
	}
	if o.since = o.placed; o.resumes {
		f.first.since = o.placed
	}
}

func (in *intake) conclude(o *order) {
	f := in.feed
	for _, d := range o.demands {
		if d.since.IsZero() {
			d.since = o.placed
		}
	}
	if !o.resumes && (f.first.from.IsZero() || o.from.Before(f.first.from)) {
		f.first = o.span
	}
	f.orders[0], f.orders = nil, f.orders[1:]
	if o.request.supplied(); o.number == in.catchUp {
		in.supplied = true
		in.useMark()
	}
}

func (in *intake) Checkpoint(token, epoch uint64) {
	in.feed.catchUp()
	if mark, partial := readToken(token); in.fault == nil && in.replayed && mark != 0 {
		in.mark, in.feed.partial = in.link.clock.fromPeer(mark), partial
		in.epoch = epoch
		in.lag = in.feed.g.now.Sub(in.mark)
		in.useMark()
	}
}

// useMark first lets go of what has not come again, or doubts it while upstream may only lack it.
func (in *intake) useMark() {
	f := in.feed
	if !in.supplied || in.mark.IsZero() {
		return
	}
	switch {
	case in.swept:
	case f.partial:
		f.apply(input.Doubted, nil)
	default:
		if in.swept = true; in.epoch != f.epoch {
			f.lasting = append(f.lasting, f.engine.Cache().KeepLasting(farSource, f.filter, f.g.now)...)
		}
		f.apply(input.Swept, nil)
		f.apply(input.RefreshEnd, nil)
	}
	if in.swept && in.epoch != f.epoch {
		f.epoch = in.epoch
		f.configure()
	}
	f.mark = in.mark // it may be earlier than the last intake's, which did not hold for patterns ordered since
}
