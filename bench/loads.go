//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// The systems.
const (
	spillway   = "spillway"
	nats       = "nats"
	redis      = "redis"
	centrifugo = "centrifugo"
)

// entrant is a system in one configuration.
type entrant struct {
	System    string
	NoOffload bool // Spillway's bus without UDP offload
	NoSpin    bool // Spillway's subscribers sleep at once, without polling first
	Unpinned  bool // server and clients share both cores as the kernel sees fit
	BySite    bool // each of two sites has a core, for its server and its client
	// Redis writes to its clients after each 16 KiB that it reads. A publisher that
	// saves up a burst and sends it as a transaction makes it batch far more.
	Transactions bool
	// The subscriber decodes each JSON body, as an application would have to. Spillway's always decodes.
	Decoding bool
}

func (e entrant) String() string {
	switch {
	case e.NoOffload:
		return e.System + "-no-offload"
	case e.NoSpin:
		return e.System + "-no-spin"
	case e.Decoding:
		return e.System + "-decoding"
	case e.Unpinned:
		return e.System + "-unpinned"
	case e.BySite:
		return e.System + "-by-site"
	case e.Transactions:
		return e.System + "-transactions"
	}
	return e.System
}

// method says who the clients are and what is measured.
type method int

const (
	thinReaders method = iota
	realClients
	slowReader
	tapeBytes
	busStream
	busRoundTrip
	linkBytes
	thinLink
	linkInterest
)

// load is one shape of traffic, the same for each of its entrants.
type load struct {
	Name, About string
	Method      method
	Entrants    []entrant
	Scheme      string // tls, ws or wss; "" is plain TCP
	Duration    time.Duration
	WarmUp      time.Duration // if it needs longer than the others
	Once        bool          // more runs would add nothing, or take too long

	Clients, Topics, TopicsEach int
	siteLink

	Pace     int // messages a second; 0 publishes as fast as InFlight allows
	InFlight int // deliveries per client that are published and not yet received
	Fields   int // of a record update; 0 is an opaque body
	State    bool
	Events   int           // topics, from the first, that carry events among the records
	Stalled  int           // further clients that take every topic and never read
	Entitled bool          // Spillway checks every topic against rules, and keeps an audit log
	FastFor  time.Duration // how long a slow reader is fast first
}

