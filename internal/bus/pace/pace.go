// Package pace keeps time for the bus's machines. To them an instant is the
// [time.Duration] since a start of their driver's choice, on a clock that never goes back.
package pace

import (
	"math"
	"time"
)

// Never is later than any instant.
const Never time.Duration = math.MaxInt64

// Unused allowance is kept this long: enough to make up for a sleep that
// overran, and too little for a burst to overflow a receive buffer.
const burst = float64(4 * time.Millisecond)

// Budget limits a flow of bytes. It is spent after the fact, so that a message of any size
// can pass, and costs a few instructions, where a general limiter would take a lock per message.
type Budget struct {
	perByte   float64 // nanoseconds
	paidUntil float64
}

// NewBudget allows a number of bytes a second.
func NewBudget(rate int64) Budget {
	return Budget{perByte: float64(time.Second) / float64(rate), paidUntil: -burst}
}

// Spend records bytes that were sent.
func (b *Budget) Spend(bytes int, now time.Duration) {
	if oldest := float64(now) - burst; b.paidUntil < oldest {
		b.paidUntil = oldest
	}
	b.paidUntil += float64(bytes) * b.perByte
}

// Allows reports whether more may be sent now.
func (b *Budget) Allows(now time.Duration) bool { return time.Duration(b.paidUntil) <= now }

// ResumeAt returns when to send more: now if that is allowed, and
// otherwise no sooner than there is allowance enough to be worth waking for.
func (b *Budget) ResumeAt(now time.Duration) time.Duration {
	if b.Allows(now) {
		return now
	}
	return max(time.Duration(b.paidUntil), now+time.Millisecond)
}

// Backoff is a timer whose interval doubles each time it is set again.
type Backoff struct {
	Due      time.Duration
	interval time.Duration
}

// Stopped returns a timer that is never due.
func Stopped() Backoff { return Backoff{Due: Never} }

// Start makes b due after a delay, and sets the interval that follows.
func (b *Backoff) Start(due, interval time.Duration) { b.Due, b.interval = due, interval }

// Fire reports whether b is due, and if so sets it again, at most longest ahead.
func (b *Backoff) Fire(now, longest time.Duration) bool {
	if now < b.Due {
		return false
	}
	b.interval = min(b.interval, longest)
	b.Due, b.interval = now+b.interval, 2*b.interval
	return true
}
