package wan

import "time"

const (
	// A link starts with little credit, since on a thin one all of it becomes delay.
	firstCredit = 16 << 10
	minCredit   = 2 << 10
	maxCredit   = 32 << 20

	// A sender stamps its data with the time this often, and whenever it runs out of credit.
	stampInterval = 50 * time.Millisecond
	// The queue that a full link is left with, in which nothing can be merged.
	standingQueue = 50 * time.Millisecond
	// For this long after the link was full, credit grows gently.
	wariness = 2 * time.Second
)

// credit decides how much a link's peer may send. A gateway consumes at once, so
// unlike a desktop's window it follows only the network: it grows while the peer runs
// out and nothing queues, and falls to the rate of arrival when something does.
type credit struct {
	size            uint64
	consumed, limit uint64

	stamped  uint64 // consumed at the last stamp
	reviewed uint64 // and at reviewAt
	reviewAt time.Duration
	fullAt   time.Duration // when the link last was, or 0
	queues   bool          // data has been seen to
}

// stamp takes how long a stamp was queued. It reports whether no lower credit could help, so that the delay must be the path's own.
func (c *credit) stamp(queued, roundTrip time.Duration, starved bool, now time.Duration) (lengthened bool) {
	arrived := c.consumed - c.stamped
	c.queues = c.queues || starved && queued >= standingQueue
	if c.stamped = c.consumed; starved && queued < standingQueue {
		if c.fullAt != 0 && now-c.fullAt < wariness {
			arrived /= 8
		}
		c.size = min(c.size+min(arrived, c.size), maxCredit)
	}
	elapsed := now - c.reviewAt
	if elapsed < 2*stampInterval+roundTrip {
		return false
	}
	// The repair of a lost packet holds all up for a round trip, which is no sign of a full link.
	if queued > 3*standingQueue+roundTrip {
		fits := uint64(float64(c.consumed-c.reviewed) * float64(roundTrip+standingQueue) / float64(elapsed))
		lengthened = c.size == minCredit
		c.size, c.fullAt = max(min(fits, c.size), c.size/8, minCredit), now
	}
	c.reviewed, c.reviewAt = c.consumed, now
	return lengthened
}

// due returns a new limit, if one should be sent.
func (c *credit) due() (limit uint64, due bool) {
	wanted := c.consumed + c.size
	if due = wanted >= c.limit+c.size/4 || c.limit > wanted+c.size/4; due {
		c.limit = wanted
	}
	return c.limit, due
}

// narrowed returns the size of the credit if the network has ever bounded it, and otherwise 0.
func (c *credit) narrowed() uint64 {
	if c.queues {
		return c.size
	}
	return 0
}