func allLoads(duration, stall time.Duration) []load {
	ours, natsOnly := entrant{System: spillway}, entrant{System: nats}
	pair, webPair := []entrant{ours, natsOnly}, []entrant{ours, {System: centrifugo}}
	busEntrants := []entrant{ours, {System: spillway, NoOffload: true}, natsOnly, {System: nats, Unpinned: true}}

	desk := load{
		Name: "desk", About: "1,000 clients, each on 100 of 5,000 topics, 400 deliveries per client in flight",
		Entrants: []entrant{ours, natsOnly, {System: redis}}, Duration: duration,
		Clients: 1000, Topics: 5000, TopicsEach: 100, InFlight: 400,
	}
	calm := desk.vary("unstalled", "100 desk clients and 10,000 messages/s of state", func(l *load) {
		l.Clients, l.Pace, l.State, l.Duration = 100, 10_000, true, stall/2
	})
	slow := load{
		Name: "slow", About: "one real client whose handler manages 1,000 of 10,000 messages/s on 100 state topics; the times are ages of prices",
		Method: slowReader, Entrants: pair, Duration: duration * 3 / 2,
		Clients: 1, Topics: 100, TopicsEach: 100, Pace: 10_000, State: true,
	}
	bus := load{
		Name: "bus", About: "one publisher process to one subscriber process, 16,384 messages in flight; the server columns include the subscriber",
		Method: busStream, Entrants: busEntrants, Duration: duration * 3 / 4,
		Clients: 1, Topics: 100, TopicsEach: 100, InFlight: 16_384,
	}

	loads := []load{
		desk.vary(desk.Name, desk.About, func(l *load) {
			l.Entrants = append(slices.Clip(l.Entrants), entrant{System: redis, Transactions: true})
		}),
		desk.vary("desk-entitled", "desk, with an audit log, and rules that name each topic and deny 1,000 patterns", func(l *load) {
			l.Entitled, l.Entrants = true, []entrant{ours}
		}),
		desk.vary("desk-tls", "desk, over TLS 1.3", func(l *load) { l.Scheme, l.Entrants = "tls", pair }),
		desk.vary("desk-ws", "desk, over WebSocket", func(l *load) { l.Scheme, l.Entrants = "ws", webPair }),
		desk.vary("desk-wss", "desk, over WebSocket and TLS 1.3", func(l *load) { l.Scheme, l.Entrants = "wss", webPair }),
		desk.vary("broadcast", "1,000 clients, all on the same 10 topics", func(l *load) { l.Topics, l.TopicsEach = 10, 10 }),
		desk.vary("busy", "desk, paced at 400,000 deliveries/s", func(l *load) { l.Pace = 20_000 }),
		desk.vary("quiet", "desk, paced at 20,000 deliveries/s", func(l *load) { l.Pace = 1000 }),
		desk.vary("floor", "10,000 desk clients, paced at 1,000,000 deliveries/s", func(l *load) {
			l.Clients, l.Pace, l.Duration = 10_000, 5000, duration*5/2
		}),
		calm,
		calm.vary("stalled", fmt.Sprintf("unstalled, and for %v 50 more clients on every topic that never read", stall), func(l *load) {
			l.Stalled, l.Duration = 50, stall
		}),
		calm.vary("stalled-long", fmt.Sprintf("stalled, for %v", 10*stall), func(l *load) {
			l.Stalled, l.Duration, l.Entrants, l.Once = 50, 10*stall, []entrant{ours}, true
		}),
		slow,
		slow.vary("slowing", "slow, from the moment that a fast handler slows down", func(l *load) { l.FastFor = duration / 2 }),
		{
			Name: "bytes", About: "a tape of order books to one client, every tick, one message in flight",
			Method: tapeBytes, Entrants: pair, Once: true,
		},
		bus,
		bus.vary("bus-round-trip", "bus, with each message sent back before the next", func(l *load) {
			l.Method, l.Duration = busRoundTrip, duration/2
			l.Entrants = slices.Insert(slices.Clone(l.Entrants), 1, entrant{System: spillway, NoSpin: true})
		}),
		desk.vary("desk-client", "desk, through each system's Go client, all on the generator's core", func(l *load) {
			l.Method, l.Entrants = realClients, pair
		}),
	}
	for _, base := range []load{desk, bus} {
		for _, fields := range []int{3, 30, 300} {
			loads = append(loads, base.withRecords(fields, base.Duration))
		}
	}
	return append(loads, linkLoads(bus, duration)...)
}

func (l load) vary(name, about string, change func(*load)) load {
	l.Name, l.About = name, about
	change(&l)
	return l
}

func (l load) withRecords(fields int, duration time.Duration) load {
	// Beyond this size fewer are kept in flight: 400,000 JSON updates of 300 fields are 2 GB.
	const fullWindowFields = 30
	inFlight := l.InFlight * fullWindowFields / max(fields, fullWindowFields)
	about := fmt.Sprintf("%s, with updates of %d fields, %d in flight per client", l.Name, fields, inFlight)
	return l.vary(fmt.Sprintf("%s-%d-fields", l.Name, fields), about, func(l *load) {
		l.Fields, l.InFlight, l.Duration = fields, inFlight, duration
		if l.onBus() && !l.Linked {
			l.Entrants = append(slices.Clip(l.Entrants), entrant{System: nats, Unpinned: true, Decoding: true})
		}
	})
}

func (l *load) onBus() bool { return l.Method == busStream || l.Method == busRoundTrip }

// fanOut is the number of clients on each topic.
func (l *load) fanOut() int { return l.Clients * l.TopicsEach / l.Topics }

// interests deals each client its topics from shuffled decks, so that every topic has the same number of clients.
func (l *load) interests() [][]int {
	random := rand.New(rand.NewPCG(1, 2))
	hands := make([][]int, l.Clients)
	var deck []int
	for i := range hands {
		if len(deck) == 0 {
			deck = random.Perm(l.Topics)
		}
		hands[i], deck = deck[:l.TopicsEach], deck[l.TopicsEach:]
	}
	return hands
}

const (
	everyTopic  = "md.>"
	topicPrefix = "md.x."
)

func topicName(topic int) string { return fmt.Sprintf("%sS%04d", topicPrefix, topic) }

func topicNames(topics []int) []string {
	names := make([]string, len(topics))
	for i, topic := range topics {
		names[i] = topicName(topic)
	}
	return names
}
