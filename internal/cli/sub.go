package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/config"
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
  spillway sub --server tls://md1:7700,tls://md2:7700 --user desk7 --fields bid,ask 'md.>'
  spillway sub --json --count 1000 '>' > tape.jsonl`,
		Args: patternArguments,
		RunE: s.run,
	}
	flags := command.Flags()
	flags.BoolVar(&s.json, "json", false, "print JSON lines, which pub --file reads")
	flags.Uint64Var(&s.count, "count", 0, "exit after `N` messages; notices do not count")
	flags.Float64Var(&s.request.MaxRate, "max-rate", 0, "have the server merge each topic's state to `R` changes a second")
	flags.BoolVar(&s.request.EveryTick, "every-tick", false, "have the server queue changes of state, and merge none")
	flags.StringSliceVar(&s.request.Fields, "fields", nil, "have the server send only the fields of these `NAMES`, given with commas")
	flags.TextVar(&s.bandwidth, "bandwidth", config.Size(0), "have the server send at most this `SIZE` a second, such as 100kB, and merge the rest")
	s.addFlags(command)
	return command
}

func (s *sub) checkFlags(command *cobra.Command) error {
	for _, flag := range []string{"max-rate", "fields", "bandwidth"} {
		if command.Flags().Changed(flag) && s.servers == nil {
			return fmt.Errorf("--%s needs --server: the bus gives every tick, whole", flag)
		}
	}
	for i, name := range s.request.Fields {
		s.request.Fields[i] = strings.TrimSpace(name)
	}
	switch {
	case command.Flags().Changed("fields") && (len(s.request.Fields) == 0 || slices.Contains(s.request.Fields, "")):
		return errors.New("--fields has an empty name")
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
	err := s.follow(ctx, command, following{Request: s.request, handle: func(d *message.Delivery) {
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
	}})
	return cmp.Or(failure(out.close()), err)
}
