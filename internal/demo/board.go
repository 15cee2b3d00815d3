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

// The board is a column of labels and one for each reader. At their narrowest, with their rules, they fill 79 cells.
const (
	symbolWidth     = 8
	leastTrendWidth = 8
	mostTrendWidth  = 40
	leastPriceWidth = 9
	mostPriceWidth  = 12
	leastRows       = DefaultInstruments - 1 // fills 24 lines, so that the figures below stay put while symbols appear
)

// layout holds the widths for one terminal.
type layout struct {
	trend, price int
	prices       int // of each reader: the bid and the ask, and the last if there is room
}

func layoutFor(width int) layout {
	l := layout{leastTrendWidth, leastPriceWidth, 3}
	if l.width() > width {
		l.prices--
	}
	l.price = min(l.price+max(0, width-l.width())/(2*readers*l.prices), mostPriceWidth) // the prices get half of what is spare
	l.trend = min(l.trend+max(0, width-l.width()), mostTrendWidth)
	return l
}

func (l layout) label() int { return 1 + symbolWidth + 1 + l.trend + 1 }
func (l layout) side() int  { return l.prices*l.price + 1 }
func (l layout) width() int { return l.label() + readers*(1+l.side()) }

var (
	bold   = ansi.NewStyle().Bold().Styled
	faint  = ansi.NewStyle().Faint().Styled
	accent = ansi.NewStyle().Bold().ForegroundColor(ansi.Cyan).Styled
	amber  = ansi.NewStyle().Bold().ForegroundColor(ansi.Yellow).Styled
	violet = ansi.NewStyle().Bold().ForegroundColor(ansi.Magenta).Styled
	green  = ansi.NewStyle().ForegroundColor(ansi.Green).Styled
	red    = ansi.NewStyle().ForegroundColor(ansi.Red).Styled

	colours = [readers]func(string) string{accent, amber, violet}
)

// board lays a frame out as lines.
type board struct {
	caption
	previous map[string]row // for showing which way each price has moved
}

// draw returns the lines of a board in the middle of a screen.
func (b *board) draw(f frame, width, height int) []string {
	l := layoutFor(width)
	head, foot := b.head(l, f), b.foot(l, f)
	rows := make([]string, max(0, min(max(len(f.rows), leastRows), height-len(head)-len(foot))))
	shown := map[string]row{}
	for i := range rows {
		if rows[i] = l.columns("", func(int) string { return "" }); i < len(f.rows) {
			r, was := f.rows[i], b.previous[f.rows[i].symbol]
			label := " " + bold(left(r.symbol, symbolWidth)) + " " + sparkline(last(r.trend, l.trend))
			rows[i], shown[r.symbol] = l.columns(label, func(i int) string { return l.quote(r.quotes[i], was.quotes[i]) }), r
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
	headings := right("bid", l.price) + right("ask", l.price) + right("last", l.price)
	traits := [readers]string{"keeps up", "gets 1 in 10", b.link + " link"}
	return []string{
		left(" "+accent("Spillway")+"  "+b.title+faint(" → two sites → readers"), l.width()-len(status)) + status,
		l.rule("┬"),
		l.columns(faint(" Ctrl-C ends"), func(i int) string { return " " + colours[i](strings.ToUpper(readerNames[i])) + " " + traits[i] }),
		l.columns(faint(" symbol   trend"), func(int) string { return faint(headings[:l.prices*l.price]) }),
	}
}

func (b *board) foot(l layout, f frame) []string {
	const rateWidth = len(" 999,999")
	figures := func(label string, figure func(gauge) string) string {
		return l.columns(" "+label, func(i int) string { return right(figure(f.gauges[i]), l.side()-1) })
	}
	rate := func(i int) string {
		rate := f.gauges[i].updateRate
		return " " + bar(rate/max(f.feedRate, 1), l.side()-rateWidth-2, colours[i]) + bold(right(number(rate), rateWidth))
	}
	moral := "State is merged for SLOW and FAR. Trades never are: they wait in a queue."
	if f.gauges[slow].merged > 0 {
		moral = fmt.Sprintf("A queue would have left SLOW about %s behind. It sees the newest prices.", amber(age(f.backlog())))
	}
	return []string{
		l.rule("┼"),
		l.columns(" updates a second", rate),
		figures("updates merged", func(g gauge) string { return bold(number(g.merged)) }),
		figures("age of prices", func(g gauge) string { return bold(age(g.meanAge)) }),
		figures("trades", func(g gauge) string { return faint(number(g.lost)+" lost  ") + bold(number(g.trades)) }),
		l.rule("┴"),
		" " + moral,
		" FAR is at a second site. Its link sends trades first, and merges the rest.",
		faint(" Price board: ") + accent(b.page),
		faint(" Join in: ") + b.attach,
	}
}

func (l layout) quote(now, was quote) string {
	if now.stale {
		return right(amber("stale"), l.side()-1)
	}
	prices := []string{price(now.bid, was.bid, l.price), price(now.ask, was.ask, l.price), price(now.last, was.last, l.price)}
	return strings.Join(prices[:l.prices], "")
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

func (l layout) columns(label string, ofReader func(int) string) string {
	cells := []string{left(label, l.label())}
	for i := range readers {
		cells = append(cells, left(ofReader(i), l.side()))
	}
	return strings.Join(cells, faint("│"))
}

func (l layout) rule(joint string) string {
	side := joint + strings.Repeat("─", l.side())
	return faint(strings.Repeat("─", l.label()) + strings.Repeat(side, readers))
}

func left(text string, width int) string {
	text = ansi.Truncate(text, width, "…")
	return text + strings.Repeat(" ", width-ansi.StringWidth(text))
}

func right(text string, width int) string {
	text = ansi.Truncate(text, width, "…")
	return strings.Repeat(" ", width-ansi.StringWidth(text)) + text
}
