//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/testca"
)

// trial is one run of one load on one entrant: the job of a generator.
type trial struct {
	load
	entrant
	Cores   cores
	Port    int
	Far     bool  // Port is that of the second of two linked sites
	Servers []int // the processes whose CPU time and memory count
	Files   tlsFiles
	Data    string // the folder of tapes
	Profile string // how the names of profiles begin, if any are wanted
}

// tlsFiles are the PEM files of every server that has TLS.
type tlsFiles struct{ Authority, Certificate, Key string }

func (t *trial) coresFor(core int) []int {
	if t.Unpinned {
		return []int{t.Cores.Server, t.Cores.Load}
	}
	return []int{core}
}

const (
	// Each trial has its own ports, so that none meets the closing sockets of the last.
	// They stay below the ephemeral range.
	firstPort, portCount, portsEach = 10_000, 20_000, 5
	// trialGrace is what a trial may take beyond its load, mostly to make a million subscriptions.
	trialGrace = 90 * time.Second
)

// conduct interleaves the trials, so that a machine's moods touch all systems alike.
func conduct(p *plan) error {
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("bringing up loopback: %w", err)
	}
	dir, err := os.MkdirTemp("", "spillway-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	authority := testca.New(dir)
	server := authority.Issue("server")
	files := tlsFiles{authority.File, server.File, server.KeyFile}

	printSetting(os.Stdout, p)
	started, all, trials, failures := time.Now(), results{}, 0, 0
	for _, l := range allLoads(p.Duration, p.Stall) {
		l.Entrants = slices.DeleteFunc(slices.Clone(l.Entrants), func(e entrant) bool { return !slices.Contains(p.Systems, e.System) })
		if !slices.Contains(p.Loads, l.Name) || len(l.Entrants) == 0 {
			continue
		}
		runs := map[entrant][]result{}
		for run := 0; run < p.Runs && (run == 0 || !l.Once); run++ {
			for i := range l.Entrants {
				e := l.Entrants[(i+run)%len(l.Entrants)] // none is always first
				t := trial{load: l, entrant: e, Cores: p.Cores, Port: firstPort + portsEach*trials%portCount, Files: files, Data: p.Data}
				if p.Profiles != "" {
					t.Profile = filepath.Join(p.Profiles, fmt.Sprintf("%s.%s.%d", l.Name, e, run+1))
				}
				r := runTrial(&t, p.Programs[t.server()], dir)
				if trials++; r.Failure != "" {
					failures++
				}
				runs[e] = append(runs[e], r)
			}
		}
		for e, each := range runs {
			all[resultKey{l.Name, e.String()}] = median(each)
		}
		printLoad(os.Stdout, &l, all)
	}
	printTargets(os.Stdout, all)
	fmt.Printf("\n%d trials in %v.\n", trials, time.Since(started).Round(time.Second))
	if failures > 0 {
		return fmt.Errorf("%d trials failed", failures)
	}
	return nil
}

// runTrial gives a trial a new server and a new generator. If it fails, it shows what the server logged.
func runTrial(t *trial, program, dir string) result {
	log, err := os.Create(filepath.Join(dir, "server.log"))
	if err != nil {
		return result{Failure: err.Error()}
	}
	defer log.Close()
	r, err := runProcesses(t, program, dir, log)
	if err != nil {
		r.Failure = err.Error()
	}
	if r.Failure != "" {
		const tail = 2000
		logged, _ := os.ReadFile(log.Name())
		fmt.Fprintf(os.Stderr, "%s on %s failed: %s\n%s", t.Name, t.entrant, r.Failure, logged[max(0, len(logged)-tail):])
	}
	return r
}

func runProcesses(t *trial, program, dir string, log *os.File) (r result, err error) {
	for _, site := range t.serverSites() {
		server, err := startServer(site, program, dir, log)
		if err != nil {
			return r, err
		}
		defer kill(server)
		t.Servers = append(t.Servers, server.Process.Pid)
	}
	if err := awaitLink(t); err != nil {
		return r, err
	}
	var output bytes.Buffer
	generator := again(roleGenerator, t)
	generator.Stdout = &output
	if err := startOn(generator, t.coresFor(t.Cores.Load)...); err != nil {
		return r, err
	}
	limit := 2*t.Duration + trialGrace
	watchdog := time.AfterFunc(limit, func() { _ = generator.Process.Kill() })
	err = generator.Wait()
	if !watchdog.Stop() {
		return r, fmt.Errorf("not finished within %v", limit)
	}
	if err != nil {
		return r, fmt.Errorf("generator: %w", err)
	}
	err = json.Unmarshal(output.Bytes(), &r)
	return r, err
}
