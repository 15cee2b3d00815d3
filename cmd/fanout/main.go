//go:build unix

// Command fanout serves the topics of a multicast bus to many clients.
package main

import (
	"log/slog"
	"runtime"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/daemon"
	"github.com/spillway/spillway/internal/server"
)

const help = `Serve the topics of a multicast bus to many clients.

With no file it joins the default bus on loopback, takes clients at tcp://127.0.0.1:7700
and ws://127.0.0.1:7708, serves the price board at http://127.0.0.1:7708, and serves
/healthz, /readyz and /metrics at 127.0.0.1:7780.

SIGHUP reloads limits, users, roles and certificates. SIGTERM moves the clients away and exits.`

func main() {
	daemon.Program[config.Fanout]{Name: "fanout", Help: help, Default: config.DefaultFanout, Load: config.LoadFanout, Start: start}.Main()
}

func start(settings *config.Fanout, log *slog.Logger) (daemon.Server[config.Fanout], error) {
	s, err := server.Start(settings, log)
	if err != nil {
		return nil, err
	}
	// A loop keeps its processor through a long turn and while it waits in the kernel.
	// Without spare ones the bus would go unread meanwhile, even on a single core.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), s.Loops()+2))
	return s, nil
}
