package wan

import (
	"fmt"
	"math"
	"slices"

	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/internal/stream"
)

// A gateway's forwarders have a few thousand orders at most, so this is many gateways' worth.
const maxRequests = 1 << 18

// outflow is the link's end of a branch: one site's topics, on their way to the peer.
type outflow struct {
	link   *Link
	number uint64
	branch *branch
	quota  int // what it may yet write, while room is being shared

	// For the next order:
	patterns       []string
	values, events []uint64
}

const noQuota = math.MaxInt

func (out *outflow) Room() int { return max(min(out.link.room(), out.quota), 0) }

func (out *outflow) Write(frames []byte) {
	l := out.link
	if l.current != out {
		var frame [16]byte
		l.current = out
		l.send(stream.AppendNumber(frame[:0], stream.TypeSelect, out.number))
	}
	if l.send(frames); out.quota != noQuota {
		out.quota -= len(frames)
	}
}

// Ended comes only past the most channels that a link can have, which is more than a cache holds.
func (out *outflow) Ended(_ uint32, why error) {
	out.link.g.warn("a site has too many topics", "site", out.branch.feed.site, "error", why)
}

func (out *outflow) flush(quota int) {
	if quota > 0 {
		out.quota = quota
		out.branch.replica.Wake()
		out.branch.feed.engine.Flush(out.link.g.now, math.MaxInt)
		out.quota = noQuota
	}
}

// end tells the peer, which follows the site again by whichever link is then best.
func (out *outflow) end() {
	out.link.refuseFeed(out.number)
	out.close()
}

func (l *Link) refuseFeed(number uint64) {
	l.control = stream.AppendRefusal(l.control, stream.TypeEnded, number, stream.Reason{Code: stream.CodeInternal, Text: "the path to the site has changed"})
}

func (out *outflow) close() {
	l := out.link
	l.stats.add(out.branch.replica.Account())
	out.branch.close()
	l.outflows = slices.DeleteFunc(l.outflows, func(other *outflow) bool { return other == out })
}

func (l *Link) outflow(number uint64) *outflow {
	if at := slices.IndexFunc(l.outflows, func(out *outflow) bool { return out.number == number }); at >= 0 {
		return l.outflows[at]
	}
	return nil
}

func (l *Link) serve(number uint64, name string) {
	g := l.g
	if g.topology.changed { // the peer has chosen this link by adverts that have only just come
		g.reroute()
	}
	for _, earlier := range slices.Clone(l.outflows) {
		if earlier.number == number || earlier.branch.feed.site == name {
			earlier.close()
		}
	}
	f := g.own
	if name != g.config.Site || g.home.reachable() {
		s := g.site(name)
		if name == g.config.Site {
			s = g.home
		}
		if s == nil || s.feed != nil && s.feed.intake != nil && s.feed.intake.link.peer.Node == l.peer.Node {
			l.refuseFeed(number)
			return
		}
		f = g.feedOf(s)
		f.inTransit = true
		f.configure()
		defer s.route(false)
	}
	out := &outflow{link: l, number: number, quota: noQuota}
	out.branch, l.outflows = f.newBranch(out, stream.LinkFormat{}, both(l.terms.Export, append([]string{}, l.peer.Import...))), append(l.outflows, out)
	out.branch.replica.SetEveryTick(l.everyTick())
}

// handleInterest takes a frame by which the peer says what it wants. One for a feed that has ended here is skipped.
func (l *Link) handleInterest(frame *stream.Frame) error {
	var number uint64
	if err := stream.ReadNumbers(frame.Payload, &number); err != nil {
		return err
	}
	if frame.Type == stream.TypeFollow {
		_, site, err := stream.ReadFollow(frame.Payload)
		if err == nil {
			l.serve(number, site)
		}
		return err
	}
	if out := l.outflow(number); out != nil {
		return out.handle(frame)
	}
	return nil
}

func (out *outflow) handle(frame *stream.Frame) error {
	g := out.link.g
	switch frame.Type {
	case stream.TypeLeave:
		out.close()
	case stream.TypeWant, stream.TypeUnwant:
		_, patterns, err := stream.ReadPatterns(frame.Payload)
		if err != nil {
			return err
		}
		if frame.Type == stream.TypeUnwant {
			out.branch.withdraw(patterns)
		} else if out.patterns = append(out.patterns, patterns...); len(out.patterns) > g.config.Patterns+1 {
			return out.tooManyPatterns()
		}
	case stream.TypeHeld:
		_, events, hashes, err := stream.ReadHeld(frame.Payload)
		held := &out.values
		if events {
			held = &out.events
		}
		if len(*held) < 2*max(g.config.Cache.Topics, cache.DefaultTopics) { // with fewer, more is sent again
			*held = append(*held, hashes...)
		}
		return err
	case stream.TypeOrder:
		return out.order(frame.Payload)
	}
	return nil
}

func (out *outflow) order(payload []byte) error {
	g := out.link.g
	var feed, number, from, since uint64
	if err := stream.ReadNumbers(payload, &feed, &number, &from, &since); err != nil {
		return err
	}
	if len(out.branch.requests) >= maxRequests {
		return fmt.Errorf("more than the limit of %d orders are waiting", maxRequests)
	}
	r := &request{span: span{g.timeAt(from), g.timeAt(since)}, number: number, values: out.values, events: out.events}
	out.branch.order(r, out.patterns)
	if out.patterns, out.values, out.events = nil, nil, nil; len(out.branch.asked) > g.config.Patterns+1 {
		return out.tooManyPatterns()
	}
	return nil
}

// The limit leaves room for the one pattern that every gateway wants.
func (out *outflow) tooManyPatterns() error {
	return refusal(stream.CodeLimit, "over the limit of %d patterns of one site (limits.patterns)", out.link.g.config.Patterns)
}
