package bus

import (
	"sync"
	"time"

	"github.com/spillway/spillway/internal/bus/receiver"
)

// A pattern stays wanted this long after its last release, so that a client
// who comes back, or moves to another server, misses nothing from other sites.
const interestLinger = 10 * time.Second

// interest counts those who want each pattern of a feed, and passes the changes to its goroutine.
type interest struct {
	mutex    sync.Mutex
	patterns map[string]*wish
	order    uint64
	added    []*wish
	idle     []*wish // in the order in which they became so
	rung     bool
}

type wish struct {
	pattern         string
	order           uint64
	wanters         int
	added, released time.Duration
	listed          time.Duration // when it joined the idle ones, or 0
}

// Want asks the bus's gateways for other sites' topics under a pattern, with their events from some time ago, until as many calls of [Feed.Release].
// It returns the order by which the sink will be told that they have come. It does not wait, and may be called from anywhere.
func (f *Feed) Want(pattern string, lookBack time.Duration) (order uint64) {
	i := &f.interest
	i.mutex.Lock()
	defer i.mutex.Unlock()
	w := i.patterns[pattern]
	if w == nil {
		i.order++
		w = &wish{pattern: pattern, order: i.order, added: f.now() - lookBack}
		if i.patterns[pattern], i.added = w, append(i.added, w); !i.rung && f.hasGateways.Load() {
			i.rung = true
			f.conn.Post(f.conn.Address(), nil)
		}
	}
	w.wanters++
	return w.order
}

// Release undoes one [Feed.Want].
func (f *Feed) Release(pattern string) {
	i := &f.interest
	i.mutex.Lock()
	defer i.mutex.Unlock()
	w := i.patterns[pattern]
	if w.wanters--; w.wanters > 0 {
		return
	}
	if w.released = f.now(); w.listed == 0 {
		w.listed, i.idle = w.released, append(i.idle, w)
	}
}

func (i *interest) pass(core *receiver.Receiver, now time.Duration) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	for _, w := range i.added {
		core.Want(w.pattern, w.order, w.added)
	}
	for i.added, i.rung = nil, false; len(i.idle) > 0 && now-i.idle[0].listed >= interestLinger; {
		w := i.idle[0]
		switch i.idle[0], i.idle, w.listed = nil, i.idle[1:], 0; {
		case w.wanters > 0:
		case now-w.released < interestLinger: // it was wanted again meanwhile
			w.listed, i.idle = now, append(i.idle, w)
		default:
			delete(i.patterns, w.pattern)
			core.Unwant(w.pattern)
		}
	}
}
