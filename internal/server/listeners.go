//go:build unix

package server

import (
	"fmt"
	"net"
	"os"
	"time"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/daemon"
	"github.com/spillway/spillway/internal/transport"
	"github.com/spillway/spillway/web"
)

// configure reads the listeners' files, for the handshakes that begin from now on. If one is bad it changes nothing.
func (d *door) configure(s *Server, settings *config.Fanout) error {
	var acceptors []*transport.Acceptor
	machine, _ := os.Hostname() // without it, that name must be among the origins
	for _, l := range settings.Listeners {
		secure, err := l.TLS()
		if err != nil {
			return fmt.Errorf("listener %s: %w", l.URL, err)
		}
		host, _, _ := net.SplitHostPort(l.Address())
		acceptors = append(acceptors, &transport.Acceptor{
			Scheme: transport.Scheme(l.Scheme()), TLS: transport.ServerTLS(secure), Timeout: time.Duration(settings.Limits.Handshake),
			Subprotocols: []string{transport.Subprotocol}, Origins: l.Origins, Names: []string{host, machine},
			MaxFrame: 2 * int(settings.Bus.MaxMessage), Files: web.Files,
			Farewell: daemon.Farewell, Refused: s.refusedByTransport,
		})
	}
	d.acceptors.Store(&acceptors)
	return nil
}

func (s *Server) refusedByTransport(remote string, why *transport.Refusal) {
	s.refusals.WithLabelValues(why.Label).Inc()
	s.noisy.Warn("refused: "+why.Label, "client", remote, "why", why.Text)
}
