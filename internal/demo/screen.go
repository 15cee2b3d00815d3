package demo

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

// screen draws the board over the whole of a terminal, and leaves it as it found it.
type screen struct {
	terminal *os.File
	board    board
}

func openScreen(terminal *os.File, b board) *screen {
	fmt.Fprint(terminal, ansi.SetModeAltScreenSaveCursor, ansi.HideCursor)
	return &screen{terminal, b}
}

func (s *screen) show(f frame) {
	width, height, _ := term.GetSize(int(s.terminal.Fd())) // 0 if it does not know
	width, height = cmp.Or(width, 80), cmp.Or(height, 24)
	lines := s.board.draw(f, width-1, height)
	lines = lines[:min(len(lines), height)]
	for i, line := range lines {
		if os.Getenv("NO_COLOR") != "" {
			line = ansi.Strip(line)
		}
		// The last column stays empty, or erasing the rest of the line would take it too.
		lines[i] = ansi.Truncate(line, width-1, "") + ansi.EraseLineRight
	}
	fmt.Fprint(s.terminal, ansi.CursorHomePosition, strings.Join(lines, "\r\n"), ansi.EraseScreenBelow)
}

func (s *screen) close() { fmt.Fprint(s.terminal, ansi.ShowCursor, ansi.ResetModeAltScreenSaveCursor) }
