//go:build linux

package main

import (
	"cmp"
	"slices"
	"time"
)

// saturated is the share of its core beyond which the generator, and not the server, may be the limit.
const saturated = 0.9

// result is what a trial measured, or the median of several.
type result struct {
	Failure string

	Rate                float64 // deliveries a second
	Slowest, Fastest    float64 // the range of Rate over the runs
	P50, P99, P999, Max time.Duration
	ServerNanos         float64 // CPU time per delivery
	ServerShare         float64 // of one core
	GeneratorShare      float64
	Memory              uint64        // the server's peak resident bytes
	Bytes               uint64        // read from the client's socket, or carried by a link
	LinkRate            float64       // bytes a second that a link carried
	Needed              float64       // the same, before it was made thin
	Events, Lost        int           // over a thin link
	Settled             time.Duration // until interest had crossed a link
	Behind              bool          // it did not hold the pace
	Disconnected        int           // stalled clients that the server cut off
}

func (r *result) lowerBound() bool { return r.GeneratorShare > saturated }

type resultKey struct{ load, entrant string }

type results map[resultKey]*result

// median takes each figure's median apart. One failed run fails them all.
func median(runs []result) *result {
	var m result
	behind := 0
	for _, r := range runs {
		if r.Failure != "" {
			return &r
		}
		if r.Behind {
			behind++
		}
		m.Slowest, m.Fastest = min(cmp.Or(m.Slowest, r.Rate), r.Rate), max(m.Fastest, r.Rate)
		m.Disconnected = max(m.Disconnected, r.Disconnected)
		m.Events, m.Lost = m.Events+r.Events, m.Lost+r.Lost
	}
	m.Behind = 2*behind >= len(runs)
	m.Rate = middle(runs, func(r result) float64 { return r.Rate })
	m.P50 = middle(runs, func(r result) time.Duration { return r.P50 })
	m.P99 = middle(runs, func(r result) time.Duration { return r.P99 })
	m.P999 = middle(runs, func(r result) time.Duration { return r.P999 })
	m.Max = middle(runs, func(r result) time.Duration { return r.Max })
	m.ServerNanos = middle(runs, func(r result) float64 { return r.ServerNanos })
	m.ServerShare = middle(runs, func(r result) float64 { return r.ServerShare })
	m.GeneratorShare = middle(runs, func(r result) float64 { return r.GeneratorShare })
	m.Memory = middle(runs, func(r result) uint64 { return r.Memory })
	m.Bytes = middle(runs, func(r result) uint64 { return r.Bytes })
	m.LinkRate = middle(runs, func(r result) float64 { return r.LinkRate })
	m.Needed = middle(runs, func(r result) float64 { return r.Needed })
	m.Settled = middle(runs, func(r result) time.Duration { return r.Settled })
	return &m
}

func middle[T float64 | uint64 | time.Duration](runs []result, figure func(result) T) T {
	values := make([]T, len(runs))
	for i, r := range runs {
		values[i] = figure(r)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
