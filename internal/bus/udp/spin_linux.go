package udp

import (
	"runtime"
	"time"
)

const (
	// About twice the processor time of going to sleep and being woken, so a spin never costs much more than it saves.
	spinLimit = 50 * time.Microsecond
	// Spins that find nothing are tried ever more rarely, down to once in this many waits.
	maxSpinSpacing = 128
)

// spinner polls for a moment before its caller sleeps, as long as that tends to pay.
// Waking a sleeping core takes several times as long as all the rest of a packet's way.
type spinner struct {
	share   bool // the program has one processor, which its other goroutines need too
	skip    int  // the waits to let pass before the next spin
	spacing int
}

func newSpinner() *spinner { return &spinner{share: runtime.GOMAXPROCS(0) == 1} }

// spin reports whether ready has returned true.
func (s *spinner) spin(ready func() bool) bool {
	if s.skip > 0 {
		s.skip--
		return false
	}
	for start := time.Now(); !ready(); {
		if time.Since(start) > spinLimit {
			s.spacing = min(2*s.spacing+1, maxSpinSpacing-1)
			s.skip = s.spacing
			return false
		}
		if s.share {
			runtime.Gosched()
		}
	}
	s.spacing /= 2
	return true
}
