package demo

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/spillway/spillway/message"
)

// The board is three columns that, with their rules, fill 79 cells.
const (
	symbolWidth = 8
	labelWidth  = 1 + symbolWidth + 1 + trendPoints + 1
	priceWidth  = 9
	sideWidth   = 3*priceWidth + 1
	boardWidth  = labelWidth + 2*(1+sideWidth)
	leastRows   = 12 // fills 24 lines, so that the figures below stay put while symbols appear
)

var (
	bold   = ansi.NewStyle().Bold().Styled
	faint  = ansi.NewStyle().Faint().Styled
	accent = ansi.NewStyle().Bold().ForegroundColor(ansi.Cyan).Styled
	amber  = ansi.NewStyle().Bold().ForegroundColor(ansi.Yellow).Styled
	green  = ansi.NewStyle().ForegroundColor(ansi.Green).Styled
	red    = ansi.NewStyle().ForegroundColor(ansi.Red).Styled
)

// board lays a frame out as lines.
type board struct {
	title, attach string
	previous      map[string]row // for showing which way each price has moved
}

func (b *board) draw(f frame, height int) []string {
	status := fmt.Sprintf("%s messages/s  %s ", number(f.feedRate), clock(f.elapsed))
	head := []string{
		left(" "+accent("Spillway")+"  "+b.title+faint(" → bus → server → readers"), boardWidth-len(status)) + status,
		rule("┬"),
		columns("", " "+accent("FAST")+" keeps up", " "+amber("SLOW")+" handles 1 in 10"),
		columns(faint(" symbol   trend"), faint(priceHeadings), faint(priceHeadings)),
	}
	figures := func(label string, figure func(gauge) string) string {
		return columns(" "+label, right(figure(f.fast), sideWidth-1), right(figure(f.slow), sideWidth-1))
	}
	foot := []string{
		rule("┼"),
		figures("updates a second", func(g gauge) string { return bold(number(g.updateRate)) }),
		figures("updates merged", func(g gauge) string { return bold(number(g.merged)) }),
		figures("age of prices", func(g gauge) string { return bold(age(g.meanAge)) }),
		figures("trades, never merged", func(g gauge) string { return faint(number(g.lost)+" lost  ") + bold(number(g.trades)) }),
		rule("┴"),
		faint(" The slow reader gets the newest prices, not a backlog. Ctrl-C ends. Join in:"),
		" " + b.attach,
	}
	rows := make([]string, max(0, min(max(len(f.rows), leastRows), height-len(head)-len(foot))))
	shown := map[string]row{}
	for i := range rows {
		if rows[i] = columns("", "", ""); i < len(f.rows) {
			r, was := f.rows[i], b.previous[f.rows[i].symbol]
			label := " " + bold(left(r.symbol, symbolWidth)) + " " + sparkline(r.trend)
			rows[i], shown[r.symbol] = columns(label, prices(r.fast, was.fast), prices(r.slow, was.slow)), r
		}
	}
	b.previous = shown
	return slices.Concat(head, rows, foot)
}

var priceHeadings = right("bid", priceWidth) + right("ask", priceWidth) + right("last", priceWidth)

func prices(now, was quote) string {
	if now.stale {
		return right(amber("stale"), sideWidth-1)
	}
	return price(now.bid, was.bid) + price(now.ask, was.ask) + price(now.last, was.last)
}

func price(value, previous message.Value) string {
	now, isPrice := value.Decimal()
	if !isPrice {
		return right(faint("·"), priceWidth)
	}
	text := " " + right(now.String(), priceWidth-1)
	switch was, ok := previous.Decimal(); {
	case ok && now.Compare(was) > 0:
		return green(text)
	case ok && now.Compare(was) < 0:
		return red(text)
	}
	return text
}

func sparkline(points []float64) string {
	if len(points) == 0 {
		return ""
	}
	bars := []rune("▁▂▃▄▅▆▇")
	low, high := slices.Min(points), slices.Max(points)
	line := make([]rune, len(points))
	for i, point := range points {
		line[i] = bars[int((point-low)/cmp.Or(high-low, 1)*float64(len(bars)-1))]
	}
	if points[len(points)-1] < points[0] {
		return red(string(line))
	}
	return green(string(line))
}

func columns(label, fast, slow string) string {
	return left(label, labelWidth) + faint("│") + left(fast, sideWidth) + faint("│") + left(slow, sideWidth)
}

func rule(joint string) string {
	side := joint + strings.Repeat("─", sideWidth)
	return faint(strings.Repeat("─", labelWidth) + side + side)
}

func left(text string, width int) string {
	text = ansi.Truncate(text, width, "…")
	return text + strings.Repeat(" ", width-ansi.StringWidth(text))
}

func right(text string, width int) string {
	text = ansi.Truncate(text, width, "…")
	return strings.Repeat(" ", width-ansi.StringWidth(text)) + text
}
