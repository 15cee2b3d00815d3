//go:build interop

package message_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/message"
)

var tapes = []string{"books.jsonl", "trades.jsonl"}

func readTape(tb testing.TB, name string) (lines [][]byte, deliveries []message.Delivery) {
	text, err := os.ReadFile(filepath.Join(os.Getenv("SPILLWAY_TAPES"), name))
	require.NoError(tb, err, "SPILLWAY_TAPES names the folder of the tapes")
	lines = slices.Collect(bytes.Lines(text))
	deliveries = make([]message.Delivery, len(lines))
	var parser message.JSONParser
	for i, line := range lines {
		require.NoError(tb, parser.Parse(line, &deliveries[i]))
	}
	return lines, deliveries
}

func TestTapeFieldsAreKeptAsWritten(t *testing.T) {
	for _, name := range tapes {
		lines, deliveries := readTape(t, name)
		require.NotEmpty(t, lines)
		for i, d := range deliveries {
			d.Fields = message.DecodeRecord(nil, d.Fields.Append(nil))
			d.Changed = d.Fields
			_, want, _ := bytes.Cut(bytes.TrimSpace(lines[i]), []byte(`"fields"`))
			_, got, _ := bytes.Cut(d.AppendJSON(nil), []byte(`"fields"`))
			require.Equal(t, string(want), string(got))
		}
	}
}

func BenchmarkParseTape(b *testing.B) {
	for _, name := range tapes {
		lines, _ := readTape(b, name)
		b.Run(name, func(b *testing.B) {
			var parser message.JSONParser
			var d message.Delivery
			for i := 0; b.Loop(); i++ {
				if err := parser.Parse(lines[i%len(lines)], &d); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkWriteTape(b *testing.B) {
	for _, name := range tapes {
		_, deliveries := readTape(b, name)
		b.Run(name, func(b *testing.B) {
			var line []byte
			for i := 0; b.Loop(); i++ {
				d := &deliveries[i%len(deliveries)]
				d.Origin, d.Seq = 0xfeed, uint64(i+1)
				line = d.AppendJSON(line[:0])
			}
		})
	}
}
