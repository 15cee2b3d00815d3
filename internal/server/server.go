//go:build unix

// Package server is the fan-out server: it joins a bus, or an upstream server, to event loops, and those to listeners.
//
// One goroutine reads the bus and copies each batch into the inbox of every shard. A shard
// is an event loop with a delivery engine of its own, cache included, so shards share
// nothing while they deliver. Each keeps the order of the bus.
package server

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/admin"
	"github.com/spillway/spillway/internal/audit"
	"github.com/spillway/spillway/internal/auth"
	"github.com/spillway/spillway/internal/daemon"
)

// Server is a running fan-out server.
type Server struct {
	settings atomic.Pointer[config.Fanout]
	log      *slog.Logger
	noisy    *daemon.NoisyLog

	epoch     uint64
	authority *auth.Authority
	logins    logins
	audit     *audit.Log // nil if there is none

	refusalRecords *rate.Limiter
	unrecorded     atomic.Uint64 // refused log-ins

	source  source
	shards  []*shard
	door    door
	admin   *http.Server
	adminAt net.Listener

	unsynced atomic.Int32 // shards that await their first refresh
	ready    chan struct{}
	stopping atomic.Bool
	shutdown func()
	refusals *prometheus.CounterVec
}

// loopsFor returns the number of event loops for some settings. By default the other half
// of the cores is left to the kernel's network stack and to reading the bus.
func loopsFor(settings *config.Fanout) int {
	if settings.Server.Loops > 0 {
		return settings.Server.Loops
	}
	const most = 4 // each loop holds a copy of the cache
	return min(max(runtime.GOMAXPROCS(0)/2, 1), most)
}

// Start starts a server with settings that have been checked.
func Start(settings *config.Fanout, log *slog.Logger) (*Server, error) {
	s := &Server{log: log, noisy: daemon.NewNoisyLog(log), ready: make(chan struct{}), refusals: daemon.NewRefusals()}
	s.epoch, s.logins.byUser, s.logins.knocked = rand.Uint64(), map[string]int{}, map[string]time.Time{}
	s.refusalRecords = rate.NewLimiter(refusalsPerSecond, refusalsPerSecond)
	s.settings.Store(settings)
	s.shutdown = sync.OnceFunc(s.stop)
	if err := s.start(settings); err != nil {
		s.Shutdown()
		return nil, err
	}
	for _, url := range append(s.URLs(), "http://"+s.AdminAddress()) {
		log.Info("listening", "url", url)
	}
	return s, nil
}

func (s *Server) start(settings *config.Fanout) (err error) {
	if err := s.door.listen(s, settings); err != nil {
		return err
	}
	if s.adminAt, err = net.Listen("tcp", settings.Admin.Listen); err != nil {
		return fmt.Errorf("admin: %w", err)
	}
	if s.authority, err = auth.New(settings, s.log); err != nil {
		return err
	}
	if s.audit, err = audit.Open(settings.Audit.File, s.log); err != nil {
		return err
	}
	count := loopsFor(settings)
	s.unsynced.Store(int32(count))
	for index := range count {
		shard, err := startShard(s, index, count)
		if err != nil {
			return fmt.Errorf("event loop: %w", err)
		}
		s.shards = append(s.shards, shard)
	}
	open := s.openBus
	if len(settings.Upstream.URLs) > 0 {
		open = s.openUpstream
	}
	source, err := open(settings)
	if err != nil {
		return err
	}
	s.source = source
	s.tellShards(func(shard *shard) {
		shard.source = source
		shard.configure(settings)
	})
	s.admin = admin.Serve(s.adminAt, s, s.log)
	s.door.open(s)
	return nil
}

// URLs returns the listeners' addresses, with the ports that they were given.
func (s *Server) URLs() []string { return s.door.URLs() }

// Loops returns the number of event loops.
func (s *Server) Loops() int { return len(s.shards) }

// AdminAddress returns the host and port of /healthz, /readyz and /metrics.
func (s *Server) AdminAddress() string { return s.adminAt.Addr().String() }

// Ready is closed once the cache has had its first refresh.
func (s *Server) Ready() <-chan struct{} { return s.ready }

func (s *Server) shardSynced() {
	if s.unsynced.Add(-1) == 0 {
		s.log.Info("ready")
		close(s.ready)
	}
}

// Readiness returns why the server should get no clients, or nil.
func (s *Server) Readiness() error { return admin.Readiness(s.stopping.Load(), s.ready) }

// Health returns an error if an event loop does not answer.
func (s *Server) Health() error {
	_, err := askShards(s, func(*shard) struct{} { return struct{}{} })
	return err
}
