//go:build unix

package links

import (
	"maps"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/admin"
	"github.com/spillway/spillway/wan"
)

// Peers choose their names, so only this many that no entry names are remembered.
const maxStrangers = 256

// Figures are those of all the links to one site. The counters include links that have ended.
type Figures struct {
	wan.LinkStats
	Connections int
	ended       time.Time // the last of them
}

func (f *Figures) count(s wan.LinkStats) {
	f.SentBytes += s.SentBytes
	f.SentWireBytes += s.SentWireBytes
	f.ReceivedBytes += s.ReceivedBytes
	f.ReceivedWireBytes += s.ReceivedWireBytes
	f.Sent += s.Sent
	f.Received += s.Received
	f.Merged += s.Merged
	f.Lost += s.Lost
}

func (f *Figures) measure(s wan.LinkStats) {
	f.count(s)
	f.Up, f.RoundTrip, f.Lag = true, max(f.RoundTrip, s.RoundTrip), max(f.Lag, s.Lag)
	f.Connections++
	f.QueuedBytes += s.QueuedBytes
	f.PatternsIn += s.PatternsIn
	f.PatternsOut += s.PatternsOut
}

// ledger keeps the counters of links that have ended, by site.
type ledger map[string]Figures

func (l ledger) close(s wan.LinkStats, named []string) {
	f := l[s.Site]
	f.count(s)
	f.ended = time.Now()
	l[s.Site] = f
	if strangers := slices.DeleteFunc(slices.Collect(maps.Keys(l)), func(site string) bool { return slices.Contains(named, site) }); len(strangers) > maxStrangers {
		delete(l, slices.MinFunc(strangers, func(a, b string) int { return l[a].ended.Compare(l[b].ended) }))
	}
}

// Figures returns those of each site that an entry names, or that has had a link.
func (l *Links) Figures() map[string]Figures {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	all := maps.Clone(l.ledger)
	for _, site := range l.plan.sites() {
		all[site] = l.ledger[site]
	}
	for c := range l.connections {
		if c.site != "" {
			f := all[c.site]
			f.measure(c.link.Stats())
			all[c.site] = f
		}
	}
	return all
}

// Collect sends the metrics of the bus, the links and the sites.
func (l *Links) Collect(m admin.Metrics) {
	m.Feed(l.port.Stats())
	for site, f := range l.Figures() {
		f.collect(m.Of("site", site))
	}
	s, dialers := l.stats()
	for _, d := range dialers {
		m := m.Of("url", d.url)
		m.Flag("dial_up", "Whether the URL leads to a link.", d.up)
		m.Counter("dial_failures", "Attempts that led to no link.", d.failures)
	}
	for _, site := range s.Sites {
		m := m.Of("site", site.Name)
		m.Flag("site_reachable", "Whether there is a path to the site.", site.Reachable)
		m.Flag("site_forwarding", "Whether this gateway puts the site's topics on the bus.", site.Forwarding)
		m.Seconds("site_lag", "How far behind the site's topics are.", site.Lag)
		m.Gauge("site_topics", "The site's topics in the cache.", int64(site.Topics))
	}
	m.Gauge("interest_patterns", "Patterns that this bus wants.", int64(s.Patterns))
	m.Gauge("interest_subscribers", "Subscribers and servers on this bus that have said what they want.", int64(s.Subscribers))
	m.Gauge("window_bytes", "Memory of the recent events that are kept for sites that come back.", s.WindowBytes)
	m.Cache(s.Cache)
}

type dialerStats struct {
	url      string
	up       bool
	failures uint64
}

func (l *Links) stats() (_ wan.Stats, dialers []dialerStats) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for url, d := range l.dialers {
		dialers = append(dialers, dialerStats{url, d.up(), d.failures})
	}
	return l.machine.Stats(), dialers
}

func (f Figures) collect(m admin.Metrics) {
	m.Flag("link_up", "Whether there is a link to the site.", f.Up)
	m.Gauge("link_connections", "Links to the site.", int64(f.Connections))
	m.Seconds("link_round_trip", "The round trip of the slowest link.", f.RoundTrip)
	m.Seconds("link_lag", "The lag of the slowest link.", f.Lag)
	m.Counter("link_sent_bytes", "Bytes sent, before compression.", f.SentBytes)
	m.Counter("link_sent_wire_bytes", "Bytes sent, after compression.", f.SentWireBytes)
	m.Counter("link_received_bytes", "Bytes received, once uncompressed.", f.ReceivedBytes)
	m.Counter("link_received_wire_bytes", "Bytes received, as they came.", f.ReceivedWireBytes)
	m.Counter("link_sent_messages", "Messages sent.", f.Sent)
	m.Counter("link_received_messages", "Messages received.", f.Received)
	m.Counter("link_merged", "Changes of state that a later one overtook before they were sent.", f.Merged)
	m.Counter("link_lost", "Messages dropped from a full queue, and reported.", f.Lost)
	m.Gauge("link_queued_bytes", "Memory of the events and ticks that wait to be sent.", f.QueuedBytes)
	m.Gauge("link_export_patterns", "Patterns that the peer wants of this gateway.", int64(f.PatternsIn))
	m.Gauge("link_import_patterns", "Patterns that this gateway wants of the peer.", int64(f.PatternsOut))
}
