package fanout

import (
	"container/heap"
	"slices"
	"time"
)

// With a top rate, a channel rests after each change that it writes. The first change
// after a rest goes at once, and one that comes during a rest goes at its end.

type rest struct {
	until          time.Time
	plan           *plan
	number, shaped uint32
}

// void reports whether the subscription has ended, or all its rests have.
func (r rest) void() bool { return r.shaped != r.plan.shaped }

type rests struct {
	heap restHeap
	void int
}

func (c *Client) rest(w *watcher) {
	e, p := c.engine, c.plans[c.channels[w.channel].subscription]
	w.flags |= resting
	e.rests.heap = append(e.rests.heap, rest{e.now.Add(p.interval), p, w.channel, p.shaped})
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
		r.plan.client.endRest(r.plan.client.watcher(r.number))
	}
}

func (c *Client) endRest(w *watcher, t *topic) {
	if w.flags &^= resting; w.flags&dirty != 0 {
		c.list(w)
	}
	c.reviewIfVacant(w, t)
}

// endRestsOf ends all of a subscription's rests now. That comes before any resting channel is freed.
func (c *Client) endRestsOf(p *plan) {
	p.shaped++
	for number := range c.channelsOf(p.id) {
		if w, t := c.watcher(number); w.flags&resting != 0 {
			c.engine.rests.void++
			c.endRest(w, t)
		}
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
