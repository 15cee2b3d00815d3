package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/message"
)

type snap struct {
	endpoint
	json    bool
	timeout time.Duration
}

func snapCommand() *cobra.Command {
	var s snap
	command := &cobra.Command{
		Use:   "snap PATTERN...",
		Short: "Print the current images and exit",
		Long: `Print the current images of the matching topics, sorted by topic, and exit.

A server answers from its cache; on a bus, only running publishers answer.
If topics may be missing, snap prints what it has, says so and exits with 3.`,
		Example: `  spillway snap --server tcp://127.0.0.1:7700 'md.>'
  spillway snap --json '>' > state.jsonl`,
		Args: patternArguments,
		RunE: s.run,
	}
	command.Flags().BoolVar(&s.json, "json", false, "print JSON lines, which pub --file reads")
	command.Flags().DurationVar(&s.timeout, "timeout", 30*time.Second, "wait at most this `DURATION` for the whole snapshot")
	s.addFlags(command)
	return command
}

func (s *snap) run(command *cobra.Command, patterns []string) error {
	if s.timeout <= 0 {
		return errors.New("--timeout must be more than 0")
	}
	got := snapshot{images: map[string]*message.Delivery{}}
	f := following{Request: client.Request{Patterns: patterns}, snapshotOnly: true, timeout: s.timeout, handle: got.take}
	if err := s.follow(command.Context(), command, f); err != nil {
		return err
	}
	got.mu.Lock()
	defer got.mu.Unlock()
	if err := got.print(command.OutOrStdout(), s.json); err != nil {
		return failure(err)
	}
	for _, name := range got.denied {
		say(command, "not entitled to %s", name)
	}
	var why string
	switch {
	case got.incomplete:
		why = "a source did not answer in time"
	case got.ended && len(got.images) == 0:
		say(command, "no matching topic has state")
		return nil
	case got.ended:
		return nil
	case command.Context().Err() == nil:
		why = fmt.Sprintf("it had not ended after the --timeout of %s", s.timeout)
	default:
		why = "signalled before its end"
	}
	return exitError{exitIncomplete, fmt.Errorf("the snapshot is incomplete, so topics may be missing: %s", why)}
}

// snapshot gathers images, and folds in the changes that come with them.
type snapshot struct {
	mu                sync.Mutex
	images            map[string]*message.Delivery
	denied            []string
	ended, incomplete bool
}

func (s *snapshot) take(d *message.Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case d.Notice == message.NoticeSnapshotEnd:
		s.ended, s.incomplete = true, d.Incomplete
	case d.Notice == message.NoticeStale || d.Notice == message.NoticeLive:
		if image := s.images[d.Topic]; image != nil {
			image.Stale = d.Cause
		}
	case d.Notice == message.NoticeDenied:
		s.denied = append(s.denied, d.Topic)
		delete(s.images, d.Topic)
	case d.Kind == message.Delete:
		delete(s.images, d.Topic)
	case d.Kind == message.Image || d.Kind == message.Update:
		image := (&message.Delivery{Message: d.Message}).Clone()
		image.Kind, s.images[d.Topic] = message.Image, image
	}
}

func (s *snapshot) print(w io.Writer, json bool) error {
	format := (*message.Delivery).AppendJSON
	if !json {
		var text textFormat
		for topic := range s.images {
			text.fit(topic)
		}
		format = text.appendMessage
	}
	out := bufio.NewWriter(w)
	for _, topic := range slices.Sorted(maps.Keys(s.images)) {
		if _, err := out.Write(append(format(s.images[topic], out.AvailableBuffer()), '\n')); err != nil {
			return err
		}
	}
	return out.Flush()
}
