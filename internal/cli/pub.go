package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/internal/tape"
)

type pub struct {
	endpoint
	kind, text, file string
	play             tape.Options
	hold             bool
}

func pubCommand() *cobra.Command {
	var p pub
	command := &cobra.Command{
		Use:   "pub {TOPIC [FIELD=VALUE...] | --file FILE}",
		Short: "Publish one message, or a file of JSON lines",
		Long: `Publish one message, or a file of JSON lines, on a bus.

A value that is valid JSON is taken as such: 187.25 is an exact decimal, and
'"12"' is text. Any other value is text, 007 too.

Each run is a new publisher, and two publishers' fields never mix. So its first
write to a topic replaces the whole record, even with --kind update.

One message's state is lasting: the servers that hear it keep it as good. The
state in a file goes stale when pub exits, unless it has --lasting. Only with
--hold can a server or subscriber that starts later still get the state.

A file stops at its first bad line, with all the lines before it published.`,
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
	p.addFlags(command)
	flags.Lookup("server").Hidden = true
	complete(command, "kind", "event", "image", "update", "delete")
	return command
}

func (p *pub) run(command *cobra.Command, args []string) error {
	given := command.Flags().Changed
	switch {
	case p.server != "":
		return errors.New("a server takes no messages from its clients; publish on the bus that it listens to, with --bus or --config")
	case given("file") && (len(args) > 0 || given("kind") || given("text")):
		return errors.New("with --file, each line gives its own topic, kind and body")
	case given("file"):
		return p.publishFile(command)
	case len(args) == 0:
		return errors.New("give a topic and its fields, or --file")
	case given("speed"):
		return errors.New("--speed needs --file")
	}
	var text []byte
	if given("text") {
		text = append([]byte{}, p.text...)
	}
	m, err := messageFromArguments(args[0], p.kind, args[1:], text)
	if err != nil {
		return err
	}
	return p.withPublisher(command, func(publisher *bus.Publisher, _ bus.Config) error { return publisher.Publish(m) })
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
	return p.withPublisher(command, func(publisher *bus.Publisher, c bus.Config) error {
		p.play.Name, p.play.MaxMessage = name, c.MaxMessage
		count, err := tape.Play(command.Context(), input, publisher, p.play)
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

func (p *pub) withPublisher(command *cobra.Command, publish func(*bus.Publisher, bus.Config) error) error {
	c, err := p.busConfig(command)
	if err != nil {
		return err
	}
	publisher, err := bus.NewPublisher(c)
	if err != nil {
		return failure(err)
	}
	if err = publish(publisher, c); err == nil && p.hold {
		<-command.Context().Done()
	}
	return failure(errors.Join(err, publisher.Close()))
}

func openInput(command *cobra.Command, path string) (name string, input io.ReadCloser, err error) {
	if path == "-" {
		return "stdin", io.NopCloser(command.InOrStdin()), nil
	}
	input, err = os.Open(path)
	return path, input, err
}
