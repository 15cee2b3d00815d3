//go:build unix

package server

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/internal/session"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

// Reload applies new limits, users, roles and certificates.
// If any other setting differs it changes nothing, and the error names it.
func (s *Server) Reload(settings *config.Fanout) error {
	fixed := *s.settings.Load()
	fixed.Limits, fixed.Users, fixed.Roles, fixed.JWT = settings.Limits, settings.Users, settings.Roles, settings.JWT
	fixed.Listeners = config.WithReloadable(fixed.Listeners, settings.Listeners)
	if err := config.RestartNeeded(fixed, *settings); err != nil {
		return err
	}
	useFiles, err := s.source.reload(settings)
	if err != nil {
		return fmt.Errorf("upstream: %w", err)
	}
	acceptors := s.door.acceptors.Load()
	if err := s.door.configure(s, settings); err != nil {
		return err
	}
	if err := s.authority.Reload(settings); err != nil {
		s.door.acceptors.Store(acceptors)
		return err
	}
	useFiles()
	s.settings.Store(settings)
	s.tellShards(func(shard *shard) {
		shard.configure(settings)
		now := time.Now()
		for _, c := range slices.Backward(shard.connections) {
			c.reviewRights(now)
		}
	})
	return nil
}

// ReopenAudit opens the audit log again, after it has been rotated.
func (s *Server) ReopenAudit() error { return s.audit.Reopen() }

func (s *shard) configure(settings *config.Fanout) {
	limits, maxMessage := settings.Limits, cmp.Or(int(settings.Bus.MaxMessage), message.DefaultMaxSize)
	largest := maxMessage
	if len(settings.Upstream.URLs) > 0 { // the upstream's own limit holds
		largest = bus.LargestMaxMessage
	}
	share := func(total config.Size) int64 { return max(int64(total)/int64(s.shares), 1) }
	var supplier fanout.Supplier
	if s.source != nil {
		supplier = s.source.supplier()
	}
	topics := patternsOf(settings)
	s.engine.Configure(fanout.Config{
		Epoch: s.server.epoch, Supplier: supplier, Bus: len(settings.Upstream.URLs) == 0,
		ResumeBytes: max(int64(limits.ResumeBytes), 1), ResumeWindow: max(time.Duration(limits.ResumeWindow), 1),
		Cache: cache.Config{
			Topics: limits.CachedTopics, Bytes: share(limits.CachedBytes), MaxRecord: largest,
			StaleRetention: time.Duration(settings.Server.StaleRetention),
			SilentAfter:    time.Duration(settings.Bus.SilentAfter), Relay: len(settings.Upstream.URLs) > 0,
			Wanted: func(topic string) bool {
				return slices.ContainsFunc(topics, func(pattern string) bool { return message.Match(pattern, topic) })
			},
		},
		Subscriptions: limits.Subscriptions, TopicsPerClient: min(limits.TopicsPerClient, stream.MaxChannel),
		QueuedPerClient: int64(limits.QueuedPerClient), QueuedTotal: share(limits.QueuedTotal),
	})
	s.sessions = session.Config{
		Heartbeat: time.Duration(settings.Server.Heartbeat), Handshake: time.Duration(limits.Handshake), Silence: time.Duration(limits.ClientSilence),
		RequestRate: limits.RequestRate, MaxMessage: maxMessage,
		// Slot numbers lengthen a record of tiny fields, and an update may also remove as many as it sets.
		MaxFrame: 4*largest + 64<<10,
	}
}
