//go:build unix

// Command gateway links a multicast bus to those of other sites.
package main

import (
	"log/slog"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/daemon"
	"github.com/spillway/spillway/internal/gateway"
)

const help = `Link a multicast bus to those of other sites.

With no file it joins the default bus on loopback, takes other gateways at
wan://127.0.0.1:7710, and serves /healthz, /readyz and /metrics at 127.0.0.1:7781.

SIGHUP reloads links, limits, tokens and certificates. SIGTERM hands over to the
site's other gateway, if it has one, and exits.`

func main() {
	daemon.Program[config.Gateway]{Name: "gateway", Help: help, Default: config.DefaultGateway, Load: config.LoadGateway, Start: start}.Main()
}

func start(settings *config.Gateway, log *slog.Logger) (daemon.Server[config.Gateway], error) {
	return gateway.Start(settings, log)
}
