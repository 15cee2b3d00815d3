package fanout

import (
	"container/heap"
	"slices"
	"time"
)

// With a top rate, a channel rests after each change that it writes. The first change
// after a rest goes at once, and one that comes during a rest goes at its end.

type rest struct {
	until        time.Time
	client       *Client
	number       uint32
	subscription uint32
}

// void reports whether the subscription has ended; a resting channel is freed in no other way.
func (r rest) void() bool {
	return r.client.conn == nil || r.client.channels[r.number].subscription != r.subscription
}

type rests struct {
	heap restHeap
	void int
}

func (c *Client) rest(w *watcher) {
	e, id := c.engine, c.channels[w.channel].subscription
	w.flags |= resting
	e.rests.heap = append(e.rests.heap, rest{e.now.Add(c.plans[id].interval), c, w.channel, id})
	heap.Fix(&e.rests.heap, len(e.rests.heap)-1)
}

func (e *Engine) endRests() {
	rests := &e.rests
	if rests.void > len(rests.heap)/2 {
		rests.heap, rests.void = slices.Clone(slices.DeleteFunc(rests.heap, rest.void)), 0
		heap.Init(&rests.heap)
	}
	for len(rests.heap) > 0 && !rests.heap[0].until.After(e.now) {
		r := rests.heap[0]
		heap.Pop(&rests.heap)
		if r.void() {
			rests.void--
			continue
		}
		w, t := r.client.watcher(r.number)
		if w.flags &^= resting; w.flags&dirty != 0 {
			r.client.list(w)
		}
		r.client.reviewIfVacant(w, t)
	}
}

// restHeap has the earliest end first. Entries never pass through an interface, which would allocate.
type restHeap []rest

func (h *restHeap) Len() int           { return len(*h) }
func (h *restHeap) Less(i, j int) bool { return (*h)[i].until.Before((*h)[j].until) }
func (h *restHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *restHeap) Push(r any)         { *h = append(*h, r.(rest)) }

func (h *restHeap) Pop() any {
	*h = slices.Delete(*h, len(*h)-1, len(*h))
	return nil
}
