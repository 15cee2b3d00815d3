// Package cli holds the commands of the spillway program.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime/debug"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
)

// The exit codes.
const (
	exitFailure    = 1
	exitUsage      = 2
	exitIncomplete = 3
)

// exitError is an error from a command that was well formed. Any other is one of usage.
type exitError struct {
	code int
	error
}

func failure(err error) error {
	if err == nil {
		return nil
	}
	return exitError{exitFailure, err}
}

// Run runs one command line and returns its exit code. The end of ctx stands for a signal.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:   "spillway",
		Short: "Publish, watch and try out Spillway's market data",
		Long: `Publish, watch and try out Spillway's market data.

Commands join a multicast bus, by default one that stays on this host, or with
--server connect to a fan-out server.`,
		Example: `  spillway demo
  spillway sub 'md.>'
  spillway pub md.xnas.AAPL bid=187.25 ask=187.27`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	root.AddCommand(demoCommand(), pubCommand(), subCommand(), snapCommand(), requestCommand(), passwdCommand(), usageCommand())
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	say(command, "%v", err)
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	command.PrintErrf("Run '%s --help' for usage.\n", command.CommandPath())
	return exitUsage
}

// say writes to standard error, with nothing in it that a terminal would act on.
func say(command *cobra.Command, format string, args ...any) {
	text := strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, fmt.Sprintf(format, args...))
	command.PrintErrln("spillway:", strings.TrimSpace(text))
}

func logger(command *cobra.Command, level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(command.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
}

// complete offers fixed words for a flag's value.
func complete(command *cobra.Command, flag string, words ...string) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}

// checkRate refuses what strconv takes for a number but cannot be a rate or a speed.
func checkRate(flag string, value float64) error {
	const most = 1e9
	if value >= 0 && value <= most {
		return nil
	}
	return fmt.Errorf("--%s must be from 0 to %.0f, not %v", flag, most, value)
}
