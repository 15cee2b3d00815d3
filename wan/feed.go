package wan

import (
	"math"
	"slices"
	"time"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/internal/trie"
	"github.com/spillway/spillway/message"
)

// A feed whose mark is older than this is lagging.
const maxLag = 3 * time.Second

// All the input of a feed that is filled from a link has one source, whichever link that is.
const farSource input.Source = 1

// feed is one site's topics at this gateway.
type feed struct {
	g        *Gateway
	site     string
	own      bool // it is filled from the bus
	engine   *fanout.Engine
	branches []*branch
	pending  pending

	// mark is a time by which all that had reached the site's own gateway has reached this one. It is zero at first.
	mark    time.Time
	partial bool // a gateway upstream may lack topics

	// Of one that is filled from a link:
	demands   trie.Trie[*demand]
	demanded  int
	orders    []*order // not yet supplied, oldest first
	inTransit bool     // some link has followed it
	filter    []string // what the links on its path let through; nil at first
	epoch     uint64   // names the start of the site's gateway that its topics come from
	lasting   []string // topics of which that gateway knows nothing
	lastOrder uint64
	first     span // of the supplied order that reached furthest back
	intake    *intake
	retryAt   time.Duration
}

// demand is a pattern that some branch has.
type demand struct {
	pattern  string
	branches int
	since    time.Time // from when the feed has had all its events; zero until an order for it is supplied
}

func (g *Gateway) newFeed(site string, own bool) *feed {
	f := &feed{g: g, site: site, own: own, engine: fanout.New(fanout.Config{}, g.now)}
	if own {
		f.epoch = g.node
	}
	if f.configure(); own {
		f.apply(input.Present, nil) // its history begins with its first input
		return f
	}
	f.apply(input.Forwarded, nil)
	f.apply(input.Carried, block.Carriage{Term: 1}.Append(nil)[1:])
	f.apply(input.Synced, nil)
	return f
}

func (f *feed) configure() {
	// What another site's history lacks is fetched from that site, so it need only spare the link short replays.
	const farShare = 16
	// A queued event takes more room than one in the history, and a whole window must fit.
	const queueShare = 3
	settings, topics := f.g.config, block.Patterns(f.g.config.Topics)
	config := fanout.Config{
		Epoch: f.epoch, Cache: settings.Cache, TopicsPerClient: stream.MaxChannel, ResumeBytes: settings.Window, ResumeWindow: settings.Cache.StaleRetention,
		QueuedPerClient: queueShare * settings.Window, QueuedTotal: 2 * queueShare * settings.Window,
	}
	config.Cache.Transit, config.Cache.MaxRecord = true, f.g.ports.Bus.MaxMessage
	config.Cache.Wanted = func(topic string) bool { return len(narrow(topics, topic)) > 0 }
	if !f.own {
		config.ResumeBytes, config.Cache.MaxRecord = max(settings.Window/farShare, 1), bus.LargestMaxMessage
		config.Cache.Wanted = func(string) bool { return true }
		// What passes through is a replay of another site's window, however small this one's.
		config.QueuedPerClient = queueShare * max(settings.Window, DefaultWindow)
		config.QueuedTotal = 2 * config.QueuedPerClient
		config.NoHistory = !f.inTransit
	}
	f.engine.Configure(config)
}

func (f *feed) skip(patterns []string, cause message.Cause) {
	f.apply(input.Skipped, skipOf(patterns, cause).Append(nil)[1:])
}

func skipOf(patterns []string, cause message.Cause) block.Skip {
	const most = 16
	if len(patterns) > most {
		patterns = block.Everything()
	}
	return block.Skip{Cause: cause, Patterns: patterns}
}

func (f *feed) turn() {
	for _, b := range f.branches {
		b.turn()
	}
	f.engine.Flush(f.g.now, math.MaxInt)
}

// tick ages nothing while the feed is behind, since a replay may yet repeat what that would forget.
func (f *feed) tick() {
	switch {
	case !f.own && f.g.now.Sub(f.mark) > maxLag, !f.engine.Tick(f.g.now):
	case f.own:
		f.g.ports.Refresh()
	case f.intake != nil:
		f.leave() // following again brings all that the cache lacks
	}
}

// cutOff ends the branches of one link, or of all.
func (f *feed) cutOff(of *Link) {
	for _, b := range slices.Clone(f.branches) {
		if out, linked := b.outlet.(*outflow); linked && (of == nil || out.link == of) {
			out.end()
		}
	}
}

// demand adds a branch's new patterns. It returns those that a wider one already brings.
func (f *feed) demand(patterns []string) (covered []*demand) {
	for _, pattern := range patterns {
		d := f.demands.Get(pattern)
		if d == nil {
			d = &demand{pattern: pattern, since: f.suppliedSince(pattern)}
			f.demands.Put(pattern, d)
			if f.demanded++; !d.since.IsZero() {
				covered = append(covered, d)
			}
		}
		d.branches++
	}
	return covered
}

func (f *feed) suppliedSince(pattern string) (since time.Time) {
	f.demands.Matching(pattern, func(d *demand) {
		if !d.since.IsZero() && (since.IsZero() || d.since.Before(since)) {
			since = d.since
		}
	})
	return since
}

func (f *feed) release(patterns []string) {
	if f.own {
		return
	}
	var unwanted []string
	for _, pattern := range patterns {
		if d := f.demands.Get(pattern); d.branches == 1 {
			d.branches, f.demanded, unwanted = 0, f.demanded-1, append(unwanted, pattern)
			f.demands.Delete(pattern)
		} else {
			d.branches--
		}
	}
	if in := f.intake; in != nil {
		in.link.send(stream.AppendPatterns(nil, stream.TypeUnwant, in.number, unwanted))
	}
	f.lasting = slices.DeleteFunc(f.lasting, func(topic string) bool { // upstream cannot evict what it does not know
		if f.demands.Covers(topic) {
			return false
		}
		f.add(farSource+1, input.Evicted, append(f.pending.bytes, topic...), nil)
		return true
	})
	f.catchUp()
}

// supply sees to a request, whose new patterns are given apart. It goes upstream unless the feed has all that it asks for.
func (f *feed) supply(r *request, fresh []string) {
	if f.own {
		return
	}
	covered := f.demand(fresh)
	r.passed = !r.flowing && slices.ContainsFunc(r.patterns, func(pattern string) bool {
		since := f.suppliedSince(pattern)
		return since.IsZero() || since.After(r.since) || !f.engine.Remembers(r.since)
	})
	if r.passed {
		o := &order{span: r.span, events: r.events, request: r}
		for _, pattern := range r.patterns {
			o.demands = append(o.demands, f.demands.Get(pattern))
		}
		f.place(o)
	} else if covered != nil { // they must go on when the wider one ends
		f.place(&order{span: span{f.g.now, f.g.now}, demands: covered})
	}
}
