//go:build unix

package server

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/admin"
)

type shardStats struct {
	fanout.Stats
	turns, inboxFull uint64
	busySeconds      float64
}

func (s *shard) stats() shardStats {
	return shardStats{s.engine.Stats(), s.turns, s.inbox.timesFull(), s.busy.Seconds()}
}

// Describe sends nothing, which tells the registry to take the metrics as they come.
func (s *Server) Describe(chan<- *prometheus.Desc) {}

// Collect sends the server's metrics.
func (s *Server) Collect(out chan<- prometheus.Metric) {
	s.refusals.Collect(out)
	m := admin.NewMetrics(out)
	s.door.Collect(m)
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
	m.Gauge("loops", "Event loops.", int64(len(shards)))
	m.Counter("loop_turns", "Turns of the event loops.", total.turns)
	m.Send(prometheus.CounterValue, "loop_busy_seconds_total", "Time that the event loops spent in turns.", total.busySeconds)
	m.Counter("loop_inbox_full", "Times that the bus had to wait for an event loop.", total.inboxFull)
	collectEngine(m, total.Stats)
}

func collectEngine(m admin.Metrics, s fanout.Stats) {
	m.Gauge("clients", "Clients connected.", int64(s.Clients))
	m.Gauge("clients_behind", "Clients with a backlog.", int64(s.Behind))
	m.Gauge("subscriptions", "Patterns subscribed to.", int64(s.Subscriptions))
	m.Gauge("queued_bytes", "Memory of the events and ticks that wait for clients.", s.QueuedBytes)
	m.Gauge("resume_bytes", "Memory of the recent events that are kept for clients that come back.", s.HistoryBytes)

	m.Counter("matched", "Messages that matched a subscription.", s.Account.Matched)
	m.Counter("delivered", "Matched messages that were written.", s.Account.Delivered)
	m.Counter("merged", "Matched messages that a later change overtook.", s.Account.Merged)
	m.Counter("withheld", "Matched messages that expired or were revoked, or whose subscription ended first.", s.Account.Withheld)
	m.Counter("lost", "Matched messages dropped from a full queue, and reported.", s.Account.Lost)
	m.Gauge("pending", "Matched messages that wait.", int64(s.Account.Pending))
	m.Counter("lost_upstream", "Events that clients were told never reached this server.", s.Account.LostUpstream)

	m.Cache(s.Cache)
}

func (b *busSource) collect(m admin.Metrics) {
	feed := b.feed.Stats()
	m.Feed(feed)
	m.Counter("bus_kernel_drops", "Datagrams that found the receive buffer full.", feed.KernelDrops)
}
