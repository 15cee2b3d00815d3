//go:build unix

package server

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/spillway/spillway/fanout"
)

const prefix = "spillway_"

func newRefusals() *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: prefix + "refusals_total", Help: "Connections and subscriptions refused, by limit or fault.",
	}, []string{"reason"})
}

type shardStats struct {
	fanout.Stats
	turns, inboxFull uint64
	busySeconds      float64
}

func (s *shard) stats() shardStats {
	return shardStats{s.engine.Stats(), s.turns, s.inbox.timesFull(), s.busy.Seconds()}
}

// metrics sends values that were read elsewhere.
type metrics chan<- prometheus.Metric

func (m metrics) send(kind prometheus.ValueType, name, help string, value float64) {
	m <- prometheus.MustNewConstMetric(prometheus.NewDesc(prefix+name, help, nil, nil), kind, value)
}

func (m metrics) counter(name, help string, value uint64) {
	m.send(prometheus.CounterValue, name+"_total", help, float64(value))
}

func (m metrics) gauge(name, help string, value int64) {
	m.send(prometheus.GaugeValue, name, help, float64(value))
}

func (m metrics) seconds(name, help string, value time.Duration) {
	m.send(prometheus.GaugeValue, name+"_seconds", help, value.Seconds())
}

// Describe sends nothing, which tells the registry to take the metrics as they come.
func (s *Server) Describe(chan<- *prometheus.Desc) {}

// Collect sends the server's metrics.
func (s *Server) Collect(out chan<- prometheus.Metric) {
	s.refusals.Collect(out)
	m := metrics(out)
	m.counter("accept_errors", "Connections that could not be accepted, as when descriptors run out.", s.door.errors.Load())
	s.source.collect(m)
	shards, err := askShards(s, (*shard).stats)
	if err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}
	total := shards[0] // every cache holds the same, so only their bytes add up
	for _, shard := range shards[1:] {
		total.Account.Add(shard.Account)
		total.Clients += shard.Clients
		total.Behind += shard.Behind
		total.Subscriptions += shard.Subscriptions
		total.QueuedBytes += shard.QueuedBytes
		total.HistoryBytes += shard.HistoryBytes
		total.Cache.Bytes += shard.Cache.Bytes
		total.turns += shard.turns
		total.inboxFull += shard.inboxFull
		total.busySeconds += shard.busySeconds
	}
	m.gauge("loops", "Event loops.", int64(len(shards)))
	m.counter("loop_turns", "Turns of the event loops.", total.turns)
	m.send(prometheus.CounterValue, "loop_busy_seconds_total", "Time that the event loops spent in turns.", total.busySeconds)
	m.counter("loop_inbox_full", "Times that the bus had to wait for an event loop.", total.inboxFull)
	collectEngine(m, total.Stats)
}

func collectEngine(m metrics, s fanout.Stats) {
	m.gauge("clients", "Clients connected.", int64(s.Clients))
	m.gauge("clients_behind", "Clients with a backlog.", int64(s.Behind))
	m.gauge("subscriptions", "Patterns subscribed to.", int64(s.Subscriptions))
	m.gauge("queued_bytes", "Memory of the events and ticks that wait for clients.", s.QueuedBytes)
	m.gauge("resume_bytes", "Memory of the recent events that are kept for clients that come back.", s.HistoryBytes)

	m.counter("matched", "Messages that matched a subscription.", s.Account.Matched)
	m.counter("delivered", "Matched messages that were written.", s.Account.Delivered)
	m.counter("merged", "Matched messages that a later change overtook.", s.Account.Merged)
	m.counter("withheld", "Matched messages that expired or were revoked, or whose subscription ended first.", s.Account.Withheld)
	m.counter("lost", "Matched messages dropped from a full queue, and reported.", s.Account.Lost)
	m.gauge("pending", "Matched messages that wait.", int64(s.Account.Pending))
	m.counter("lost_upstream", "Events that clients were told never reached this server.", s.Account.LostUpstream)

	m.gauge("cache_topics", "Topics cached, once for each publisher.", int64(s.Cache.Topics))
	m.gauge("cache_stale_topics", "Topics whose state is stale.", int64(s.Cache.StaleTopics))
	m.gauge("cache_bytes", "Memory of the caches.", s.Cache.Bytes)
	m.counter("cache_refused", "Messages for which the cache had no room.", s.Cache.Refused)
	m.counter("bus_lost_events", "Events known to be lost on the bus.", s.Cache.LostEvents)
	m.counter("bus_malformed_messages", "Messages from the bus that made no sense.", s.Cache.Malformed)
}

func (b *busSource) collect(m metrics) {
	feed := b.feed.Stats()
	m.counter("bus_packets", "Packets received.", feed.Packets)
	m.counter("bus_bytes", "Bytes received.", feed.Bytes)
	m.counter("bus_messages", "Messages received, refreshes included.", feed.Messages)
	m.counter("bus_repair_requests", "Requests for lost packets.", feed.RepairRequests)
	m.counter("bus_gaps", "Losses that could not be repaired.", feed.Gaps)
	m.counter("bus_malformed_packets", "Packets that made no sense.", feed.Malformed)
	m.counter("bus_kernel_drops", "Datagrams that found the receive buffer full.", feed.KernelDrops)
	m.gauge("bus_live_sources", "Publishers heard, once for each group.", int64(feed.LiveSources))
	m.gauge("bus_silent_sources", "Publishers that have gone silent, once for each group.", int64(feed.SilentSources))
}
