//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"
)

// The program starts itself again in these roles, with a job in JSON.
const (
	roleVariable = "SPILLWAY_BENCH_ROLE"
	jobVariable  = "SPILLWAY_BENCH_JOB"

	roleConductor  = "conductor"  // inside the network namespace: runs the trials and reports
	roleGenerator  = "generator"  // one trial's publisher and clients
	roleSubscriber = "subscriber" // the far end of a bus load
)

// plan is what the command line asks for.
type plan struct {
	Loads, Systems  []string
	Runs            int
	Duration, Stall time.Duration
	Data, Profiles  string
	Programs        map[string]string // each system's server
	Cores           cores
}

func main() {
	// Children inherit their core from the thread that starts them, and die when it does.
	runtime.LockOSThread()
	var err error
	switch os.Getenv(roleVariable) {
	case roleConductor:
		err = withJob(conduct)
	case roleGenerator:
		runtime.UnlockOSThread() // a locked thread would make every yield a switch of threads
		err = withJob(generate)
	case roleSubscriber:
		runtime.UnlockOSThread()
		err = withJob(serveBus)
	default:
		err = launch()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func launch() error {
	p, err := parseFlags()
	if err != nil {
		return err
	}
	if p.Cores, err = pickCores(); err != nil {
		return err
	}
	if p.Programs, err = installServers(p.Systems); err != nil {
		return err
	}
	return runIsolated(again(roleConductor, p))
}

func parseFlags() (p plan, err error) {
	var loadNames []string
	for _, l := range allLoads(0, 0) {
		loadNames = append(loadNames, l.Name)
	}
	systemNames := []string{spillway, nats, redis, centrifugo}
	loads := flag.String("loads", "", "comma-separated `names`, where * matches anything (default all): "+strings.Join(loadNames, ", "))
	systems := flag.String("systems", "", "comma-separated `names` (default all): "+strings.Join(systemNames, ", "))
	flag.IntVar(&p.Runs, "runs", 3, "runs of each load, of which the median is reported")
	flag.DurationVar(&p.Duration, "duration", 2*time.Second, "measured time of a load; some loads take a multiple of it")
	flag.DurationVar(&p.Stall, "stall", 9*time.Second, "how long the stalled clients stay; stalled-long takes ten times that")
	flag.StringVar(&p.Data, "data", "../shared/data", "`folder` that holds tape/books.jsonl")
	flag.StringVar(&p.Profiles, "profile", "", "`folder` for profiles of Spillway's CPU and heap, and of the generator; profiling slows both")
	flag.Parse()

	switch {
	case flag.NArg() > 0:
		return p, fmt.Errorf("unexpected argument %q; see -help", flag.Arg(0))
	case p.Runs < 1:
		return p, errors.New("-runs must be at least 1")
	case min(p.Duration, p.Stall) < shortestDuration || max(p.Duration, p.Stall) > longestDuration:
		return p, fmt.Errorf("-duration and -stall must be from %v to %v", shortestDuration, longestDuration)
	}
	if p.Loads, err = choose("-loads", *loads, loadNames); err != nil {
		return p, err
	}
	if p.Systems, err = choose("-systems", *systems, systemNames); err != nil {
		return p, err
	}
	p.Systems = slices.DeleteFunc(p.Systems, func(system string) bool { return !entersAny(system, p.Loads) })
	if slices.ContainsFunc(p.Loads, func(name string) bool { return strings.Contains(name, "bytes") }) {
		if _, err := os.Stat(tapePath(p.Data)); err != nil {
			return p, fmt.Errorf("the bytes loads need a tape; set -data, or leave them out of -loads: %w", err)
		}
	}
	if p.Profiles != "" {
		err = os.MkdirAll(p.Profiles, 0o755)
	}
	return p, err
}

// entersAny reports whether a system takes part in any of some loads, and so has to be installed.
func entersAny(system string, loads []string) bool {
	return slices.ContainsFunc(allLoads(0, 0), func(l load) bool {
		return slices.Contains(loads, l.Name) && slices.ContainsFunc(l.Entrants, func(e entrant) bool { return e.System == system })
	})
}

const (
	shortestDuration = 100 * time.Millisecond // below it a paced load has too few samples for a p99
	longestDuration  = time.Minute            // a peer that falls behind grows for as long as the load lasts
)

// choose returns the known names that a comma-separated list of globs matches.
func choose(flagName, list string, known []string) (chosen []string, err error) {
	if list == "" {
		return known, nil
	}
	for glob := range strings.SplitSeq(list, ",") {
		before := len(chosen)
		for _, name := range known {
			if matches, _ := path.Match(glob, name); matches {
				chosen = append(chosen, name)
			}
		}
		if len(chosen) == before {
			return nil, fmt.Errorf("%s: %q is none of %s", flagName, glob, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}
