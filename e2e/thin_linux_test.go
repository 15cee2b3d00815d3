//go:build interop

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAThinLinkStaysUpAndLosesNoTrade(t *testing.T) {
	const length = 2 * time.Second
	m := readMarket(t)

	// play returns the bytes that left the source, and how long that took.
	play := func(t *testing.T, w *world) (sent int64, took time.Duration) {
		source, far, line := w.cities[0], w.cities[1], w.wires[0][0]
		before, start := line.sent.Load(), time.Now()
		newPlayback(w, m, length, source).finish()
		sent, took = line.sent.Load()-before, time.Since(start)
		t.Logf("%d bytes in %v", sent, took)
		assertNoGap(witnessesAt(w.cities...))
		assert.Zero(t, source.gateways[0].linkMetric("lost_total", far))
		for _, g := range w.gateways() {
			assert.NotContains(t, g.stderr.String(), "link down")
		}
		return sent, took
	}

	var needed int64
	require.True(t, t.Run("what every tick needs", func(t *testing.T) {
		w := newWorld(t, m, layout{sites: 2, gateways: 1, link: "every_tick = true"})
		needed, _ = play(t, w)
		assert.Equal(t, len(m.changes), w.cities[1].witnesses[0].changes)
	}))
	tenth := needed / int64(length.Seconds()) / 10

	for name, narrow := range map[string]func(*testing.T) *world{
		"by a token bucket": func(t *testing.T) *world {
			w := newWorld(t, m, layout{sites: 2, gateways: 1})
			w.wires[0][0].limit(tenth)
			return w
		},
		"by the bandwidth setting": func(t *testing.T) *world {
			return newWorld(t, m, layout{sites: 2, gateways: 1, link: fmt.Sprintf("bandwidth = '%d B'", tenth)})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := narrow(t)
			_, took := play(t, w)
			source, far := w.cities[0].gateways[0], w.cities[1]
			assert.Less(t, far.witnesses[0].changes, len(m.changes)/2, "the books were not merged")
			assert.Positive(t, source.linkMetric("merged_total", far))
			// A second's worth more allows for a burst, and for what went before the tapes.
			assert.Less(t, source.linkMetric("sent_wire_bytes_total", far), float64(tenth)*(took.Seconds()+1), "the link was not thin")
		})
	}
}
