package demo

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/term"
)

// view shows frames. A failed write does not stop it; the summary's write reports that.
type view interface {
	show(frame)
	close()
}

// caption is the text that does not change.
type caption struct{ title, link, attach, page string }

func newView(out io.Writer, c caption) view {
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		return openScreen(file, board{caption: c})
	}
	fmt.Fprintf(out, "Spillway demo: %s, over the real bus and server, to a fast and a slow reader,\nand to a far one at a second site, behind a link of %s.\n", c.title, c.link)
	fmt.Fprintf(out, "Price board: %s\nJoin in: %s\n", c.page, c.attach)
	return &plainView{out: out}
}

// plainView writes a line a second.
type plainView struct {
	out   io.Writer
	shown time.Duration
}

func (v *plainView) show(f frame) {
	if second := f.elapsed.Truncate(time.Second); second > v.shown {
		v.shown = second
		fmt.Fprintf(v.out, "%s  feed %s/s", clock(second), number(f.feedRate))
		for i, g := range f.gauges {
			fmt.Fprintf(v.out, " | %s: %s", readerNames[i], describe(g))
		}
		fmt.Fprintln(v.out)
	}
}

func (*plainView) close() {}

func describe(g gauge) string {
	return fmt.Sprintf("%s updates/s, %s merged, %s old, %s trades", number(g.updateRate), number(g.merged), age(g.meanAge), number(g.trades))
}

func summary(elapsed time.Duration, published counts, tallies [readers]tally) string {
	var s strings.Builder
	fmt.Fprintf(&s, "\nIn %.1f s the feed published %s and %s.\n\n", elapsed.Seconds(),
		english.Plural(int(published.updates), "update", ""), english.Plural(int(published.trades), "trade", ""))
	line := func(label string, figure func(tally) string) {
		fmt.Fprintf(&s, "  %-18s %13s %13s %13s\n", label, figure(tallies[fast]), figure(tallies[slow]), figure(tallies[far]))
	}
	fmt.Fprintf(&s, "  %-18s %13s %13s %13s\n", "", "fast reader", "slow reader", "far reader")
	line("updates received", func(t tally) string { return number(t.updates) })
	line("updates merged", func(t tally) string { return number(t.merged) })
	line("trades received", func(t tally) string { return number(t.trades) })
	line("messages lost", func(t tally) string { return number(t.lost) })
	line("mean age", func(t tally) string { return age(t.age / time.Duration(max(1, t.total()))) })
	return s.String() + "\n"
}

func number[T uint64 | float64](n T) string { return humanize.Comma(int64(float64(n) + 0.5)) }

func age(d time.Duration) string {
	switch milliseconds := d.Seconds() * 1000; {
	case d <= 0:
		return "-"
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.2f ms", milliseconds)
	case d < time.Second:
		return fmt.Sprintf("%.0f ms", milliseconds)
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

func clock(d time.Duration) string {
	return fmt.Sprintf("%d:%02d", int(d.Minutes()), int(d.Seconds())%60)
}
