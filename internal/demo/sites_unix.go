//go:build unix

package demo

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/gateway"
	"github.com/spillway/spillway/internal/server"
)

const (
	group    = "239.255.77.254" // not the default bus's, and the ports are free ones too
	freePort = "127.0.0.1:0"
	nearSite = "near"
)

func startSites(bandwidth config.Size, logger *slog.Logger) (*sites, error) {
	s := new(sites)
	if err := s.start(bandwidth, logger); err != nil {
		s.shutdown()
		return nil, err
	}
	return s, nil
}

func (s *sites) start(bandwidth config.Size, logger *slog.Logger) error {
	near, err := s.startSite(nearSite, nil, logger)
	if err != nil {
		return err
	}
	link := config.Link{URL: near.gateway.URLs()[0], Site: nearSite, Bandwidth: bandwidth}
	far, err := s.startSite("far", []config.Link{link}, logger)
	if err != nil {
		return err
	}
	s.bus, s.url, s.farURL = near.settings.Bus, near.server.URLs()[0], far.server.URLs()[0]
	s.page = strings.Replace(near.server.URLs()[1], "ws", "http", 1) + "/"
	s.widen = func() error {
		link.Bandwidth = 0
		far.settings.Links = []config.Link{link}
		return far.gateway.Reload(new(far.settings))
	}
	for _, site := range []*site{near, far} {
		<-site.server.Ready()
		<-site.gateway.Ready()
	}
	if !await(func() bool { return far.gateway.Links().Figures()[nearSite].Up }) {
		return errors.New("the gateways did not link the two sites")
	}
	return nil
}

type site struct {
	server   *server.Server
	gateway  *gateway.Gateway
	settings config.Gateway
}

func (s *sites) startSite(name string, links []config.Link, logger *slog.Logger) (*site, error) {
	// Holding the port on loopback keeps it from other programs, and leaves it free on the group's address.
	holder, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	s.stops = append(s.stops, func() { holder.Close() })
	bus := config.Bus{URL: fmt.Sprintf("udp://%s:%d", group, holder.LocalAddr().(*net.UDPAddr).Port)}

	made := &site{settings: *config.DefaultGateway()}
	made.settings.Bus, made.settings.Admin.Listen, made.settings.Listeners = bus, freePort, []config.Listener{{URL: "wan://" + freePort}}
	made.settings.Site.Name, made.settings.Links = name, links
	if made.gateway, err = gateway.Start(new(made.settings), logger); err != nil {
		return nil, err
	}
	s.stops = append(s.stops, made.gateway.Shutdown)

	fanout := config.DefaultFanout()
	fanout.Bus, fanout.Admin.Listen, fanout.Listeners = bus, freePort, []config.Listener{{URL: "tcp://" + freePort}, {URL: "ws://" + freePort}}
	fanout.Server.Loops, fanout.Server.Drain = 1, config.Duration(frameInterval)
	if made.server, err = server.Start(fanout, logger); err != nil {
		return nil, err
	}
	s.stops = append(s.stops, made.server.Shutdown)
	return made, nil
}
