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
