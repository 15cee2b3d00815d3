// Package yield is for goroutines that make system calls without end and never wait in the runtime.
//
// The runtime takes the processor from one that has run for 10 ms, and then has its monitor wake every
// 20 µs for a while. On a single core that was a tenth of all time. Yielding sooner costs far less.
package yield

import (
	"runtime"
	"time"
)

const interval = 8 * time.Millisecond

// Timer remembers the last yield. The zero value is ready for use.
type Timer struct{ last time.Time }

// Check yields if that is due.
func (t *Timer) Check(now time.Time) {
	if now.Sub(t.last) >= interval {
		t.last = now
		runtime.Gosched()
	}
}
