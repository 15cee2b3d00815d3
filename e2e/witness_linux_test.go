//go:build interop

package e2e

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// witness holds all that a subscriber prints against the tapes, where trades may be lost as long as it is told.
type witness struct {
	t      *testing.T
	market *market
	name   string
	reader *process
	read   int // bytes of its output

	held    books
	stale   map[string]string // causes, by topic
	changes int

	due                map[string][]line // by topic, the trades after the last that came
	delivered, counted tally
	gaps               []line
}

// tally counts trades by topic.
type tally map[string]int

func (c tally) total() (sum int) {
	for _, count := range c {
		sum += count
	}
	return sum
}

func newWitness(m *market, name string, reader *process) *witness {
	reader.prints(snapshotEnd)
	w := &witness{
		t: reader.t, market: m, name: name, reader: reader,
		held: books{}, stale: map[string]string{}, due: map[string][]line{}, delivered: tally{}, counted: tally{},
	}
	for _, trade := range m.trades {
		w.due[trade.Topic] = append(w.due[trade.Topic], trade)
	}
	w.t.Cleanup(func() {
		w.t.Logf("%s: %d changes, %d books stale, %d trades, %d more counted in %d gap notices",
			name, w.changes, len(w.stale), w.delivered.total(), w.counted.total(), len(w.gaps))
	})
	return w
}

// await checks each new line, until a condition holds.
func (w *witness) await(what string, condition func() bool) {
	w.t.Helper()
	await(w.t, w.name+" to have "+what, func() bool {
		text := w.reader.stdout.String()[w.read:]
		w.read += strings.LastIndexByte(text, '\n') + 1
		for _, l := range parseLines(w.t, text) {
			w.take(l)
		}
		return condition()
	})
}

func (w *witness) take(l line) {
	switch {
	case l.Notice == "gap":
		w.gaps = append(w.gaps, l)
		w.counted[l.Topic] += l.Lost
	case l.Kind == "event":
		w.takeTrade(l)
	case l.Kind != "":
		w.market.follow(w.t, w.name, w.held, l)
		w.changes++
	}
	if l.Stale || l.Notice == "stale" {
		w.stale[l.Topic] = l.Cause
	} else if l.Kind != "" || l.Notice == "live" {
		delete(w.stale, l.Topic)
	}
}

func (w *witness) takeTrade(trade line) {
	due := w.due[trade.Topic]
	skipped := slices.IndexFunc(due, func(l line) bool { return reflect.DeepEqual(l, trade) })
	if skipped < 0 {
		require.Failf(w.t, "a trade is repeated, out of order or altered", "%s: %s %s", w.name, trade.Topic, trade.Fields)
	}
	warned := func(gap line) bool { return gap.Topic == "" || gap.Topic == trade.Topic }
	if skipped > 0 && !slices.ContainsFunc(w.gaps, warned) {
		require.Failf(w.t, "trades are missing, with no gap notice", "%s: %d before %s %s", w.name, skipped, trade.Topic, trade.Fields)
	}
	w.due[trade.Topic] = due[skipped+1:]
	w.delivered[trade.Topic]++
}

// awaitTrades waits until each topic's trades have come or been counted, and requires that none is both.
func (w *witness) awaitTrades(published tally) {
	w.t.Helper()
	w.await("every trade, or a count of it", func() bool { return w.delivered.total()+w.counted.total() >= published.total() })
	accounted := maps.Clone(w.delivered)
	for topic, count := range w.counted {
		if count > 0 {
			accounted[topic] += count
		}
	}
	require.Equal(w.t, published, accounted, "%s: delivered and counted, by topic", w.name)
}

func (w *witness) awaitFinalBooks() {
	w.t.Helper()
	w.await("the final books, live", func() bool { return len(w.stale) == 0 && reflect.DeepEqual(w.market.final, w.held) })
}

func (w *witness) awaitCutOff() {
	w.t.Helper()
	w.await("only books that are stale and disconnected", func() bool {
		for topic := range w.held {
			if w.stale[topic] != "disconnected" {
				return false
			}
		}
		return len(w.held) > 0
	})
}

func assertNoGap(witnesses []*witness) {
	for _, w := range witnesses {
		assert.Empty(w.t, w.gaps, w.name)
	}
}

func assertLinkLoss(witnesses []*witness) {
	for _, w := range witnesses {
		assert.Positive(w.t, w.counted.total(), "%s was to lose trades", w.name)
		for _, gap := range w.gaps {
			assert.Equal(w.t, "link-loss", gap.Cause, "%s: %v", w.name, gap)
		}
	}
}
