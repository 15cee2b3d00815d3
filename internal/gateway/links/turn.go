//go:build unix

package links

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/yield"
)

// The bus's goroutine ends a batch several times a second, so this long without one is a fault.
const stuckAfter = 5 * time.Second

// enter takes the mutex, and returns the time of the batch.
func (l *Links) enter() time.Time {
	l.mutex.Lock()
	return time.Now()
}

// leave ends a batch with a turn, and gives up the mutex.
func (l *Links) leave(now time.Time) {
	l.machine.Turn(now)
	for _, c := range l.woken {
		c.attend(now)
	}
	clear(l.woken)
	l.woken = l.woken[:0]
	// An alarm that rings early costs one idle turn, which is less than moving it for every batch.
	if next := l.machine.Deadline(); l.alarmAt.IsZero() || next.Before(l.alarmAt) {
		l.alarmAt = next
		l.alarm.Reset(next.Sub(now))
	}
	switch {
	case l.stage == starting && l.machine.Ready():
		l.stage = serving
		l.log.Info("ready")
		close(l.ready)
	case l.stage == stopping && l.machine.Stopped():
		l.stage = stopped
		close(l.stopped)
	}
	l.mutex.Unlock()
}

// ring gives the machine a turn at each deadline.
func (l *Links) ring() {
	for {
		select {
		case <-l.alarm.C:
			now := l.enter()
			l.alarmAt = time.Time{}
			l.leave(now)
		case <-l.finished:
			return
		}
	}
}

func (l *Links) takeRequests(packets []medium.Packet) {
	now := l.enter()
	defer l.leave(now)
	for _, packet := range packets {
		l.machine.Request(packet, now)
	}
}

// feed is the sink of the bus. It holds the mutex from a batch's first input to its end.
type feed struct {
	links   *Links
	now     time.Time // zero between batches
	started time.Time
	yield   yield.Timer
	flushed atomic.Int64 // since started
}

func (f *feed) Receive(in input.Input) {
	if f.now.IsZero() {
		f.now = f.links.enter()
	}
	f.links.machine.Input(in, f.now)
}

func (f *feed) Flush() {
	if f.now.IsZero() {
		f.now = f.links.enter()
	}
	f.links.leave(f.now)
	f.flushed.Store(int64(f.now.Sub(f.started)))
	f.yield.Check(f.now)
	f.now = time.Time{}
}

// Health returns an error if the bus is no longer being read.
func (l *Links) Health() error {
	if time.Since(l.feed.started)-time.Duration(l.feed.flushed.Load()) > stuckAfter {
		return errors.New("the bus is not being read")
	}
	return nil
}
