//go:build unix

package gateway

import (
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/spillway/spillway/internal/daemon"
	"github.com/spillway/spillway/internal/transport"
)

// A peer that is refused dials again for ever, so each host's reason is logged only this often.
const (
	remindAfter   = 10 * time.Minute
	maxRemembered = 1024
)

// refusals counts and logs the connections that the gateway has ended for a fault.
type refusals struct {
	counts *prometheus.CounterVec
	log    *daemon.NoisyLog

	mutex  sync.Mutex
	logged map[[2]string]time.Time // by host and text
}

func newRefusals(log *slog.Logger) *refusals {
	return &refusals{counts: daemon.NewRefusals(), log: daemon.NewNoisyLog(log), logged: map[[2]string]time.Time{}}
}

func (r *refusals) report(remote string, why *transport.Refusal) {
	r.counts.WithLabelValues(why.Label).Inc()
	if host, _, _ := net.SplitHostPort(remote); r.isNews([2]string{host, why.Text}) {
		r.log.Warn("refused: "+why.Label, "peer", remote, "why", why.Text)
	}
}

func (r *refusals) isNews(key [2]string) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if time.Since(r.logged[key]) < remindAfter {
		return false
	}
	if len(r.logged) >= maxRemembered {
		clear(r.logged)
	}
	r.logged[key] = time.Now()
	return true
}
