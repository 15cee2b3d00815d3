package cache

import (
	"hash/maphash"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/spillway/spillway/message"
)

// What a feed has delivered is known by its keys, or failing those by its timeline.

// A generation of keys ends at whichever comes first. Two full ones take about 20 MB.
const (
	keysPerGeneration = 400_000
	generationLife    = time.Minute
)

var keySeed = maphash.MakeSeed()

// keys holds hashes of the message keys of the events that feeds have lately delivered, and whose those were.
type keys struct {
	young, old generation
	forgotten  int64 // the latest time in an event whose key is no longer held
	began      time.Duration
}

type generation struct {
	origins map[uint64]message.Origin
	latest  int64
}

func (*keys) of(source string, e *message.Envelope) (hash uint64, ok bool) {
	key, ok := message.Extensions(e.Extensions).Get(message.TagKey)
	if !ok {
		return 0, false
	}
	return maphash.Comparable(keySeed, [...]string{source, string(e.Topic), key}), true
}

func (k *keys) add(hash uint64, origin message.Origin, published int64) {
	if len(k.young.origins) >= keysPerGeneration {
		k.turnOver()
	}
	if k.young.origins == nil {
		k.young.origins = map[uint64]message.Origin{}
	}
	k.young.origins[hash], k.young.latest = origin, max(k.young.latest, published)
}

// hasOthers reports whether a key was delivered from another origin. What one repeats itself is its own affair.
func (k *keys) hasOthers(hash uint64, own message.Origin) bool {
	origin, held := k.young.origins[hash]
	if !held {
		origin, held = k.old.origins[hash]
	}
	return held && origin != own
}

// reachBack reports whether the keys of all events since a time are held.
func (k *keys) reachBack(since int64) bool { return since > k.forgotten }

func (k *keys) age(now time.Duration) {
	if now-k.began >= generationLife {
		k.began = now
		k.turnOver()
	}
}

func (k *keys) turnOver() {
	k.forgotten, k.old, k.young = max(k.forgotten, k.old.latest), k.young, generation{}
}

const (
	minSilence  = 100 * time.Millisecond
	maxSilences = 1 << 14 // past which the older half is forgotten
)

// timeline is the times, by the publishers' clocks, in which a feed's leaders sent nothing.
type timeline struct {
	first  int64     // the time in the first event
	closed []silence // oldest first
	open   silence   // since the last event
}

type silence struct {
	from, to int64
	missed   bool    // there were events to send
	filler   *member // whose have been delivered instead, up to from
}

func newTimeline() timeline { return timeline{open: silence{to: math.MaxInt64}} }

func (t *timeline) advance(to int64) {
	if t.first == 0 {
		t.first = to
	}
	if to-t.open.from >= int64(minSilence) {
		if len(t.closed) >= maxSilences {
			t.forget(t.closed[maxSilences/2].from)
		}
		t.closed = append(t.closed, silence{from: t.open.from, to: to})
	}
	t.open = silence{from: max(t.open.from, to), to: math.MaxInt64}
}

func (t *timeline) endingAfter(at int64) int {
	return sort.Search(len(t.closed), func(i int) bool { return t.closed[i].to > at })
}

// silenceAt returns nil if a time is in none.
func (t *timeline) silenceAt(at int64) *silence {
	s := &t.open
	if i := t.endingAfter(at); i < len(t.closed) {
		s = &t.closed[i]
	}
	if at > s.from || at == s.from && s.filler != nil { // a burst may have one time
		return s
	}
	return nil
}

func (t *timeline) forget(before int64) { t.closed = slices.Delete(t.closed, 0, t.endingAfter(before)) }
