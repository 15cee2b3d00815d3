// Package daemon is what the servers share as programs: flags, signals, listeners and logging.
package daemon

import (
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
)

// Delivering allocates nothing, so collections are rare and closer ones cost little.
const gcPercent = 40

// Server is a running server with settings of type S.
type Server[S any] interface {
	// Reload applies all of the settings, or none.
	Reload(*S) error
	Shutdown()
}

// auditor is a server with a log file, which SIGHUP opens again even if the settings are bad.
type auditor interface{ ReopenAudit() error }

// Program is a server as a command.
type Program[S any] struct {
	Name, Help string
	Default    func() *S
	Load       func(file string) (*S, error)
	Start      func(*S, *slog.Logger) (Server[S], error)
}

// Main reads the command line and serves until a signal ends it. If that fails it exits with 1.
func (p Program[S]) Main() {
	var file string
	var check bool
	command := &cobra.Command{
		Use:           p.Name,
		Long:          p.Help,
		Example:       fmt.Sprintf("  %[1]s\n  %[1]s --config %[1]s.toml --check", p.Name),
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(command *cobra.Command, _ []string) error {
			load := func() (*S, error) { return p.Load(file) }
			if !command.Flags().Changed("config") {
				load = func() (*S, error) { return p.Default(), nil }
			}
			settings, err := load()
			if err != nil {
				return err
			}
			if check {
				fmt.Println("the configuration is valid")
				return nil
			}
			return p.serve(settings, load)
		},
	}
	command.Flags().StringVar(&file, "config", "", "read the settings from a TOML `FILE`")
	command.Flags().BoolVar(&check, "check", false, "check the settings and exit")
	if err := command.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (p Program[S]) serve(settings *S, load func() (*S, error)) error {
	stop, hangUp := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, os.Interrupt)
	signal.Notify(hangUp, syscall.SIGHUP)

	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	server, err := p.Start(settings, log)
	if err != nil {
		return err
	}
	for {
		select {
		case <-hangUp:
			reload(server, load, log)
		case <-stop:
			signal.Stop(stop) // a second one ends the process at once
			log.Info("draining")
			server.Shutdown()
			log.Info("stopped")
			return nil
		}
	}
}

func reload[S any](server Server[S], load func() (*S, error), log *slog.Logger) {
	if server, ok := server.(auditor); ok {
		if err := server.ReopenAudit(); err != nil {
			log.Error("the audit log was not opened again", "error", err)
		}
	}
	settings, err := load()
	if err == nil {
		err = server.Reload(settings)
	}
	if err != nil {
		log.Error("not reloaded", "error", err)
	} else {
		log.Info("reloaded")
	}
}
