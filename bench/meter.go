//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"time"

	"golang.org/x/sync/errgroup"
)

// meter measures what the servers and the generator spend on a stretch of a trial.
type meter struct {
	servers            []int
	start, server, own time.Duration
	serverProfile      errgroup.Group
}

func startMeter(t *trial) (*meter, error) {
	runtime.GC() // so that the generator's own set-up is not collected in the middle
	m := &meter{servers: t.Servers}
	if t.Profile != "" {
		if err := profileSelf(t.Profile + ".generator.prof"); err != nil {
			return nil, err
		}
		for _, site := range t.serverSites() {
			if t.System == spillway {
				m.serverProfile.Go(func() error { return profileServer(site) })
			}
		}
	}
	var err error
	m.start, m.server, m.own, err = m.read()
	return m, err
}

func (m *meter) read() (now, server, own time.Duration, err error) {
	server, serverErr := cpuTime(m.servers...)
	own, ownErr := cpuTime(os.Getpid())
	return clock(), server, own, errors.Join(serverErr, ownErr)
}

func (m *meter) stop(deliveries int, latency *histogram) (result, error) {
	now, server, own, err := m.read()
	if deliveries == 0 {
		return result{}, errors.New("nothing was delivered")
	}
	memory, memoryErr := peakMemory(m.servers...)
	pprof.StopCPUProfile()
	elapsed := (now - m.start).Seconds()
	return result{
		Rate: float64(deliveries) / elapsed,
		P50:  latency.percentile(50), P99: latency.percentile(99), P999: latency.percentile(99.9), Max: latency.percentile(100),
		ServerNanos:    float64(server-m.server) / float64(deliveries),
		ServerShare:    (server - m.server).Seconds() / elapsed,
		GeneratorShare: (own - m.own).Seconds() / elapsed,
		Memory:         memory,
	}, errors.Join(err, memoryErr, m.serverProfile.Wait())
}

// profileSelf leaves its file to be closed by the end of the process.
func profileSelf(name string) error {
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	return pprof.StartCPUProfile(file)
}

// profileServer takes the heap as it is at the end of the load, or just before.
func profileServer(t *trial) error {
	if err := saveProfile(t, fmt.Sprint("profile?seconds=", max(1, int(t.Duration.Seconds()))), "."+t.ServerName()+".prof"); err != nil {
		return err
	}
	return saveProfile(t, "heap", "."+t.ServerName()+".heap.prof")
}

func saveProfile(t *trial, page, suffix string) error {
	profile, err := t.adminPage("/debug/pprof/" + page)
	if err != nil {
		return err
	}
	return os.WriteFile(t.Profile+suffix, profile, 0o644)
}
