package audit

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize/english"
)

// Report sums up usage by user and pattern. The order in which it reads logs does not matter.
type Report struct {
	from, to time.Time
	topics   map[string]uint32 // each has a number, so that its text is held once
	rows     map[subject]*row
}

type subject struct{ user, pattern string }

type connection struct {
	run    string
	number uint64
}

type row struct {
	first, last time.Time
	messages    uint64
	topics      map[uint32]bool
	connections map[connection]bool     // those with a record in the period
	earlier     map[connection][]uint32 // topics given before the period, which count if the connection lasts into it
}

// NewReport covers the records from one time and before another. A zero time is no bound.
func NewReport(from, to time.Time) *Report {
	return &Report{from: from, to: to, topics: map[string]uint32{}, rows: map[subject]*row{}}
}

// Read adds one log. The warnings say what the log lacks.
func (r *Report) Read(name string, input io.Reader) (warnings []string, err error) {
	var missing uint64
	cut, err := read(name, input, func(l *line) {
		switch {
		case l.Event == dropped && !l.Time.Before(r.from):
			missing += l.Messages
		case (l.Event == Given || l.Event == Usage) && (r.to.IsZero() || l.Time.Before(r.to)):
			r.add(l)
		}
	})
	if err != nil {
		return nil, err
	}
	for _, number := range cut {
		warnings = append(warnings, fmt.Sprintf("%s:%d: passed over a line that was cut short", name, number))
	}
	if missing > 0 {
		warnings = append(warnings, fmt.Sprintf("%s: the server dropped %s, so the figures may be too low", name, english.Plural(int(missing), "record", "")))
	}
	return warnings, nil
}

func (r *Report) add(l *line) {
	who, by := subject{l.User, l.Pattern}, connection{l.Run, l.Connection}
	row := r.rows[who]
	if row == nil {
		row = newRow()
		r.rows[who] = row
	}
	if l.Time.Before(r.from) {
		for _, topic := range l.Topics {
			row.earlier[by] = append(row.earlier[by], r.number(topic))
		}
		return
	}
	if row.first.IsZero() || l.Time.Before(row.first) {
		row.first = l.Time
	}
	if l.Time.After(row.last) {
		row.last = l.Time
	}
	row.connections[by], row.messages = true, row.messages+l.Messages
	for _, topic := range l.Topics {
		row.topics[r.number(topic)] = true
	}
}

func newRow() *row {
	return &row{topics: map[uint32]bool{}, connections: map[connection]bool{}, earlier: map[connection][]uint32{}}
}

func (r *Report) number(topic string) uint32 {
	if r.topics[topic] == 0 {
		r.topics[topic] = uint32(len(r.topics) + 1)
	}
	return r.topics[topic]
}

// WriteCSV writes a heading, and a row for each user and pattern, in order.
func (r *Report) WriteCSV(w io.Writer) error {
	table := [][]string{{"user", "pattern", "first", "last", "connections", "topics", "messages"}}
	for _, who := range slices.SortedFunc(maps.Keys(r.rows), func(a, b subject) int {
		return cmp.Or(cmp.Compare(a.user, b.user), cmp.Compare(a.pattern, b.pattern))
	}) {
		row := r.rows[who]
		for by := range row.connections {
			for _, topic := range row.earlier[by] {
				row.topics[topic] = true
			}
		}
		if len(row.connections) > 0 {
			table = append(table, []string{
				inert(who.user), inert(who.pattern), row.first.UTC().Format(time.RFC3339), row.last.UTC().Format(time.RFC3339),
				fmt.Sprint(len(row.connections)), fmt.Sprint(len(row.topics)), fmt.Sprint(row.messages),
			})
		}
	}
	return csv.NewWriter(w).WriteAll(table)
}

// inert returns text that neither a spreadsheet nor a terminal will act on.
// Some spreadsheets take a semicolon for the end of a cell, so a formula could start there too.
func inert(text string) string {
	var cell strings.Builder
	atStart := true
	for _, r := range text {
		if !unicode.IsPrint(r) {
			r = unicode.ReplacementChar
		}
		if atStart && strings.ContainsRune("=+-@'＝＋－＠", r) {
			cell.WriteByte('\'')
		}
		cell.WriteRune(r)
		atStart = r == ';' || atStart && (r == ' ' || r == '"')
	}
	return cell.String()
}
