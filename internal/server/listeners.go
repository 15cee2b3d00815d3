//go:build unix

package server

import (
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/stream"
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
			Farewell: farewell, Refused: s.refusedByTransport,
		})
	}
	d.acceptors.Store(&acceptors)
	return nil
}

// withReloadable returns the running listeners with what a reload can change of them.
func withReloadable(running, wanted []config.Listener) []config.Listener {
	running = slices.Clone(running)
	for i := range min(len(running), len(wanted)) {
		l, w := &running[i], wanted[i]
		l.Certificate, l.Key, l.ClientCA, l.RequireClientCertificate, l.Origins = w.Certificate, w.Key, w.ClientCA, w.RequireClientCertificate, w.Origins
		l.Anonymous, l.PlainPasswords = w.Anonymous, w.PlainPasswords
	}
	return running
}

func farewell(reason string) []byte {
	return stream.AppendGoodbye(nil, stream.Reason{Code: stream.CodeMalformed, Text: reason})
}

func (s *Server) refusedByTransport(remote string, why *transport.Refusal) {
	s.refusals.WithLabelValues(why.Label).Inc()
	s.noisy.warn("refused: "+why.Label, "client", remote, "why", why.Text)
}
