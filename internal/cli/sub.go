package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/message"
)

type sub struct {
	endpoint
	request client.Request
	json    bool
	count   uint64
}

func subCommand() *cobra.Command {
	var s sub
	command := &cobra.Command{
		Use:   "sub PATTERN...",
		Short: "Print current images, then every change",
		Long: `Print the current images of the matching topics, a snapshot-end notice, and then
changes, events and notices as they arrive, until signalled.

In a pattern, * is one segment and a final > is one or more. If the output is
read slowly, a server merges changes of state; it never merges events.`,
		Example: `  spillway sub 'md.>' 'trades.*.AAPL'
  spillway sub --server tcp://127.0.0.1:7700 --max-rate 2 'md.>'
  spillway sub --json --count 1000 '>' > tape.jsonl`,
		Args: patternArguments,
		RunE: s.run,
	}
	flags := command.Flags()
	flags.BoolVar(&s.json, "json", false, "print JSON lines, which pub --file reads")
	flags.Uint64Var(&s.count, "count", 0, "exit after `N` messages; notices do not count")
	flags.Float64Var(&s.request.MaxRate, "max-rate", 0, "have the server merge each topic's state to `R` changes a second")
	flags.BoolVar(&s.request.EveryTick, "every-tick", false, "have the server queue changes of state, and merge none")
	s.addFlags(command)
	return command
}

func (s *sub) checkFlags(command *cobra.Command) error {
	switch {
	case s.request.MaxRate != 0 && s.server == "":
		return errors.New("--max-rate needs --server: a server merges changes, and the bus gives every tick")
	case s.request.MaxRate != 0 && s.request.EveryTick:
		return errors.New("--max-rate merges changes and --every-tick forbids that; choose one")
	case s.count == 0 && command.Flags().Changed("count"):
		return errors.New("--count must be at least 1")
	}
	return checkRate("max-rate", s.request.MaxRate)
}

func (s *sub) run(command *cobra.Command, patterns []string) error {
	if err := s.checkFlags(command); err != nil {
		return err
	}
	s.request.Patterns = patterns
	ctx, stop := context.WithCancel(command.Context())
	defer stop()
	format := new(textFormat).appendDelivery
	if s.json {
		format = (*message.Delivery).AppendJSON
	}
	out := newOutput(command.Context(), command.OutOrStdout(), stop)
	var line []byte
	var messages uint64
	err := s.follow(ctx, command, s.request, func(d *message.Delivery) {
		if ctx.Err() != nil {
			return
		}
		line = append(format(d, line[:0]), '\n')
		out.write(line)
		if d.Notice == 0 {
			if messages++; messages == s.count {
				stop()
			}
		}
	})
	return cmp.Or(failure(out.close()), err)
}
