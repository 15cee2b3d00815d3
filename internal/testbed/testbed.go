//go:build unix

// Package testbed gives a test a bus and servers of its own, on loopback and in its own process.
package testbed

import (
	"fmt"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/server"
)

// Patience bounds every wait. Only a failing test uses it up.
const Patience = 30 * time.Second

// Bed is a bus, and the settings of a server on it.
type Bed struct {
	Settings config.Fanout
	t        testing.TB
}

// New picks a bus that no other test has, by holding its port on loopback.
func New(t testing.TB) *Bed {
	holder, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { holder.Close() })
	b := &Bed{Settings: *config.DefaultFanout(), t: t}
	b.Settings.Bus = config.Bus{
		URL: fmt.Sprintf("udp://239.255.77.8:%d", holder.LocalAddr().(*net.UDPAddr).Port),
		// A loaded machine must not look like a broken bus.
		SilentAfter: config.Duration(Patience), RepairDeadline: config.Duration(Patience), Linger: config.Duration(20 * time.Millisecond),
	}
	b.Settings.Server.Drain = config.Duration(200 * time.Millisecond)
	b.Settings.Admin.Listen, b.Settings.Listeners = "127.0.0.1:0", []config.Listener{{URL: "tcp://127.0.0.1:0"}}
	return b
}

// Publisher starts a publisher.
func (b *Bed) Publisher() *bus.Publisher {
	p, err := bus.NewPublisher(b.Settings.Bus.Config())
	require.NoError(b.t, err)
	b.t.Cleanup(func() { require.NoError(b.t, p.Close()) })
	return p
}

// Server is a server that ends with the test.
type Server struct {
	*server.Server
	Admin
}

// Server starts a server with the settings as they are now, and waits until it is ready.
func (b *Bed) Server() *Server {
	s, err := server.Start(new(b.Settings), slog.New(slog.NewTextHandler(b.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})))
	require.NoError(b.t, err)
	b.t.Cleanup(s.Shutdown)
	Receive(b.t, s.Ready())
	return &Server{s, NewAdmin(b.t, s.AdminAddress())}
}

// Relay starts a server that has others as its upstream.
func (b *Bed) Relay(upstream ...string) *Server {
	relay := *b
	relay.Settings.Bus, relay.Settings.Upstream.URLs = config.Bus{}, upstream
	return relay.Server()
}

// Dial connects a client to the server's first listener.
func (s *Server) Dial(options client.Options) *client.Client { return Dial(s.t, s.URLs()[0], options) }

// Dial connects a client that ends with the test.
func Dial(t testing.TB, servers string, options client.Options) *client.Client {
	c, err := client.Dial(t.Context(), servers, options)
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// Until waits for a condition.
func Until(t testing.TB, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(2 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "the condition never held")
	}
}

// Receive waits for a value.
func Receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		t.Fatal("nothing came")
	}
	return value
}
