package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/demo"
)

func demoCommand() *cobra.Command {
	var options demo.Options
	var file string
	command := &cobra.Command{
		Use:   "demo",
		Short: "Watch a fast, a slow and a far reader share one market",
		Long: `Run a made-up market over the real bus and a real fan-out server, and watch three
clients: one keeps up, one can handle only a tenth of the feed, and one is at a second
site, behind gateways and a thin link. It prints the address of a price board, for a browser.

All of it runs in this process, on loopback and on free ports, so nothing reaches
the default bus or a running server. It ends with a summary: on Ctrl-C, after
--duration, or at the end of the tape.`,
		Example: `  spillway demo
  spillway demo --instruments 5000
  spillway demo --duration 10s
  spillway demo --file tape.jsonl --speed 20`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := cmp.Or(checkRate("speed", options.Speed), checkDemo(options)); err != nil {
				return err
			}
			if command.Flags().Changed("file") {
				if command.Flags().Changed("instruments") {
					return errors.New("--file has its own instruments; choose it or --instruments")
				}
				name, input, err := openInput(command, file)
				if err != nil {
					return failure(err)
				}
				defer input.Close()
				options.Tape, options.TapeName = input, name
			}
			if options.Tape == nil && !command.Flags().Changed("bandwidth") { // or the trades alone would fill the link
				options.Bandwidth = config.Size(float64(options.Bandwidth) * max(options.Speed, 1))
			}
			options.Logger = logger(command, slog.LevelError)
			return failure(demo.Run(command.Context(), command.OutOrStdout(), options))
		},
	}
	flags := command.Flags()
	flags.StringVar(&file, "file", "", "play this `FILE` of JSON lines in place of the made-up market")
	flags.IntVar(&options.Instruments, "instruments", demo.DefaultInstruments, "make up a market of `N` instruments, each with five levels of depth and trades")
	flags.Float64Var(&options.Speed, "speed", 1, "run the market or the file at `X` times its own pace")
	flags.TextVar(&options.Bandwidth, "bandwidth", demo.DefaultBandwidth, "give the link to the second site this `SIZE` a second, such as 100kB")
	flags.DurationVar(&options.Duration, "duration", 0, "end after this `DURATION`, such as 10s")
	return command
}

func checkDemo(o demo.Options) error {
	switch {
	case o.Speed == 0:
		return errors.New("--speed must be more than 0")
	case o.Instruments < 1 || o.Instruments > demo.MaxInstruments:
		return fmt.Errorf("--instruments must be from 1 to %d", demo.MaxInstruments)
	case o.Bandwidth < config.MinBandwidth:
		return fmt.Errorf("--bandwidth must be at least %d bytes a second", config.MinBandwidth)
	case o.Duration < 0:
		return errors.New("--duration must not be negative")
	}
	return nil
}
