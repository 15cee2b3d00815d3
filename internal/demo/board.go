package demo

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/spillway/spillway/message"
)

// The board is three columns. At their narrowest, with their rules, they fill 79 cells.
const (
	symbolWidth     = 8
	leastTrendWidth = 10
	mostTrendWidth  = 40
	leastPriceWidth = 9
	mostPriceWidth  = 12
	leastRows       = DefaultInstruments // fills 24 lines, so that the figures below stay put while symbols appear
)

// layout holds the widths for one terminal.
type layout struct{ trend, price int }

func layoutFor(width int) layout {
	l := layout{leastTrendWidth, leastPriceWidth}
	l.price = min(l.price+max(0, width-l.width())/12, mostPriceWidth) // the six prices get half of what is spare
	l.trend = min(l.trend+max(0, width-l.width()), mostTrendWidth)
	return l
}

func (l layout) label() int { return 1 + symbolWidth + 1 + l.trend + 1 }
func (l layout) side() int  { return 3*l.price + 1 }
func (l layout) width() int { return l.label() + 2*(1+l.side()) }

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
	title, attach, page string
	previous            map[string]row // for showing which way each price has moved
}

// draw returns the lines of a board in the middle of a screen.
func (b *board) draw(f frame, width, height int) []string {
	l := layoutFor(width)
	head, foot := b.head(l, f), b.foot(l, f)
	rows := make([]string, max(0, min(max(len(f.rows), leastRows), height-len(head)-len(foot))))
	shown := map[string]row{}
	for i := range rows {
		if rows[i] = l.columns("", "", ""); i < len(f.rows) {
			r, was := f.rows[i], b.previous[f.rows[i].symbol]
			label := " " + bold(left(r.symbol, symbolWidth)) + " " + sparkline(last(r.trend, l.trend))
			rows[i], shown[r.symbol] = l.columns(label, l.prices(r.fast, was.fast), l.prices(r.slow, was.slow)), r
		}
	}
	b.previous = shown
	lines := slices.Concat(head, rows, foot)
	for i := range lines {
		lines[i] = strings.Repeat(" ", max(0, width-l.width())/2) + lines[i]
	}
	return append(make([]string, max(0, height-len(lines))/2), lines...)
}

func (b *board) head(l layout, f frame) []string {
	status := fmt.Sprintf(" %s messages/s  %s ", number(f.feedRate), clock(f.elapsed))
	headings := faint(right("bid", l.price) + right("ask", l.price) + right("last", l.price))
	return []string{
		left(" "+accent("Spillway")+"  "+b.title+faint(" → bus → server → readers"), l.width()-len(status)) + status,
		l.rule("┬"),
		l.columns(faint(" Ctrl-C ends"), " "+accent("FAST")+" keeps up", " "+amber("SLOW")+" handles 1 in 10"),
		l.columns(faint(" symbol   trend"), headings, headings),
	}
}

func (b *board) foot(l layout, f frame) []string {
	const rateWidth = len(" 999,999")
	figures := func(label string, figure func(gauge) string) string {
		return l.columns(" "+label, right(figure(f.fast), l.side()-1), right(figure(f.slow), l.side()-1))
	}
	rate := func(g gauge, colour func(string) string) string {
		return " " + bar(g.updateRate/max(f.feedRate, 1), l.side()-rateWidth-2, colour) + bold(right(number(g.updateRate), rateWidth))
	}
	moral := "State is merged for the slow reader. Trades never are: they wait in a queue."
	if f.slow.merged > 0 {
		moral = fmt.Sprintf("A queue would have left SLOW about %s behind. It sees the newest prices.", amber(age(f.backlog())))
	}
	return []string{
		l.rule("┼"),
		l.columns(" updates a second", rate(f.fast, accent), rate(f.slow, amber)),
		figures("updates merged", func(g gauge) string { return bold(number(g.merged)) }),
		figures("age of prices", func(g gauge) string { return bold(age(g.meanAge)) }),
		figures("trades", func(g gauge) string { return faint(number(g.lost)+" lost  ") + bold(number(g.trades)) }),
		l.rule("┴"),
		" " + moral,
		faint(" Price board: ") + accent(b.page),
		faint(" Join in: ") + b.attach,
	}
}

func (l layout) prices(now, was quote) string {
	if now.stale {
		return right(amber("stale"), l.side()-1)
	}
	return price(now.bid, was.bid, l.price) + price(now.ask, was.ask, l.price) + price(now.last, was.last, l.price)
}

func price(value, previous message.Value, width int) string {
	now, isPrice := value.Decimal()
	if !isPrice {
		return right(faint("·"), width)
	}
	text := " " + right(now.String(), width-1)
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

// bar fills a share of its width.
func bar(share float64, width int, colour func(string) string) string {
	filled := min(int(math.Ceil(share*float64(width))), width)
	return colour(strings.Repeat("━", filled)) + faint(strings.Repeat("╌", width-filled))
}

func (l layout) columns(label, fast, slow string) string {
	return left(label, l.label()) + faint("│") + left(fast, l.side()) + faint("│") + left(slow, l.side())
}

func (l layout) rule(joint string) string {
	side := joint + strings.Repeat("─", l.side())
	return faint(strings.Repeat("─", l.label()) + side + side)
}

func left(text string, width int) string {
	text = ansi.Truncate(text, width, "…")
	return text + strings.Repeat(" ", width-ansi.StringWidth(text))
}

func right(text string, width int) string {
	text = ansi.Truncate(text, width, "…")
	return strings.Repeat(" ", width-ansi.StringWidth(text)) + text
}
