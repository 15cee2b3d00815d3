//go:build unix

// Package gateway is the frame of the gateway program: its listeners, its admin pages, reloading and
// stopping. Each protocol that it speaks is a package below this one.
package gateway

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/admin"
	"github.com/spillway/spillway/internal/daemon"
	"github.com/spillway/spillway/internal/gateway/links"
	"github.com/spillway/spillway/internal/transport"
)

// Gateway is a running gateway.
type Gateway struct {
	settings atomic.Pointer[config.Gateway]
	log      *slog.Logger
	refusals *refusals

	links       *links.Links
	door        daemon.Door
	acceptors   atomic.Pointer[[]*transport.Acceptor] // one for each listener
	connections atomic.Int64                          // accepted and still open
	admin       *http.Server
	adminAt     net.Listener

	stopping atomic.Bool
	shutdown func()
}

// Start starts a gateway with settings that have been checked.
func Start(settings *config.Gateway, log *slog.Logger) (*Gateway, error) {
	g := &Gateway{log: log, refusals: newRefusals(log)}
	g.shutdown = sync.OnceFunc(g.stop)
	if err := g.start(settings); err != nil {
		g.Shutdown()
		return nil, err
	}
	for _, url := range append(g.URLs(), "http://"+g.AdminAddress()) {
		log.Info("listening", "url", url)
	}
	return g, nil
}

func (g *Gateway) start(settings *config.Gateway) error {
	acceptors, plan, err := g.readFiles(settings)
	if err != nil {
		return err
	}
	g.settings.Store(settings)
	g.acceptors.Store(&acceptors)
	if err := g.door.Listen(settings.Listeners, g.refusals.log); err != nil {
		return err
	}
	if g.adminAt, err = net.Listen("tcp", settings.Admin.Listen); err != nil {
		return fmt.Errorf("admin: %w", err)
	}
	if g.links, err = links.Start(plan, g.log, g.refusals.report); err != nil {
		return err
	}
	g.admin = admin.Serve(g.adminAt, g, g.log)
	g.door.Open(g.receive)
	return nil
}

// Reload applies new links, limits, tokens and certificates.
// If any other setting differs it changes nothing, and the error names it.
func (g *Gateway) Reload(settings *config.Gateway) error {
	running, reachable := g.settings.Load(), *settings
	reachable.Bus, reachable.Admin, reachable.Site.Name, reachable.Site.Topics = running.Bus, running.Admin, running.Site.Name, running.Site.Topics
	reachable.Listeners = config.WithReloadable(running.Listeners, settings.Listeners)
	if err := config.RestartNeeded(reachable, *settings); err != nil {
		return err
	}
	acceptors, plan, err := g.readFiles(settings)
	if err != nil {
		return err
	}
	g.settings.Store(settings)
	g.acceptors.Store(&acceptors)
	g.links.Follow(plan)
	return nil
}

// Shutdown stops accepting, hands over to any other gateway of the site, and says goodbye on each link.
func (g *Gateway) Shutdown() { g.shutdown() }

func (g *Gateway) stop() {
	g.stopping.Store(true)
	g.door.Close()
	var err error
	if g.links != nil {
		err = g.links.Stop()
	}
	g.door.Wait()
	if g.admin != nil {
		err = errors.Join(err, g.admin.Close())
	} else if g.adminAt != nil {
		err = errors.Join(err, g.adminAt.Close())
	}
	if err != nil {
		g.log.Warn("while stopping", "error", err)
	}
}

// URLs returns the listeners' addresses, with the ports that they were given.
func (g *Gateway) URLs() []string { return g.door.URLs() }

// AdminAddress returns the host and port of /healthz, /readyz and /metrics.
func (g *Gateway) AdminAddress() string { return g.adminAt.Addr().String() }

// Links returns the links to other sites.
func (g *Gateway) Links() *links.Links { return g.links }

// Ready is closed once the cache has had its first refresh.
func (g *Gateway) Ready() <-chan struct{} { return g.links.Ready() }

// Readiness returns why the gateway should get no peers, or nil.
func (g *Gateway) Readiness() error { return admin.Readiness(g.stopping.Load(), g.Ready()) }

// Health returns why the gateway should be restarted, or nil.
func (g *Gateway) Health() error { return g.links.Health() }

// Describe sends nothing, which tells the registry to take the metrics as they come.
func (g *Gateway) Describe(chan<- *prometheus.Desc) {}

// Collect sends the gateway's metrics.
func (g *Gateway) Collect(out chan<- prometheus.Metric) {
	g.refusals.counts.Collect(out)
	m := admin.NewMetrics(out)
	g.door.Collect(m)
	g.links.Collect(m)
}
