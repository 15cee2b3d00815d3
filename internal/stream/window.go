package stream

import "time"

const (
	// FirstWindow is the credit in a hello, before anything is known of the reader.
	FirstWindow = 64 << 10
	// MaxWindow is the credit of a reader that keeps up.
	MaxWindow = 4 << 20
	// minWindow lets one frame through: a sender may start a frame with any credit at all.
	minWindow = 1
	// maxGrowth keeps a few cheap frames from passing a slow reader off as a fast one.
	maxGrowth = 4

	// horizon is how much work, beyond a round trip's, may wait for a reader where it cannot be merged.
	horizon = 50 * time.Millisecond
	// Review is the time of work over which a reader's pace is measured. A reader that turns ten
	// times slower falls behind by ten times what arrives before that is seen, so it is short.
	Review = 5 * time.Millisecond
	// PathReview is how often a network that may be the bottleneck is looked at.
	PathReview = 100 * time.Millisecond
	minPath    = 1 << 10
)

// Window decides how much credit a reader gives. It follows the pace of the
// reader while it has work, not the pace of the feed, so a burst finds a fast
// reader's window wide open; and it takes credit back when the reader slows,
// or when data is seen to queue in the network.
type Window struct {
	RoundTrip time.Duration

	path    uint64 // the most that the network is known to need
	size    uint64
	limit   uint64 // as last sent
	sampled uint64 // bytes consumed at the start of this sample
	busy    time.Duration
}

// NewWindow returns the window of a new connection.
func NewWindow(roundTrip time.Duration) Window {
	return Window{RoundTrip: roundTrip, path: MaxWindow, size: FirstWindow, limit: FirstWindow}
}

// SawPath takes how long a ping has lately taken, and the bytes that arrived in some time.
// It reports whether the network now bounds the window, and so must be looked at again.
func (w *Window) SawPath(delay time.Duration, arrived uint64, elapsed time.Duration) (narrowed bool) {
	switch queued := delay - w.RoundTrip; {
	case queued < horizon/4:
		w.path += w.path / 2
	case queued < 3*horizon/2:
		w.path += w.path / 16
	case arrived > 0: // with none, it is the server that is slow
		w.path = uint64(float64(arrived) * float64(w.RoundTrip+horizon) / float64(elapsed))
	}
	w.path = min(max(w.path, minPath), MaxWindow)
	w.size = min(w.size, w.path)
	return w.path < MaxWindow
}

// Advance takes the bytes of data consumed since the connection began, and the time spent
// working since the last call. It returns the limit to send, if a new one is due.
func (w *Window) Advance(consumed uint64, busy time.Duration) (limit uint64, due bool) {
	w.busy += busy
	if done := consumed - w.sampled; w.busy >= Review || done >= w.size/2 && done > 0 {
		fits := float64(done) * float64(w.RoundTrip+horizon) / float64(max(w.busy, time.Microsecond))
		w.size = uint64(min(max(fits, minWindow), float64(w.size*maxGrowth), float64(w.path)))
		if done > 0 { // otherwise one frame is still taking its time
			w.sampled, w.busy = consumed, 0
		}
	}
	wanted := consumed + w.size
	runningOut, tooFarAhead := w.limit <= consumed+w.size/2, w.limit > wanted+w.size
	if runningOut || tooFarAhead {
		w.limit = wanted
	}
	return w.limit, runningOut || tooFarAhead
}
