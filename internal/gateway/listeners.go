//go:build unix

package gateway

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/daemon"
	"github.com/spillway/spillway/internal/gateway/links"
	"github.com/spillway/spillway/internal/transport"
)

// Beyond the limit on links this many may shake hands, so that a few that stall keep no peer out. Any more are just closed.
const maxHandshakes = 256

// readFiles reads every certificate and token, so that nothing can fail once they are put to use.
func (g *Gateway) readFiles(settings *config.Gateway) (acceptors []*transport.Acceptor, plan *links.Plan, err error) {
	secure := make([]*tls.Config, len(settings.Listeners))
	for i, l := range settings.Listeners {
		if secure[i], err = l.TLS(); err != nil {
			return nil, nil, fmt.Errorf("listener %s: %w", l.URL, err)
		}
		acceptors = append(acceptors, &transport.Acceptor{
			Scheme: transport.Scheme(l.Scheme()), TLS: transport.ServerTLS(secure[i]), Timeout: time.Duration(settings.Site.Silence),
			Farewell: daemon.Farewell, Refused: g.refusals.report,
		})
	}
	plan, err = links.NewPlan(settings, secure)
	return acceptors, plan, err
}

func (g *Gateway) receive(ctx context.Context, socket *net.TCPConn, listener int) {
	if limit := g.settings.Load().Limits.Links; g.connections.Add(1)-maxHandshakes > int64(limit) {
		g.connections.Add(-1)
		why := fmt.Sprintf("%d connections are open beyond the limit of %d (limits.links)", maxHandshakes, limit)
		g.refusals.report(socket.RemoteAddr().String(), &transport.Refusal{Label: links.RefusedLinks, Text: why})
		socket.Close()
		return
	}
	g.door.Go(func() {
		defer g.connections.Add(-1)
		if layers, ok := (*g.acceptors.Load())[listener].Accept(ctx, socket); ok {
			g.links.Serve(socket, layers, listener)
		}
	})
}
