package bus

import "net/netip"

// PublisherStats counts what a [Publisher] has done.
type PublisherStats struct {
	Messages       uint64 // published
	Packets, Bytes uint64 // sent for the first time, refreshes included
	Unsent         uint64 // packets that the kernel refused
	Topics         int    // remembered
	Refreshes      uint64

	RepairRequests             uint64
	RepairPackets, RepairBytes uint64
	TooLate                    uint64      // requests for what had left the window
	Requesters                 []Requester // those with the most requests first

	Malformed uint64 // packets that made no sense
	Foreign   uint64 // packets from networks that are not answered
}

// Requester is a receiver that has asked for repairs.
type Requester struct {
	Address  netip.AddrPort // its [FeedStats.Address]
	Requests uint64
	Packets  uint64 // sent again at its request
}

// Stats returns the counts so far.
func (p *Publisher) Stats() PublisherStats {
	p.mu.Lock()
	s, foreign := p.core.Stats(), p.foreign.Load()
	p.mu.Unlock()
	stats := PublisherStats{
		Messages: s.Messages, Packets: s.Sent.Packets, Bytes: s.Sent.Bytes, Unsent: p.conn.Losses().Unsent,
		Topics: s.Topics, Refreshes: s.Refreshes,
		RepairRequests: s.RepairRequests, RepairPackets: s.Repaired.Packets, RepairBytes: s.Repaired.Bytes, TooLate: s.Gone,
		Malformed: s.Malformed, Foreign: foreign,
	}
	for _, asker := range s.Askers {
		stats.Requesters = append(stats.Requesters, Requester(asker))
	}
	return stats
}

// FeedStats counts what a [Feed] or a [Subscription] has seen, as of its last batch.
type FeedStats struct {
	Address netip.AddrPort // from which it asks for repairs

	Packets, Bytes uint64
	Messages       uint64 // of every topic in the groups joined, refreshes included
	RepairRequests uint64
	Gaps           uint64
	LostBlocks     uint64 // in those gaps; a block is a message, a fragment of one, a mark or padding
	Malformed      uint64
	KernelDrops    uint64 // datagrams that found a receive buffer full, on Linux; with offload one holds many packets

	Buffered                   int64 // bytes that wait for a repair, or for the rest of their message
	LiveSources, SilentSources int   // a source is one publisher on one group
	Behind                     bool  // some source has gone unheard or unrepaired for over a third of a second
}

// Stats returns the counts so far. It may be called from anywhere, the sink included.
func (f *Feed) Stats() FeedStats {
	f.mu.Lock()
	s := f.stats
	f.mu.Unlock()
	return FeedStats{
		Address: f.conn.Address(), Packets: s.Packets, Bytes: s.Bytes, Messages: s.Messages,
		RepairRequests: s.RepairRequests, Gaps: s.Gaps, LostBlocks: s.LostBlocks, Malformed: s.Malformed,
		KernelDrops: f.conn.Losses().Dropped, Buffered: s.Buffered, LiveSources: s.LiveSources, SilentSources: s.SilentSources, Behind: s.Behind,
	}
}
