package station

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
)

// A receiver that has not been heard for this long, twenty of its signs of life, is taken for dead.
const lease = 5 * time.Second

// Listener is told how the interest of a whole bus changes.
type Listener interface {
	// Wanted comes when the first receiver wants a pattern, which it has done for some time already.
	Wanted(pattern string, age time.Duration)
	Unwanted(pattern string)
	// Ordered follows the patterns of a receiver that now waits for an answer.
	Ordered(block.Answer)
}

// Book holds what each receiver wants.
type Book struct {
	Limit int // on the patterns, each counted once

	listener  Listener
	receivers map[uint64]*receiver
	wanters   map[string]int
}

type receiver struct {
	attempt, next uint64
	order         uint64 // 0 until it has said all that it wants
	patterns      map[string]struct{}
	refused       map[string]struct{} // while it has any it gets no answer, so its snapshots say that they are incomplete
	recalls       map[uint64]block.Recall
	heard         time.Duration
}

func newBook(listener Listener) Book {
	return Book{listener: listener, receivers: map[uint64]*receiver{}, wanters: map[string]int{}}
}

func (b *Book) takeInterest(interest *block.Interest, now time.Duration) (_ block.Receipt, err error) {
	id, r := interest.Receiver, b.receivers[interest.Receiver]
	if r != nil && (interest.Attempt > r.attempt || interest.Leaving) {
		b.remove(id)
		r = nil
	}
	if r == nil && interest.First == 0 && !interest.Leaving {
		r = &receiver{attempt: interest.Attempt, patterns: map[string]struct{}{}, refused: map[string]struct{}{}, recalls: map[uint64]block.Recall{}}
		b.receivers[id] = r
	}
	if r == nil || r.attempt != interest.Attempt {
		return block.Receipt{Attempt: interest.Attempt, Unknown: true}, nil
	}
	r.heard = now
	if end := interest.First + uint64(len(interest.Changes)); interest.First <= r.next && r.next <= end {
		for _, change := range interest.Changes[r.next-interest.First:] {
			if !b.apply(r, change) {
				err = fmt.Errorf("pattern %q is over the limit of %d (limits.patterns)", change.Pattern, b.Limit)
			}
		}
		if r.next = end; interest.Order > r.order && len(r.refused) == 0 {
			r.order = interest.Order
			b.listener.Ordered(block.Answer{Receiver: id, Order: r.order})
		}
	}
	return block.Receipt{Attempt: r.attempt, Next: r.next}, err
}

func (b *Book) apply(r *receiver, change block.Change) (taken bool) {
	pattern := change.Pattern
	switch _, has := r.patterns[pattern]; {
	case change.Removed:
		if delete(r.refused, pattern); has {
			delete(r.patterns, pattern)
			b.release(pattern)
		}
	case has:
	case b.wanters[pattern] == 0 && len(b.wanters) >= b.Limit:
		if len(r.refused) < b.Limit {
			r.refused[pattern] = struct{}{}
		}
		return false
	default:
		r.patterns[pattern] = struct{}{}
		if b.wanters[pattern]++; b.wanters[pattern] == 1 {
			b.listener.Wanted(pattern, change.Age)
		}
	}
	return true
}

func (b *Book) release(pattern string) {
	if b.wanters[pattern]--; b.wanters[pattern] == 0 {
		delete(b.wanters, pattern)
		b.listener.Unwanted(pattern)
	}
}

func (b *Book) remove(id uint64) {
	for _, pattern := range slices.Sorted(maps.Keys(b.receivers[id].patterns)) {
		b.release(pattern)
	}
	delete(b.receivers, id)
}

// Expire withdraws the interest of receivers that have gone without a word.
func (b *Book) Expire(now time.Duration) {
	var dead []uint64
	for id, r := range b.receivers {
		if now-r.heard >= lease {
			dead = append(dead, id)
		}
	}
	slices.Sort(dead)
	for _, id := range dead {
		b.remove(id)
	}
}

func (b *Book) takeRecalls(payload []byte) error {
	const maxSites = 4096
	id, recalls, err := block.DecodeRecalls(payload)
	if r := b.receivers[id]; r != nil && err == nil && len(r.recalls) < maxSites {
		for _, recall := range recalls {
			r.recalls[recall.Site] = recall
		}
	}
	return err
}

// Recalled returns the earliest and the latest mark that receivers have had of a site, and the highest term, or zeros.
func (b *Book) Recalled(site uint64) (earliest, latest int64, term uint64) {
	for _, r := range b.receivers {
		recall := r.recalls[site]
		if latest, term = max(latest, recall.Mark), max(term, recall.Term); recall.Mark != 0 {
			earliest = min(cmp.Or(earliest, recall.Mark), recall.Mark)
		}
	}
	return earliest, latest, term
}

// Orders returns the last order of each receiver that has made one.
func (b *Book) Orders() (orders []block.Answer) {
	for _, id := range slices.Sorted(maps.Keys(b.receivers)) {
		if order := b.receivers[id].order; order > 0 {
			orders = append(orders, block.Answer{Receiver: id, Order: order})
		}
	}
	return orders
}

// Size returns the number of receivers, and of different patterns.
func (b *Book) Size() (receivers, patterns int) { return len(b.receivers), len(b.wanters) }
