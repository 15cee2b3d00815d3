package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/message"
)

// dialTimeout is long for a handshake and short for a person who mistyped an address.
const dialTimeout = 10 * time.Second

// endpoint holds the flags that say which bus or server to use.
type endpoint struct {
	server, bus, networkInterface, configFile string

	snapshotOnly bool // following ends with the snapshot
}

func (e *endpoint) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&e.server, "server", "", "connect to the fan-out server at this `URL`, such as tcp://127.0.0.1:7700")
	flags.StringVar(&e.bus, "bus", "", "join the bus at this `URL` (default "+bus.DefaultURL+")")
	flags.StringVar(&e.networkInterface, "interface", "", "join it on the network interface of this `NAME` (default loopback)")
	flags.StringVar(&e.configFile, "config", "", "take the [bus] table of this TOML `FILE`; --bus and --interface override it")
	complete(command, "server", config.DefaultFanout().Listeners[0].URL)
	complete(command, "bus", bus.DefaultURL)
	complete(command, "interface")
	cobra.CheckErr(command.MarkFlagFilename("config", "toml"))
	command.ValidArgsFunction = cobra.NoFileCompletions
	command.PreRunE = func(*cobra.Command, []string) error {
		for _, name := range []string{"server", "bus", "interface", "config"} {
			// An unset shell variable must not quietly select the default bus.
			if flag := flags.Lookup(name); flag.Changed && flag.Value.String() == "" {
				return fmt.Errorf("--%s is empty", name)
			}
		}
		if e.server != "" && cmp.Or(e.bus, e.networkInterface, e.configFile) != "" {
			return errors.New("--server connects to a server, and --bus, --interface and --config join a bus; choose one way")
		}
		return nil
	}
}

func (e *endpoint) busConfig(command *cobra.Command) (bus.Config, error) {
	var file config.Bus
	if e.configFile != "" {
		var err error
		if file, err = config.LoadBus(e.configFile); err != nil {
			return bus.Config{}, failure(err)
		}
	}
	c := file.Config()
	c.URL, c.Interface = cmp.Or(e.bus, c.URL), cmp.Or(e.networkInterface, c.Interface)
	c.Logger = logger(command, slog.LevelWarn)
	if setting, ok := errors.AsType[*bus.SettingError](c.Check()); ok {
		return c, fmt.Errorf("--bus: %w", setting.Err) // the file has passed, and no other flag is checked here
	}
	return c, nil
}

// follow passes deliveries to the handler until ctx is done or the server ends
// the subscription. The handler must not block once ctx is done.
func (e *endpoint) follow(ctx context.Context, command *cobra.Command, request client.Request, handle message.Handler) error {
	if e.server != "" {
		return failure(e.followServer(ctx, command, request, handle))
	}
	c, err := e.busConfig(command)
	if err != nil {
		return err
	}
	subscription, err := bus.Subscribe(c, request.Patterns, handle)
	if err != nil {
		return failure(err)
	}
	var caughtUp <-chan struct{}
	if e.snapshotOnly {
		caughtUp = subscription.CaughtUp() // the bus holds the newest changes back until after the end mark
	}
	select {
	case <-ctx.Done():
	case <-caughtUp:
	case <-subscription.Done():
		err = errors.New("the bus can no longer be read")
	}
	return failure(errors.Join(err, subscription.Close()))
}

func (e *endpoint) followServer(ctx context.Context, command *cobra.Command, request client.Request, handle message.Handler) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	dialing, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	connection, err := client.Dial(dialing, e.server, client.Options{
		Name:   command.CommandPath(),
		Logger: logger(command, slog.LevelError),
		OnConnection: func(err error) {
			if err != nil {
				say(command, "not connected to %s, trying again: %v", e.server, err)
			} else {
				say(command, "connected to %s again", e.server)
			}
		},
	})
	switch network, ok := errors.AsType[*net.OpError](err); {
	case err != nil && command.Context().Err() != nil:
		return nil // signalled
	case ok && network.Op == "dial":
		return fmt.Errorf("cannot reach %s: %w; is fanout running there?", e.server, network.Err)
	case err != nil:
		return err
	}
	defer connection.Close()
	subscription, err := connection.Subscribe(request, func(d *message.Delivery) {
		if handle(d); e.snapshotOnly && d.Notice == message.NoticeSnapshotEnd {
			stop()
		}
	})
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return nil
	case <-subscription.Done():
		return subscription.Err()
	}
}

func patternArguments(_ *cobra.Command, patterns []string) error {
	if len(patterns) == 0 {
		return errors.New("give at least one pattern, in quotes so that the shell leaves it alone: 'md.>'")
	}
	for _, pattern := range patterns {
		if err := message.CheckPattern(pattern); err != nil {
			return err
		}
	}
	return nil
}
