//go:build linux

package main

import (
	"debug/buildinfo"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const mebibyte = 1 << 20

// printSetting says what the figures were measured on.
func printSetting(w io.Writer, p *plan) {
	processor := runtime.GOARCH
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if info, err := proc.CPUInfo(); err == nil && len(info) > 0 {
			processor = info[0].ModelName
		}
	}
	var system unix.Utsname
	_ = unix.Uname(&system) // fails only for a bad pointer
	fmt.Fprintf(w, "%s, %d cores, Linux %s, %s\n", processor, runtime.NumCPU(), unix.ByteSliceToString(system.Release[:]), runtime.Version())
	for _, peer := range []string{nats, redis} {
		if version, err := exec.Command(p.Programs[peer], "--version").Output(); err == nil {
			fmt.Fprintf(w, "%s", version)
		}
	}
	// Built by go install, Centrifugo calls itself version 0.
	if built, err := buildinfo.ReadFile(p.Programs[centrifugo]); err == nil {
		fmt.Fprintln(w, "Centrifugo", built.Main.Version)
	}
	fmt.Fprintf(w, "Servers on core %d, load on core %d; medians of -runs %d, -duration %v, -stall %v\n",
		p.Cores.Server, p.Cores.Load, p.Runs, p.Duration, p.Stall)
}

// printTable writes Markdown that is also aligned for a terminal.
func printTable(w io.Writer, header []string, rows [][]string) {
	rule := strings.Fields(strings.Repeat("--- ", len(header)))
	aligned := tabwriter.NewWriter(w, 0, 0, 1, ' ', 0)
	for _, row := range append([][]string{header, rule}, rows...) {
		row = append(row, make([]string, len(header)-len(row))...)
		fmt.Fprintf(aligned, "| %s\t|\n", strings.Join(row, "\t| "))
	}
	aligned.Flush()
}

func printLoad(w io.Writer, l *load, all results) {
	fmt.Fprintf(w, "\n### %s\n\n%s\n\n", l.Name, l.About)
	header, cells := columns(l, all)
	header = append([]string{"system"}, header...)
	var rows [][]string
	for _, e := range l.Entrants {
		r, row := all[resultKey{l.Name, e.String()}], make([]string, len(header))
		if row[0] = e.String(); r.Failure != "" {
			row[len(row)-1] = "FAILED: " + r.Failure
		} else {
			copy(row[1:], cells(e, r))
		}
		rows = append(rows, row)
	}
	printTable(w, header, rows)
}

// columns returns the figures that matter for a load's method.
func columns(l *load, all results) (header []string, cells func(entrant, *result) []string) {
	switch l.Method {
	case tapeBytes, linkBytes:
		return []string{"socket bytes"}, func(_ entrant, r *result) []string { return []string{strconv.FormatUint(r.Bytes, 10)} }
	case thinLink:
		return []string{"needed a second", "carried a second", "p50", "p99", "oldest", "events lost", "notes"}, func(_ entrant, r *result) []string {
			return []string{
				showBytes(r.Needed), showBytes(r.LinkRate), showTime(r.P50), showTime(r.P99), showTime(r.Max),
				fmt.Sprintf("%d of %d", r.Lost, r.Events), notes(l, r, nil),
			}
		}
	case linkInterest:
		return []string{"settled in", "then, link bytes a second", "server CPU", "subscriber CPU", "peak RSS"}, func(_ entrant, r *result) []string {
			return []string{
				showTime(r.Settled), showBytes(r.LinkRate), showSmallShare(r.ServerShare), showSmallShare(r.GeneratorShare), showMemory(float64(r.Memory)),
			}
		}
	}
	header = []string{"deliveries/s", "range", "p50", "p99", "p99.9", "max", "server CPU each", "server CPU", "peak RSS", "generator CPU", "notes"}
	return header, func(e entrant, r *result) []string {
		return []string{
			showRate(r.Rate), showRate(r.Slowest) + "-" + showRate(r.Fastest),
			showTime(r.P50), showTime(r.P99), showTime(r.P999), showTime(r.Max),
			showTime(time.Duration(r.ServerNanos)), showShare(r.ServerShare), showMemory(float64(r.Memory)),
			showShare(r.GeneratorShare), notes(l, r, all[resultKey{"unstalled", e.String()}]),
		}
	}
}

func notes(l *load, r, unstalled *result) string {
	var list []string
	if r.Behind {
		list = append(list, "falls behind")
	}
	// On the bus the publisher is what is being measured.
	if r.lowerBound() && !l.onBus() {
		list = append(list, "lower bound: the generator is saturated")
	}
	if l.Stalled > 0 && unstalled != nil && unstalled.Failure == "" {
		list = append(list, showMemory(extraMemory(r, unstalled))+" more than unstalled")
	}
	if r.Disconnected > 0 {
		list = append(list, fmt.Sprintf("%d stalled clients cut off", r.Disconnected))
	}
	return strings.Join(list, "; ")
}

func extraMemory(with, without *result) float64 {
	return float64(with.Memory) - float64(without.Memory)
}

func showShare(share float64) string      { return fmt.Sprintf("%.0f%%", 100*share) }
func showSmallShare(share float64) string { return fmt.Sprintf("%.2f%%", 100*share) }
func showMemory(bytes float64) string     { return fmt.Sprintf("%.1f MiB", bytes/mebibyte) }
func showRate(rate float64) string        { return showScaled(rate, "", "k", "M") }

func showTime(d time.Duration) string {
	if d == 0 {
		return "-"
	}
	return showScaled(float64(d), " ns", " µs", " ms", " s")
}

// showScaled writes three digits and a unit; each unit is a thousand of the one before.
func showScaled(value float64, units ...string) string {
	for value >= 999.5 && len(units) > 1 {
		value, units = value/1000, units[1:]
	}
	return fmt.Sprintf("%.3g%s", value, units[0])
}
