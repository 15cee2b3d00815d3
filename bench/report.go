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
	header := []string{"system", "deliveries/s", "range", "p50", "p99", "p99.9", "max", "server CPU each", "server CPU", "peak RSS", "generator CPU", "notes"}
	if l.Method == tapeBytes {
		header = []string{"system", "socket bytes"}
	}
	var rows [][]string
	for _, e := range l.Entrants {
		switch r := all[resultKey{l.Name, e.String()}]; {
		case r.Failure != "":
			row := make([]string, len(header))
			row[0], row[len(row)-1] = e.String(), "FAILED: "+r.Failure
			rows = append(rows, row)
		case l.Method == tapeBytes:
			rows = append(rows, []string{e.String(), strconv.FormatUint(r.Bytes, 10)})
		default:
			rows = append(rows, []string{
				e.String(), showRate(r.Rate), showRate(r.Slowest) + "-" + showRate(r.Fastest),
				showTime(r.P50), showTime(r.P99), showTime(r.P999), showTime(r.Max),
				showTime(time.Duration(r.ServerNanos)), showShare(r.ServerShare), showMemory(float64(r.Memory)),
				showShare(r.GeneratorShare), notes(l, r, all[resultKey{"unstalled", e.String()}]),
			})
		}
	}
	printTable(w, header, rows)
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

func showShare(share float64) string  { return fmt.Sprintf("%.0f%%", 100*share) }
func showMemory(bytes float64) string { return fmt.Sprintf("%.1f MiB", bytes/mebibyte) }
func showRate(rate float64) string    { return showScaled(rate, "", "k", "M") }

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
