package cli

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/transport"
)

// dialTimeout is long for a handshake and short for a person who mistyped an address. Each server in a list gets it.
const dialTimeout = 10 * time.Second

// endpoint holds the flags that say which bus or servers to use.
type endpoint struct {
	login
	urls                              []string
	bus, networkInterface, configFile string

	servers   []config.Listener // from urls
	bandwidth config.Size
	broke     func(error) // is told of a broken connection, in place of the user
}

func (e *endpoint) addFlags(command *cobra.Command) {
	flags, forServers := pflag.NewFlagSet("", pflag.ContinueOnError), e.flags()
	flags.StringArrayVar(&e.urls, "server", nil, "connect to the fan-out server at this `URL`, such as tcp://127.0.0.1:7700; give several, with commas, to fail over")
	flags.StringVar(&e.bus, "bus", "", "join the bus at this `URL` (default "+bus.DefaultURL+")")
	flags.StringVar(&e.networkInterface, "interface", "", "join it on the network interface of this `NAME` (default loopback)")
	flags.StringVar(&e.configFile, "config", "", "take the [bus] table of this TOML `FILE`; --bus and --interface override it")
	flags.AddFlagSet(forServers)
	command.Flags().AddFlagSet(flags)
	complete(command, "server", config.DefaultFanout().Listeners[0].URL)
	complete(command, "bus", bus.DefaultURL)
	complete(command, "interface")
	complete(command, "user")
	cobra.CheckErr(command.MarkFlagFilename("config", "toml"))
	command.ValidArgsFunction = cobra.NoFileCompletions
	command.PreRunE = func(*cobra.Command, []string) (err error) {
		flags.VisitAll(func(flag *pflag.Flag) {
			switch {
			case flag.Changed && flag.Value.String() == "": // an unset shell variable must not quietly select the default
				err = fmt.Errorf("--%s is empty", flag.Name)
			case flag.Changed && e.urls == nil && forServers.Lookup(flag.Name) != nil:
				err = fmt.Errorf("--%s needs --server: a bus has no log-in", flag.Name)
			}
		})
		if err == nil && e.urls != nil {
			err = e.checkServers()
		}
		return err
	}
}

func (e *endpoint) checkServers() error {
	if cmp.Or(e.bus, e.networkInterface, e.configFile) != "" {
		return errors.New("--server connects to a server, and --bus, --interface and --config join a bus; choose one way")
	}
	for url := range strings.SplitSeq(strings.Join(e.urls, ","), ",") {
		switch url = strings.TrimSpace(url); {
		case url == "":
			return errors.New("--server is empty")
		case strings.Contains(url, "@"): // and it is not repeated, since it may hold a password
			return errors.New("--server takes no user or password; see --user")
		}
		if err := transport.CheckURL(url); err != nil {
			return fmt.Errorf("--server: %w", err)
		}
		e.servers = append(e.servers, config.Listener{URL: url})
	}
	return e.check(e.servers)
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

// prepare gets the credentials, which may take a person any time, and returns the way to connect with them.
func (e *endpoint) prepare(command *cobra.Command) (dial func(context.Context) (*client.Client, error), err error) {
	options, err := e.options(command, e.servers)
	if err != nil {
		return nil, err
	}
	servers := strings.Join(e.urls, ",")
	options.Name, options.Logger, options.Bandwidth = command.CommandPath(), logger(command, slog.LevelError), int64(e.bandwidth)
	options.OnConnection = func(err error) {
		switch {
		case err == nil:
			say(command, "connected to %s again", servers)
		case e.broke != nil:
			e.broke(err)
		default:
			say(command, "not connected to %s, trying again: %v", servers, err)
		}
	}
	return func(ctx context.Context) (*client.Client, error) {
		ctx, cancel := context.WithTimeout(ctx, dialTimeout*time.Duration(len(e.servers)))
		defer cancel()
		connection, err := client.Dial(ctx, servers, options)
		return connection, e.explain(err)
	}, nil
}

// explain adds what to try.
func (e *endpoint) explain(err error) error {
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "dial" && len(e.servers) == 1 {
		return fmt.Errorf("cannot reach %s: %w; is fanout running there?", e.servers[0].URL, network.Err)
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Errorf("%w; name the server's authority with --ca", err)
	}
	return err
}
