package pace_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/spillway/spillway/internal/bus/pace"
)

func TestABudgetKeepsItsRateHoweverLongItWasIdle(t *testing.T) {
	for _, size := range []int{25, 1400, 50_000} {
		for _, start := range []time.Duration{0, 30 * 24 * time.Hour, 365 * 24 * time.Hour} {
			const rate = 100_000_000
			budget, sent := pace.NewBudget(rate), 0
			for now := start; now < start+20*time.Millisecond; now = budget.ResumeAt(now) {
				budget.Spend(size, now)
				if sent += size; sent > rate/10 {
					break
				}
			}
			assert.InDelta(t, 2_300_000, sent, 110_000, "writes of %d bytes from %v on", size, start)
		}
	}
}

func TestABackoffDoublesUpToItsLimit(t *testing.T) {
	timer := pace.Stopped()
	assert.False(t, timer.Fire(time.Hour, 8))
	timer.Start(1, 2)
	var fired []time.Duration
	for now := range time.Duration(30) {
		if timer.Fire(now, 8) {
			fired = append(fired, now)
		}
	}
	assert.Equal(t, []time.Duration{1, 3, 7, 15, 23}, fired)
}
