package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/message"
)

type request struct {
	endpoint
	text    string
	json    bool
	timeout time.Duration
}

func requestCommand() *cobra.Command {
	r := request{endpoint: endpoint{broke: func(error) {}}} // the request's own error says so
	command := &cobra.Command{
		Use:   "request TOPIC [FIELD=VALUE...]",
		Short: "Publish an event and print the reply",
		Long: `Publish an event that asks for a reply, print the first reply, and exit.

Values are written as for pub. The responder publishes an event on the topic
in the request's reply_to.`,
		Example: `  spillway request --server tcp://127.0.0.1:7700 quotes.ask symbol=AAPL size=100`,
		RunE:    r.run,
	}
	flags := command.Flags()
	flags.StringVar(&r.text, "text", "", "send this `TEXT` as an opaque body, in place of fields")
	flags.BoolVar(&r.json, "json", false, "print a JSON line")
	flags.DurationVar(&r.timeout, "timeout", 5*time.Second, "wait at most this `DURATION` for the reply")
	r.addFlags(command)
	return command
}

func (r *request) run(command *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return errors.New("give a topic and its fields")
	case r.timeout <= 0:
		return errors.New("--timeout must be more than 0")
	}
	m, err := messageFromArguments(args[0], "event", args[1:], textBody(command, r.text))
	if err != nil {
		return err
	}
	var reply *message.Delivery
	if r.servers != nil {
		reply, err = r.askServer(command, m)
	} else if c, wrong := r.busConfig(command); wrong != nil {
		return wrong
	} else {
		reply, err = r.askBus(command.Context(), c, m)
	}
	if err != nil {
		return failure(err)
	}
	format := new(textFormat).appendDelivery
	if r.json {
		format = (*message.Delivery).AppendJSON
	}
	_, err = command.OutOrStdout().Write(append(format(reply, nil), '\n'))
	return failure(err)
}

func (r *request) askServer(command *cobra.Command, m *message.Message) (*message.Delivery, error) {
	dial, err := r.prepare(command)
	if err != nil {
		return nil, err
	}
	connection, err := dial(command.Context())
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	ctx, cancel := context.WithTimeout(command.Context(), r.timeout)
	defer cancel()
	reply, err := connection.Request(ctx, m)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, r.noReply()
	}
	return reply, err
}

func (r *request) noReply() error {
	return fmt.Errorf("no reply came within the --timeout of %s; the request may still be acted on", r.timeout)
}

func (r *request) askBus(ctx context.Context, c bus.Config, m *message.Message) (*message.Delivery, error) {
	inbox, replies := message.Inbox+"."+rand.Text()+".1", make(chan *message.Delivery, 1)
	subscription, err := bus.Subscribe(c, []string{inbox}, func(d *message.Delivery) {
		if d.Kind == message.Event && len(replies) == 0 {
			replies <- d.Clone()
		}
	})
	if err != nil {
		return nil, err
	}
	defer subscription.Close()
	publisher, err := bus.NewPublisher(c)
	if err != nil {
		return nil, err
	}
	defer publisher.Close()
	select {
	case <-subscription.CaughtUp(): // a reply before this could pass for one from before the subscription
	case <-ctx.Done():
		return nil, errors.New("signalled before the request was sent")
	}
	m.Extensions = m.Extensions.With(message.TagReplyTo, inbox)
	if err := publisher.Publish(m); err != nil {
		return nil, err
	}
	select {
	case reply := <-replies:
		return reply, nil
	case <-time.After(r.timeout):
		return nil, r.noReply()
	case <-ctx.Done():
		return nil, errors.New("signalled before a reply came")
	}
}
