//go:build linux

package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"
)

// target is one goal for speed, and the results that decide it.
type target struct {
	load, goal string
	ours       []string // loads on Spillway
	peers      []string // entrants on the first of those loads
	judge      func(ours, peers []*result) (measured string, met bool)
}

var (
	bothPeers      = []string{nats, redis}
	onlyNATS       = []string{nats}
	onlyCentrifugo = []string{centrifugo}
	batchedRedis   = []string{entrant{System: redis, Transactions: true}.String()}
	busNATS        = []string{nats, entrant{System: nats, Unpinned: true}.String()}
	leafNATS       = append(slices.Clip(busNATS), entrant{System: nats, BySite: true}.String())
)

var targets = []target{
	{"desk", "10x the better peer's deliveries/s", []string{"desk"}, bothPeers, withBounds(fasterBy(10))},
	{"desk", "the same, with Redis fed 1,024 messages to a transaction", []string{"desk"}, batchedRedis, withBounds(fasterBy(10))},
	{"WebSocket", "8x Centrifugo's deliveries/s", []string{"desk-ws"}, onlyCentrifugo, withBounds(fasterBy(8))},
	{"WebSocket", "at most 1/3 of Centrifugo's memory", []string{"desk-ws"}, onlyCentrifugo, smallerBy(3, memory, showMemory)},
	{"TLS", "8x the deliveries/s of NATS with TLS", []string{"desk-tls"}, onlyNATS, withBounds(fasterBy(8))},
	{"entitlements", "no work per delivery: server CPU within 15% of desk's", []string{"desk-entitled", "desk"}, nil, costsNoMore},
	{"broadcast", "2.5x the better peer's deliveries/s", []string{"broadcast"}, bothPeers, withBounds(fasterBy(2.5))},
	{"busy", "p99 at most 1/5 of NATS's", []string{"busy"}, onlyNATS, soonerBy(5, p99)},
	{"quiet", "p50 no higher than NATS's", []string{"quiet"}, onlyNATS, soonerBy(1, p50)},
	{"floor", "held, p99 under 0.5 s", []string{"floor"}, nil, holdsFloor},
	{"floor", "at most 1/5 of NATS's memory", []string{"floor"}, onlyNATS, smallerBy(5, memory, showMemory)},
	{"stalled", "healthy clients' p99 within 1.5x or 1 ms of the run without", []string{"stalled", "unstalled"}, nil, undisturbed},
	{"stalled", "at most 32 MiB more", []string{"stalled", "unstalled"}, nil, staysSmall},
	{"stalled", "still at most 32 MiB more after ten times as long", []string{"stalled-long", "unstalled"}, nil, staysSmall},
	{"slow reader", "prices under 0.3 s old", []string{"slow"}, nil, staysFresh},
	{"slow reader, fast before", "prices under 0.3 s old", []string{"slowing"}, nil, staysFresh},
	{"bytes", "at most 1/3 of JSON through NATS", []string{"bytes"}, onlyNATS, smallerBy(3, socketBytes, showBytes)},
	{"bus", "2.5x NATS's messages/s", []string{"bus"}, busNATS, fasterBy(2.5)},
	{"bus", "median round trip at most 1/3 of NATS's", []string{"bus-round-trip"}, busNATS, soonerBy(3, p50)},
	{"link", "2.5x a NATS leaf link's messages/s", []string{"link"}, leafNATS, fasterBy(2.5)},
	{"link", "the same, with 3 fields", []string{"link-3-fields"}, leafNATS, fasterBy(2.5)},
	{"link", "the same, with 30 fields", []string{"link-30-fields"}, leafNATS, fasterBy(2.5)},
	{"link", "the same, with TLS and compression", []string{"link-tls"}, leafNATS, fasterBy(2.5)},
	{"link", "median round trip no longer than NATS's", []string{"link-round-trip"}, leafNATS, soonerBy(1, p50)},
	{"link bytes", "at most 1/2 of NATS's with s2, flat out", []string{"link-bytes"}, onlyNATS, smallerBy(2, socketBytes, showBytes)},
	{"link bytes", "the same, paced", []string{"link-bytes-paced"}, onlyNATS, smallerBy(2, socketBytes, showBytes)},
	{"link bytes", "the same, one at a time", []string{"link-bytes-singly"}, onlyNATS, smallerBy(2, socketBytes, showBytes)},
	{"thin link", "prices under 1 s old, and no event lost", []string{"link-thin"}, nil, copesWithThinLink},
	{"interest", "100,000 patterns settle within 5 s", []string{"link-interest"}, nil, settlesSoon},
	{"interest", "then no cost: within 10 bytes/s and 0.5% of a core of one pattern", []string{"link-interest", "link-interest-one"}, nil, idlesAlike},
}

func printTargets(w io.Writer, all results) {
	var rows [][]string
	for _, t := range targets {
		measured, verdict := t.decide(all)
		rows = append(rows, []string{t.load, t.goal, measured, verdict})
	}
	fmt.Fprint(w, "\n### Targets\n\n")
	printTable(w, []string{"Load", "Target", "Measured", "Result"}, rows)
}

