package admin

import (
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/internal/cache"
)

// Prefix begins the name of every metric.
const Prefix = "spillway_"

// Metrics sends values that were read elsewhere.
type Metrics struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

// NewMetrics returns one that sends to a collector's channel.
func NewMetrics(out chan<- prometheus.Metric) Metrics { return Metrics{out: out} }

// Of returns one whose values have a label. A peer may have chosen it, so one that is not UTF-8 is quoted.
func (m Metrics) Of(label, value string) Metrics {
	if !utf8.ValidString(value) {
		value = strconv.Quote(value)
	}
	return Metrics{m.out, prometheus.Labels{label: value}}
}

// Send sends a value under its whole name.
func (m Metrics) Send(kind prometheus.ValueType, name, help string, value float64) {
	m.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(Prefix+name, help, nil, m.labels), kind, value)
}

// Counter sends a count that only grows, and adds _total to its name.
func (m Metrics) Counter(name, help string, value uint64) {
	m.Send(prometheus.CounterValue, name+"_total", help, float64(value))
}

// Gauge sends a number that goes up and down.
func (m Metrics) Gauge(name, help string, value int64) {
	m.Send(prometheus.GaugeValue, name, help, float64(value))
}

// Flag sends 1 or 0.
func (m Metrics) Flag(name, help string, set bool) {
	var value int64
	if set {
		value = 1
	}
	m.Gauge(name, help, value)
}

// Seconds sends a length of time, and adds _seconds to its name.
func (m Metrics) Seconds(name, help string, value time.Duration) {
	m.Send(prometheus.GaugeValue, name+"_seconds", help, value.Seconds())
}

// Cache sends the figures of a server's caches.
func (m Metrics) Cache(s cache.Stats) {
	m.Gauge("cache_topics", "Topics cached, once for each publisher.", int64(s.Topics))
	m.Gauge("cache_stale_topics", "Topics whose state is stale.", int64(s.StaleTopics))
	m.Gauge("cache_bytes", "Memory of the caches.", s.Bytes)
	m.Counter("cache_refused", "Messages for which the cache had no room.", s.Refused)
	m.Counter("bus_lost_events", "Events known to be lost on the bus.", s.LostEvents)
	m.Counter("bus_malformed_messages", "Messages from the bus that made no sense.", s.Malformed)
}

// Feed sends the figures of a server's place on the bus.
func (m Metrics) Feed(feed bus.FeedStats) {
	m.Counter("bus_packets", "Packets received.", feed.Packets)
	m.Counter("bus_bytes", "Bytes received.", feed.Bytes)
	m.Counter("bus_messages", "Messages received, refreshes included.", feed.Messages)
	m.Counter("bus_repair_requests", "Requests for lost packets.", feed.RepairRequests)
	m.Counter("bus_gaps", "Losses that could not be repaired.", feed.Gaps)
	m.Counter("bus_malformed_packets", "Packets that made no sense.", feed.Malformed)
	m.Gauge("bus_live_sources", "Publishers heard, once for each group.", int64(feed.LiveSources))
	m.Gauge("bus_silent_sources", "Publishers that have gone silent, once for each group.", int64(feed.SilentSources))
}
