//go:build interop

package e2e

import (
	"encoding/json"
	"maps"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The tapes are read here with the standard library alone, so that a fault in package message cannot hide itself.

// record holds each value as it is written.
type record map[string]json.RawMessage

type line struct {
	Topic, Kind, Notice, Cause string
	Lost                       int
	Stale, Incomplete          bool
	Fields                     record
}

func parseLines(t *testing.T, text string) (all []line) {
	for text := range strings.Lines(text[:strings.LastIndexByte(text, '\n')+1]) {
		var l line
		require.NoError(t, json.Unmarshal([]byte(text), &l), text)
		all = append(all, l)
	}
	return all
}

func tapePath(name string) string { return filepath.Join(os.Getenv("SPILLWAY_TAPES"), name) }

func tapeText(t *testing.T, name string) string {
	text, err := os.ReadFile(tapePath(name))
	require.NoError(t, err, "SPILLWAY_TAPES names the folder of the tapes")
	return string(text)
}

func readTape(t *testing.T, name string) []line { return parseLines(t, tapeText(t, name)) }

// books are records by topic.
type books map[string]record

func (b books) apply(l line) record {
	book := record{}
	if l.Kind == "update" {
		maps.Copy(book, b[l.Topic])
	}
	maps.Copy(book, l.Fields)
	maps.DeleteFunc(book, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	b[l.Topic] = book
	return book
}

func booksOf(all []line) books {
	b := books{}
	for _, l := range all {
		b.apply(l)
	}
	return b
}

// version is a book at one value of the exchange's own counter.
type version struct{ topic, counter string }

// market is what the tapes say.
type market struct {
	changes, trades []line
	final           books
	history         map[version]record
	place           map[version]int // in the tape
}

func readMarket(t *testing.T) *market {
	m := &market{
		changes: readTape(t, "books.jsonl"), trades: readTape(t, "trades.jsonl"), final: booksOf(readTape(t, "books.final.jsonl")),
		history: map[version]record{}, place: map[version]int{},
	}
	held := books{}
	for i, l := range m.changes {
		book := held.apply(l)
		v := version{l.Topic, string(book["rpt_seq"])}
		m.history[v], m.place[v] = book, i+1
	}
	require.Len(t, m.history, 12437)
	require.Len(t, m.final, 9)
	return m
}

// awaitEnd waits until a reader has printed the last change of every book, and as many trades as there are.
func (m *market) awaitEnd(reader *process) {
	reader.t.Helper()
	for topic, book := range m.final {
		reader.prints(`"topic":"` + topic + `".*"rpt_seq":` + string(book["rpt_seq"]) + `\b.*\n`)
	}
	await(reader.t, "every trade", func() bool {
		text := reader.stdout.String()
		return strings.Count(text, `"kind":"event"`) >= len(m.trades) && strings.HasSuffix(text, "\n")
	})
}

// follow applies a change to the books that a reader holds. The result must be one that existed, and later than the last.
func (m *market) follow(t *testing.T, name string, held books, change line) {
	before := version{change.Topic, string(held[change.Topic]["rpt_seq"])}
	book := held.apply(change)
	v := version{change.Topic, string(book["rpt_seq"])}
	require.Equal(t, m.history[v], book, "%s holds a torn book at %v", name, v)
	require.Greater(t, m.place[v], m.place[before], "%s went back or stood still at %v", name, v)
}

// check replays all that a reader printed, and returns the number of changes of books in it.
func (m *market) check(t *testing.T, name string, reader *process) (changes int) {
	m.awaitEnd(reader)
	held := books{}
	var trades []line
	var notices []line
	for _, l := range parseLines(t, reader.stdout.String()) {
		require.False(t, l.Stale, "%s: %v", name, l)
		switch {
		case l.Notice != "":
			notices = append(notices, l)
		case l.Kind == "event":
			trades = append(trades, l)
		default:
			m.follow(t, name, held, l)
			changes++
		}
	}
	assert.Equal(t, []line{{Notice: "snapshot-end"}}, notices, name)
	assert.Equal(t, m.final, held, name)
	require.Len(t, trades, 6737, name)
	for i, trade := range trades {
		require.Equal(t, m.trades[i], trade, "%s, trade %d", name, i)
	}
	assert.Equal(t, "602736.78580000", sum(t, trades, "price").FloatString(8), name)
	assert.Equal(t, "216355", sum(t, trades, "size").RatString(), name)
	t.Logf("%s: %d changes, %d trades", name, changes, len(trades))
	return changes
}

func sum(t *testing.T, trades []line, field string) *big.Rat {
	total := new(big.Rat)
	for _, trade := range trades {
		value, ok := new(big.Rat).SetString(string(trade.Fields[field]))
		require.True(t, ok, trade)
		total.Add(total, value)
	}
	return total
}
