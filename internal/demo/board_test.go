package demo

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/message"
)

func quoteAt(cents int64) quote {
	return quote{bid: message.Dec(cents, -2), ask: message.Dec(cents+1, -2)}
}

func busyFrame() frame {
	return frame{
		elapsed: 70 * time.Second, published: counts{700_000, 0}, feedRate: 10_000,
		gauges: [readers]gauge{
			{tally{counts: counts{700_000, 12}}, 10_000, 150 * time.Microsecond},
			{tally{counts: counts{70_000, 11}, merged: 630_000}, 1000, 50 * time.Millisecond},
			{tally{counts: counts{35_000, 12}, merged: 665_000}, 500, 20 * time.Millisecond},
		},
		rows: []row{
			{symbol: "ANVIL", quotes: [readers]quote{quoteAt(1050), quoteAt(1049), quoteAt(1048)}, trend: []float64{1, 2, 3}},
			{symbol: "東京電力ホール", quotes: [readers]quote{quoteAt(123456789012), {stale: true}}},
		},
	}
}

func TestBoard(t *testing.T) {
	b := board{caption: caption{title: "a market", link: "32 kB/s", attach: "a command", page: "an address"}}
	assert.Equal(t, `
 Spillway  a market → two sites → readers              10,000 messages/s  1:10
───────────────────┬───────────────────┬───────────────────┬───────────────────
 Ctrl-C ends       │ FAST keeps up     │ SLOW gets 1 in 10 │ FAR 32 kB/s link
 symbol   trend    │      bid      ask │      bid      ask │      bid      ask
 ANVIL    ▁▄▇      │    10.50    10.51 │    10.49    10.50 │    10.48    10.49
 東京電…           │ 1234567… 1234567… │             stale │        ·        ·
───────────────────┼───────────────────┼───────────────────┼───────────────────
 updates a second  │ ━━━━━━━━━  10,000 │ ━╌╌╌╌╌╌╌╌   1,000 │ ━╌╌╌╌╌╌╌╌     500
 updates merged    │                 0 │           630,000 │           665,000
 age of prices     │           0.15 ms │             50 ms │             20 ms
 trades            │        0 lost  12 │        0 lost  11 │        0 lost  12
───────────────────┴───────────────────┴───────────────────┴───────────────────
 A queue would have left SLOW about 63.0 s behind. It sees the newest prices.
 FAR is at a second site. Its link sends trades first, and merges the rest.
 Price board: an address
 Join in: a command`, regexp.MustCompile(" +\n").ReplaceAllString(ansi.Strip("\n"+strings.Join(b.draw(busyFrame(), 79, 16), "\n")), "\n"))
}

func TestAWideBoardShowsLastPricesToo(t *testing.T) {
	for width, count := range map[int]int{105: 0, 106: readers} {
		assert.Equal(t, count, strings.Count(strings.Join(new(board).draw(busyFrame(), width, 24), "\n"), "last"))
	}
}

func TestBoardFitsEveryScreenFromTheUsualUp(t *testing.T) {
	f := busyFrame()
	for n := range mostRows {
		f.rows = append(f.rows, row{symbol: fmt.Sprint(n), trend: make([]float64, mostTrendWidth)})
	}
	for width := 79; width < 200; width++ {
		lines := new(board).draw(f, width, width/4)
		require.Len(t, lines, width/4)
		for _, line := range lines {
			require.LessOrEqual(t, ansi.StringWidth(line), width, line)
		}
	}
}

func TestAPriceIsColouredByItsMove(t *testing.T) {
	was := message.Dec(150, -2)
	assert.Equal(t, green(" 1.6"), price(message.Dec(16, -1), was, 4))
	assert.Equal(t, red("   1"), price(message.Int(1), was, 4))
	assert.Equal(t, " 1.5", price(message.Dec(15, -1), was, 4))
}

func TestScreenHonoursNoColorAndIsLeftAsFound(t *testing.T) {
	t.Setenv("NO_COLOR", "1")
	terminal, err := os.Create(filepath.Join(t.TempDir(), "terminal"))
	require.NoError(t, err)
	defer terminal.Close()
	s := openScreen(terminal, board{})
	s.show(busyFrame())
	s.close()
	written, err := os.ReadFile(terminal.Name())
	require.NoError(t, err)
	assert.Contains(t, string(written), "ANVIL")
	assert.NotRegexp(t, "\x1b\\[[0-9;]*m", string(written))
	assert.True(t, strings.HasSuffix(string(written), ansi.ShowCursor+ansi.ResetModeAltScreenSaveCursor))
}
