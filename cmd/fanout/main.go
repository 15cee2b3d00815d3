//go:build unix

// Command fanout serves the topics of a multicast bus to many clients.
package main

import (
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/server"
)

const gcPercent = 40

func main() {
	var file string
	var check bool
	command := &cobra.Command{
		Use:   "fanout",
		Short: "Serve the topics of a multicast bus to many clients",
		Long: `Serve the topics of a multicast bus to many clients.

With no file it joins the default bus on loopback, takes clients at tcp://127.0.0.1:7700
and ws://127.0.0.1:7708, serves the price board at http://127.0.0.1:7708, and serves
/healthz, /readyz and /metrics at 127.0.0.1:7780.

SIGHUP reloads limits, users, roles and certificates. SIGTERM moves the clients away and exits.`,
		Example:       "  fanout\n  fanout --config fanout.toml --check",
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(command *cobra.Command, _ []string) error {
			load := func() (*config.Fanout, error) { return config.LoadFanout(file) }
			if !command.Flags().Changed("config") {
				load = func() (*config.Fanout, error) { return config.DefaultFanout(), nil }
			}
			settings, err := load()
			if err != nil {
				return err
			}
			if check {
				fmt.Println("the configuration is valid")
				return nil
			}
			return serve(settings, load)
		},
	}
	command.Flags().StringVar(&file, "config", "", "read the settings from a TOML `FILE`")
	command.Flags().BoolVar(&check, "check", false, "check the settings and exit")
	if err := command.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serve(settings *config.Fanout, load func() (*config.Fanout, error)) error {
	stop, reload := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, os.Interrupt)
	signal.Notify(reload, syscall.SIGHUP)

	// Delivering allocates nothing, so collections are rare and closer ones cost little.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	s, err := server.Start(settings, log)
	if err != nil {
		return err
	}
	// A loop keeps its processor through a long turn and while it waits in the kernel.
	// Without spare ones the bus would go unread meanwhile, even on a single core.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), s.Loops()+2))
	for {
		select {
		case <-reload:
			if err := s.ReopenAudit(); err != nil {
				log.Error("the audit log was not opened again", "error", err)
			}
			if settings, err = load(); err == nil {
				err = s.Reload(settings)
			}
			if err != nil {
				log.Error("not reloaded", "error", err)
			} else {
				log.Info("reloaded")
			}
		case <-stop:
			signal.Stop(stop) // a second one ends the process at once
			log.Info("draining")
			s.Shutdown()
			log.Info("stopped")
			return nil
		}
	}
}
