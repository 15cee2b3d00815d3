package cache

import (
	"hash/maphash"

	"github.com/spillway/spillway/message"
)

// forgotten holds only the last number of each forwarded strand that has parted, in case a long replay
// repeats it or its publisher comes back. It lets the older half go when full, and takes about 15 MB then.
type forgotten struct{ young, old map[uint64]uint64 }

const halfForgotten = 1 << 18

var strandSeed = maphash.MakeSeed()

func strandKey(topic string, origin message.Origin) uint64 {
	return maphash.String(strandSeed, topic) ^ uint64(origin)
}

func (f *forgotten) put(r *record) {
	if f.young == nil || len(f.young) >= halfForgotten {
		f.young, f.old = map[uint64]uint64{}, f.young
	}
	f.young[strandKey(r.topic.Name, r.Origin)] = r.Seq
}

// recall makes a new strand the one that parted, if there was one.
func (f *forgotten) recall(r *record) bool {
	if f.young != nil {
		key := strandKey(r.topic.Name, r.Origin)
		r.Seq = max(f.young[key], f.old[key])
	}
	return r.Seq > 0
}
