//go:build linux

package main

import (
	"math"
	"slices"
	"time"
)

// siteLink is the part of a load that has its publisher at one site and its subscriber at another.
type siteLink struct {
	Linked    bool
	LinkTLS   bool
	EveryTick bool
	S2        string  // NATS's mode of compression; with any, a gateway compresses too
	Speed     float64 // times a tape's own pace; 0 is one message in flight
	Patterns  int     // of interest
}

func linkLoads(bus load, duration time.Duration) []load {
	var placings []entrant
	for _, system := range []string{spillway, nats} {
		placings = append(placings, entrant{System: system}, entrant{System: system, Unpinned: true}, entrant{System: system, BySite: true})
	}
	pair := []entrant{{System: spillway}, {System: nats}}

	link := bus.vary("link", "one publisher to one subscriber at another site, every tick, 16,384 messages in flight", func(l *load) {
		l.Entrants, l.siteLink = placings, siteLink{Linked: true, EveryTick: true}
		l.WarmUp = 2 * l.Duration // a gateway's window takes its memory from the kernel only once
	})
	tape := load{
		Name: "link-bytes", About: "a tape of order books over a compressed link, every tick, flat out; NATS has s2_best",
		Method: linkBytes, Entrants: pair, InFlight: bus.InFlight,
		siteLink: siteLink{Linked: true, EveryTick: true, S2: "s2_best", Speed: math.MaxFloat32},
	}
	interest := load{
		Name: "link-interest", About: "a subscriber at another site asks for 100,000 patterns, and then nothing happens",
		Method: linkInterest, Entrants: pair, Duration: 3 * duration, Topics: 1000, InFlight: bus.InFlight,
		siteLink: siteLink{Linked: true, Patterns: 100_000},
	}
	return []load{
		link,
		link.withRecords(3, link.Duration),
		link.withRecords(30, link.Duration),
		link.vary("link-tls", "link, with TLS 1.3 and compression on it; NATS has s2_fast", func(l *load) { l.LinkTLS, l.S2 = true, "s2_fast" }),
		link.vary("link-round-trip", "link, with each message sent back before the next", func(l *load) {
			l.Method, l.Duration = busRoundTrip, duration/2
			l.Entrants = slices.Insert(slices.Clone(l.Entrants), 1, entrant{System: spillway, NoSpin: true})
		}),
		tape,
		tape.vary("link-bytes-paced", "link-bytes, at 100 times the tape's own pace", func(l *load) { l.Speed, l.Once = 100, true }),
		tape.vary("link-bytes-singly", "link-bytes, with one message in flight", func(l *load) { l.Speed, l.Once = 0, true }),
		{
			Name: "link-thin", About: "20,000 messages/s of 10 fields on 99 state topics and one of events, over a compressed link that is " +
				"cut to 1/10 of the bytes that it was carrying; the times are the ages that prices reached before they were replaced",
			Method: thinLink, Entrants: pair, Duration: 3 * duration,
			Clients: 1, Topics: 100, TopicsEach: 100, Pace: 20_000, Fields: 10, Events: 1, InFlight: bus.InFlight,
			siteLink: siteLink{Linked: true, S2: "s2_best"},
		},
		interest,
		interest.vary("link-interest-one", "link-interest, with one pattern", func(l *load) { l.Topics, l.Patterns = 1, 1 }),
	}
}
