package stream

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// consume lets a reader take frames of 100 bytes for a time, and returns how much credit it then has out.
func consume(w *Window, consumed *uint64, each, during time.Duration) uint64 {
	for ; during > 0; during -= each {
		*consumed += 100
		w.Advance(*consumed, each)
	}
	return w.limit - *consumed
}

func TestCreditFollowsTheReadersPace(t *testing.T) {
	w, consumed := NewWindow(0), uint64(0)
	require.GreaterOrEqual(t, consume(&w, &consumed, 100*time.Nanosecond, 20*time.Millisecond), uint64(MaxWindow/2), "a fast reader")
	require.LessOrEqual(t, consume(&w, &consumed, time.Millisecond, 20*time.Millisecond), uint64(10_000), "100 ms of work, once it slows")
	require.Positive(t, consume(&w, &consumed, time.Second, 5*time.Second), "never none at all")
	require.GreaterOrEqual(t, consume(&w, &consumed, 100*time.Nanosecond, 20*time.Millisecond), uint64(MaxWindow/2), "fast again")
}

func TestCreditCoversTheRoundTrip(t *testing.T) {
	w, consumed := NewWindow(time.Second), uint64(0)
	require.Greater(t, consume(&w, &consumed, time.Millisecond, time.Second), uint64(50_000))
}

// A link carries 100 kB/s of an endless feed to a reader that takes no time.
func TestCreditFollowsANetworkThatIsTheBottleneck(t *testing.T) {
	const step, perStep = 10 * time.Millisecond, 1000
	w, consumed, sent := NewWindow(time.Millisecond), uint64(0), uint64(0)
	consume(&w, &consumed, 100*time.Nanosecond, 20*time.Millisecond)
	sent = consumed + 200_000
	var worst time.Duration
	start, before := consumed, consumed
	for now := step; now <= 20*time.Second; now += step {
		consumed += min(perStep, sent-consumed)
		w.Advance(consumed, time.Microsecond)
		delay := time.Duration(sent-consumed) * step / perStep
		if now%PathReview == 0 {
			require.True(t, w.SawPath(delay, consumed-before, PathReview))
			w.Advance(consumed, 0)
			before = consumed
		}
		if sent = max(sent, w.limit); now <= PathReview { // the buffers on the way hold this much
			sent = consumed + 200_000
		}
		if now > 3*time.Second {
			worst = max(worst, delay)
		}
	}
	require.Less(t, worst, 250*time.Millisecond)
	require.Greater(t, consumed-start, uint64(1_900_000), "the link is left idle")

	for range 30 {
		w.SawPath(time.Millisecond, 0, PathReview)
	}
	require.False(t, w.SawPath(time.Millisecond, 0, PathReview), "the link is quick again")
}
