package cache

import (
	"hash/maphash"
	"time"

	"github.com/spillway/spillway/message"
)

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
