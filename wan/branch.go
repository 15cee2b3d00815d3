package wan

import (
	"maps"
	"slices"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

// branch serves the orders of one who takes topics from a feed.
type branch struct {
	feed    *feed
	outlet  fanout.Conn
	replica *fanout.Replica // nil once closed
	filter  []string        // nil for none

	asked    map[string]struct{}
	parts    map[string]int // of those, that the filter lets through
	requests []*request     // not yet concluded, oldest first
	replayed int            // of those
	probed   uint64
}

// request is an order as the branch that serves it has it.
type request struct {
	span
	branch         *branch
	number         uint64
	patterns       []string
	values, events []uint64
	passed         bool // upstream, whose stages it then follows
	flowing        bool // the branch has been getting all its events, so it needs no replay
	batch          *fanout.Batch
	stage          stream.Stage
}

func (f *feed) newBranch(outlet fanout.Conn, format fanout.ReplicaFormat, filter []string) *branch {
	b := &branch{feed: f, outlet: outlet, filter: filter, asked: map[string]struct{}{}, parts: map[string]int{}}
	b.replica, f.branches = f.engine.AttachReplica(outlet, format), append(f.branches, b)
	b.replica.Narrow = b.partsOf
	return b
}

func (b *branch) close() {
	f := b.feed
	b.replica.Detach()
	b.replica, b.requests, f.branches = nil, nil, slices.DeleteFunc(f.branches, func(other *branch) bool { return other == b })
	f.release(slices.Sorted(maps.Keys(b.parts)))
}

func (b *branch) partsOf(pattern string) []string {
	if b.filter == nil {
		return []string{pattern}
	}
	return narrow(b.filter, pattern)
}

func (b *branch) order(r *request, patterns []string) {
	var fresh []string
	for _, pattern := range patterns {
		_, again := b.asked[pattern]
		b.asked[pattern] = struct{}{}
		for _, part := range b.partsOf(pattern) {
			if r.patterns = append(r.patterns, part); again {
				continue
			}
			if b.parts[part]++; b.parts[part] == 1 {
				fresh = append(fresh, part)
			}
			if b.replica.Covers(part) { // the wider one may be withdrawn before this request has its turn
				b.replica.Keep(part)
			}
		}
	}
	r.branch, b.requests = b, append(b.requests, r)
	b.feed.supply(r, fresh)
	b.advance()
}

func (b *branch) withdraw(patterns []string) {
	var gone []string
	for _, pattern := range patterns {
		if _, asked := b.asked[pattern]; !asked {
			continue
		}
		delete(b.asked, pattern)
		for _, part := range b.partsOf(pattern) {
			if b.parts[part]--; b.parts[part] == 0 {
				delete(b.parts, part)
				gone = append(gone, part)
			}
		}
	}
	b.replica.Remove(gone)
	b.feed.release(gone)
}

// advance serves, in their turn, the requests that the feed can serve itself, and concludes those that it has been supplied with.
func (b *branch) advance() {
	engine := b.feed.engine
	for ; b.replayed < len(b.requests) && engine.Synced(); b.replayed++ {
		r := b.requests[b.replayed]
		if r.passed && r.stage < stream.Replayed {
			break
		}
		if !r.passed {
			r.begin(r.flowing || engine.Remembers(r.since))
			b.replica.Replay(r.patterns, r.from, b.feed.g.now, holder(r.events))
			r.mark(stream.Replayed)
			r.stage = stream.Supplied
		}
		b.replica.Describe(r.batch, holder(r.values))
	}
	for b.replayed > 0 && b.requests[0].stage == stream.Supplied {
		r := b.requests[0]
		b.replica.Conclude(r.batch, r.frame(stream.Supplied))
		b.requests[0], b.requests, b.replayed = nil, b.requests[1:], b.replayed-1
	}
}

func holder(hashes []uint64) fanout.Holder {
	if len(hashes) == 0 {
		return nil
	}
	slices.Sort(hashes)
	return func(topic string, origin message.Origin, seq uint64) bool {
		_, held := slices.BinarySearch(hashes, stream.Hash(topic, origin, seq))
		return held
	}
}

// turn passes the feed's mark on, behind all that the branch is owed.
func (b *branch) turn() {
	if len(b.requests) > 0 {
		b.advance()
	}
	f := b.feed
	if token := makeToken(f.g.clockAt(f.mark), f.partial || !f.engine.Cache().Complete()); token != b.probed && !f.mark.IsZero() && !b.replica.Probing() {
		b.probed = token
		b.replica.Probe(token)
	}
}

// A probe's token holds a mark, by the sender's clock, and whether topics may be lacking.
func makeToken(mark uint64, partial bool) uint64 {
	if partial {
		return mark<<1 | 1
	}
	return mark << 1
}

func readToken(token uint64) (mark uint64, partial bool) { return token >> 1, token&1 != 0 }

func (r *request) open() bool { return r != nil && r.branch.replica != nil }

func (r *request) frame(stage stream.Stage) []byte {
	b := r.branch
	if stage > stream.BegunShort || b.filter == nil {
		return stream.AppendStage(nil, r.number, stage, nil)
	}
	return stream.AppendStage(nil, r.number, stage, both(b.filter, b.feed.filter))
}

func (r *request) mark(stage stream.Stage) {
	r.branch.replica.Mark(r.frame(stage))
	r.stage, r.branch.probed = max(r.stage, stage), 0 // a mark counts only behind the replay
}

// begin returns the replica that the replay is for. It comes again if the feed has had to order again.
func (r *request) begin(whole bool) *fanout.Replica {
	if !r.open() {
		return nil
	}
	b := r.branch
	if r.batch == nil {
		r.patterns = slices.DeleteFunc(r.patterns, func(part string) bool { return b.parts[part] == 0 })
		r.batch = b.replica.Add(r.patterns)
	}
	if whole || len(r.patterns) == 0 {
		r.mark(stream.Begun)
	} else {
		r.mark(stream.BegunShort)
	}
	return b.replica
}

// replayed adds what the feed had before its intake began: the new upstream may be behind the last, and the feed will drop those as repeats.
func (r *request) replayed() {
	if r.open() && r.batch != nil {
		if in := r.branch.feed.intake; r.from.Before(in.began) {
			r.branch.replica.Replay(r.patterns, r.from, in.began, holder(r.events))
		}
		r.mark(stream.Replayed)
		r.branch.advance()
	}
}

func (r *request) supplied() {
	if r.open() && r.batch != nil {
		r.stage = stream.Supplied
		r.branch.advance()
	}
}
