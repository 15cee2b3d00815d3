package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/internal/tape"
	"github.com/spillway/spillway/message"
)

type pub struct {
	endpoint
	kind, text, file string
	play             tape.Options
	hold             bool
	source           string
	priority         uint8
}

func pubCommand() *cobra.Command {
	var p pub
	command := &cobra.Command{
		Use:   "pub {TOPIC [FIELD=VALUE...] | --file FILE}",
		Short: "Publish one message, or a file of JSON lines",
		Long: `Publish one message, or a file of JSON lines, on a bus or through a server.

A value that is valid JSON is taken as such: 187.25 is an exact decimal, and
'"12"' is text. Any other value is text, 007 too.

Each run is a new publisher, and two publishers' fields never mix. So its first
write to a topic replaces the whole record, even with --kind update.

One message's state is lasting: the servers that hear it keep it as good. The
state in a file goes stale when pub exits, unless it has --lasting. Only with
--hold can a server or subscriber that starts later still get the state.

A file stops at its first bad line, with all the lines before it published.
Through a server, pub succeeds only once every message has been confirmed.`,
		Example: `  spillway pub md.xnas.AAPL bid=187.25 ask=187.27 venue=XNAS
  spillway pub trades.xnas.AAPL --kind event price=187.26 size=100
  spillway pub news.us --kind event --text 'Rates unchanged'
  spillway pub md.xnas.AAPL --kind delete
  spillway pub --file tape.jsonl --speed 10 --hold`,
		RunE: p.run,
	}
	flags := command.Flags()
	flags.StringVar(&p.kind, "kind", "image", "the `KIND` of the message: event, image, update or delete")
	flags.StringVar(&p.text, "text", "", "send this `TEXT` as an opaque body, in place of fields")
	flags.StringVar(&p.file, "file", "", "publish this `FILE` of JSON lines; - is standard input")
	flags.Float64Var(&p.play.Speed, "speed", 0, "play the file at `X` times its own pace (default flat out)")
	flags.BoolVar(&p.play.Lasting, "lasting", false, "mark the file's state as good even after pub has exited")
	flags.BoolVar(&p.hold, "hold", false, "then stay, serving refreshes, until signalled")
	flags.StringVar(&p.source, "source", "", "be one of the hot standbys that share this `NAME`")
	flags.Uint8Var(&p.priority, "priority", 0, "of a source's live publishers, only that with the highest `N` is delivered")
	p.addFlags(command)
	complete(command, "kind", "event", "image", "update", "delete")
	return command
}

func (p *pub) run(command *cobra.Command, args []string) error {
	given := command.Flags().Changed
	if given("source") {
		if err := message.CheckSourceName(p.source); err != nil {
			return fmt.Errorf("--source: %w", err)
		}
	}
	switch {
	case given("priority") && !given("source"):
		return errors.New("--priority needs --source")
	case given("source") && given("server"):
		return errors.New("--source needs the bus; a server's client cannot be a standby")
	case given("file") && (len(args) > 0 || given("kind") || given("text")):
		return errors.New("with --file, each line gives its own topic, kind and body")
	case given("file"):
		return p.publishFile(command)
	case len(args) == 0:
		return errors.New("give a topic and its fields, or --file")
	case given("speed"):
		return errors.New("--speed needs --file")
	}
	m, err := messageFromArguments(args[0], p.kind, args[1:], textBody(command, p.text))
	if err != nil {
		return err
	}
	return p.withOutlet(command, func(to outlet) error {
		_, err := to.settle(1, to.Publish(m))
		return err
	})
}

func (p *pub) publishFile(command *cobra.Command) error {
	if err := checkRate("speed", p.play.Speed); err != nil {
		return err
	}
	name, input, err := openInput(command, p.file)
	if err != nil {
		return failure(err)
	}
	defer input.Close()
	return p.withOutlet(command, func(to outlet) error {
		p.play.Name, p.play.MaxMessage = name, to.maxMessage
		count, err := to.settle(tape.Play(to.ctx, input, to, p.play))
		published := english.Plural(count, "message", "")
		switch {
		case err == nil && p.hold:
			say(command, "published %s; holding until signalled", published)
		case err == nil && count == 0:
			say(command, "%s has no messages", name)
		case errors.Is(err, context.Canceled) && p.hold:
			say(command, "signalled before the end of %s; published %s", name, published)
		case errors.Is(err, context.Canceled):
			return fmt.Errorf("signalled before the end of %s; published %s", name, published)
		case err != nil:
			return fmt.Errorf("%w (stopped there, with %s published)", err, published)
		}
		return nil
	})
}

// outlet is where messages go: a bus or a server.
type outlet struct {
	tape.Publisher
	ctx        context.Context // ends at a signal, or when nothing more can be published
	maxMessage int             // 0 for the default
	// settle takes how many messages were sent and why that ended, and returns the same of those that were published.
	settle func(sent int, err error) (int, error)
}

func (p *pub) withOutlet(command *cobra.Command, publish func(outlet) error) error {
	publishAndHold := func(to outlet) error {
		if err := publish(to); err != nil || !p.hold {
			return err
		}
		if <-to.ctx.Done(); command.Context().Err() == nil {
			return context.Cause(to.ctx)
		}
		return nil
	}
	if p.servers != nil {
		return failure(p.throughServer(command, publishAndHold))
	}
	c, err := p.busConfig(command)
	if err != nil {
		return err
	}
	c.Source, c.Priority = p.source, int(p.priority)
	publisher, err := bus.NewPublisher(c)
	if err != nil {
		return failure(err)
	}
	err = publishAndHold(outlet{publisher, command.Context(), c.MaxMessage, func(sent int, err error) (int, error) { return sent, err }})
	return failure(errors.Join(err, publisher.Close()))
}

func (p *pub) throughServer(command *cobra.Command, publish func(outlet) error) error {
	s := new(sender)
	s.ctx, s.fail = context.WithCancelCause(command.Context())
	defer s.fail(nil)
	if p.hold {
		p.broke = func(err error) {
			s.fail(fmt.Errorf("the connection has ended, so the state is no longer held: %w", err))
		}
	}
	dial, err := p.prepare(command)
	if err != nil {
		return err
	}
	if s.connection, err = dial(s.ctx); err != nil {
		return err
	}
	defer s.connection.Close()
	return publish(outlet{Publisher: s, ctx: s.ctx, settle: func(_ int, err error) (int, error) {
		if errors.Is(err, context.Canceled) && command.Context().Err() == nil {
			err = context.Cause(s.ctx)
		}
		err = cmp.Or(s.flush(command.Context()), err)
		return int(s.confirmed.Load()), err
	}})
}

// textBody returns the value of --text, or nil if that is not given.
func textBody(command *cobra.Command, text string) []byte {
	if command.Flags().Changed("text") {
		return append([]byte{}, text...)
	}
	return nil
}

func openInput(command *cobra.Command, path string) (name string, input io.ReadCloser, err error) {
	if path == "-" {
		return "stdin", io.NopCloser(command.InOrStdin()), nil
	}
	input, err = os.Open(path)
	return path, input, err
}
