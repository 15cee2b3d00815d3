package wan

import (
	"time"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/cache"
)

// Stats describes a gateway at one moment.
type Stats struct {
	Patterns, Subscribers int   // of this bus
	WindowBytes           int64 // of this site's events that are kept
	Cache                 cache.Stats
	Sites                 []SiteStats
}

// SiteStats describes another site.
type SiteStats struct {
	Name, Via             string // Via is the site of the next hop
	Reachable, Forwarding bool
	Lag                   time.Duration // 0 unless its topics pass through here
	Topics                int
}

// LinkStats describes a link.
type LinkStats struct {
	Site           string
	Up             bool
	RoundTrip, Lag time.Duration // Lag is how long the slowest site's topics take to come this way

	SentBytes, SentWireBytes         uint64 // before and after compression
	ReceivedBytes, ReceivedWireBytes uint64
	Sent, Received                   uint64 // messages
	Merged, Lost                     uint64 // on this end, for want of room
	QueuedBytes                      int64
	PatternsIn, PatternsOut          int // that the peer wants of this end, and this end of it, once for each site
}

func (s *LinkStats) add(account fanout.Account) {
	s.Sent += account.Delivered
	s.Merged += account.Merged
	s.Lost += account.Lost
}

// Stats returns the figures of now.
func (g *Gateway) Stats() Stats {
	own := g.own.engine.Stats()
	stats := Stats{WindowBytes: own.HistoryBytes, Cache: own.Cache}
	stats.Subscribers, stats.Patterns = g.station.Size()
	for _, s := range g.sites {
		site := SiteStats{Name: s.name, Reachable: s.reachable(), Forwarding: s.forwarder != nil}
		if s.reachable() {
			site.Via = s.paths[0].peer.Site
		}
		if f := s.feed; f != nil {
			if site.Lag, site.Topics = f.lag(), f.engine.Stats().Cache.Topics; f.intake != nil {
				site.Via = f.intake.link.peer.Site
			}
		}
		stats.Sites = append(stats.Sites, site)
	}
	return stats
}

// lag is the age of the last mark when it came, or of the next if that is overdue.
func (f *feed) lag() (lag time.Duration) {
	if f.intake != nil {
		lag = f.intake.lag
	}
	if !f.mark.IsZero() {
		lag = max(lag, f.g.now.Sub(f.mark)-markInterval-sweepInterval)
	}
	return lag
}

// Stats returns the figures of now. The counts begin with the connection.
func (l *Link) Stats() LinkStats {
	stats := l.stats
	stats.Site, stats.Up, stats.RoundTrip = l.peer.Site, l.Up(), l.clock.roundTrip
	for _, out := range l.outflows {
		stats.add(out.branch.replica.Account())
		stats.QueuedBytes += out.branch.replica.Queued()
		stats.PatternsIn += ownPatterns(len(out.branch.asked))
	}
	for _, in := range l.intakes {
		stats.Lag = max(stats.Lag, in.feed.lag())
		stats.PatternsOut += ownPatterns(in.feed.demanded)
	}
	return stats
}

// ownPatterns leaves out the one that every gateway wants of every site.
func ownPatterns(count int) int { return max(count-1, 0) }