func (t *target) decide(all results) (measured, verdict string) {
	var ours, peers []*result
	for _, name := range t.ours {
		r := all[resultKey{name, spillway}]
		if r == nil {
			return "", "not run"
		}
		if r.Failure != "" {
			return name + " failed", "missed"
		}
		ours = append(ours, r)
	}
	for _, name := range t.peers {
		r := all[resultKey{t.ours[0], name}]
		if r == nil || r.Failure != "" {
			return "no figure for " + name, "not run"
		}
		peers = append(peers, r)
	}
	measured, met := t.judge(ours, peers)
	if !met {
		return measured, "missed"
	}
	return measured, "met"
}

type judge = func(ours, peers []*result) (measured string, met bool)

func p50(r *result) float64         { return float64(r.P50) }
func p99(r *result) float64         { return float64(r.P99) }
func memory(r *result) float64      { return float64(r.Memory) }
func socketBytes(r *result) float64 { return float64(r.Bytes) }

func showBytes(bytes float64) string { return showScaled(bytes, " B", " kB", " MB") }

func fastest(peers []*result) *result {
	return slices.MaxFunc(peers, func(a, b *result) int { return cmp.Compare(a.Rate, b.Rate) })
}

func fasterBy(factor float64) judge {
	return func(ours, peers []*result) (string, bool) {
		our, their := ours[0].Rate, fastest(peers).Rate
		return fmt.Sprintf("%.2fx (%s against %s)", our/their, showRate(our), showRate(their)), our >= factor*their
	}
}

// withBounds adds which side of a ratio of rates the generator may have held back.
func withBounds(inner judge) judge {
	return func(ours, peers []*result) (string, bool) {
		measured, met := inner(ours, peers)
		if ours[0].lowerBound() {
			measured += "; Spillway's is a lower bound"
		}
		if fastest(peers).lowerBound() {
			measured += "; the peer's is a lower bound"
		}
		return measured, met
	}
}

func smallerBy(factor float64, figure func(*result) float64, show func(float64) string) judge {
	return func(ours, peers []*result) (string, bool) {
		our, their := figure(ours[0]), figure(peers[0])
		for _, peer := range peers {
			their = min(their, figure(peer))
		}
		return fmt.Sprintf("%.3fx (%s against %s)", our/their, show(our), show(their)), our*factor <= their && !ours[0].Behind
	}
}

func soonerBy(factor float64, percentile func(*result) float64) judge {
	return smallerBy(factor, percentile, func(nanos float64) string { return showTime(time.Duration(nanos)) })
}

func holdsFloor(ours, _ []*result) (string, bool) {
	if ours[0].Behind {
		return "falls behind, p99 " + showTime(ours[0].P99), false
	}
	return "held, p99 " + showTime(ours[0].P99), ours[0].P99 < 500*time.Millisecond
}

// A server that cuts its stalled clients off meets neither of their targets.

func undisturbed(ours, _ []*result) (string, bool) {
	with, without := ours[0].P99, ours[1].P99
	measured := fmt.Sprintf("%.2fx (%s against %s)", float64(with)/float64(without), showTime(with), showTime(without))
	return measured, with <= max(without*3/2, without+time.Millisecond) && ours[0].Disconnected == 0
}

func staysSmall(ours, _ []*result) (string, bool) {
	extra := extraMemory(ours[0], ours[1])
	return showMemory(extra) + " more", extra <= 32*mebibyte && ours[0].Disconnected == 0
}

// costsNoMore allows for the spread between two runs of one load.
func costsNoMore(ours, _ []*result) (string, bool) {
	with, without := ours[0].ServerNanos, ours[1].ServerNanos
	return fmt.Sprintf("%.0f ns with, %.0f ns without", with, without), with <= without*1.15
}

func staysFresh(ours, _ []*result) (string, bool) {
	return fmt.Sprintf("p99 %s, max %s", showTime(ours[0].P99), showTime(ours[0].Max)), ours[0].Max < 300*time.Millisecond
}

func copesWithThinLink(ours, _ []*result) (string, bool) {
	r := ours[0]
	return fmt.Sprintf("oldest %s, %d of %d lost", showTime(r.Max), r.Lost, r.Events), r.Max < time.Second && r.Lost == 0
}

func settlesSoon(ours, _ []*result) (string, bool) {
	return showTime(ours[0].Settled), ours[0].Settled <= 5*time.Second
}

// idlesAlike allows for one more heartbeat, and for the spread between two runs.
func idlesAlike(ours, _ []*result) (string, bool) {
	many, one := ours[0], ours[1]
	measured := fmt.Sprintf("%s/s and %s, against %s/s and %s",
		showBytes(many.LinkRate), showSmallShare(many.ServerShare), showBytes(one.LinkRate), showSmallShare(one.ServerShare))
	return measured, many.LinkRate <= one.LinkRate+10 && many.ServerShare <= one.ServerShare+0.005
}
