package bus

import (
	"errors"

	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/mold"
	"github.com/spillway/spillway/internal/bus/settings"
)

// A Port is the place of Spillway's own gateway on a bus: a feed that
// leaves out what gateways forward, and a socket from which to forward.
type Port struct {
	*Feed
	Settings settings.Settings
	Out      medium.Sender

	sender sendingEndpoint
}

// OpenPort starts to listen. It may call the sink before it returns.
func OpenPort(c Config, patterns []string, sink Sink) (*Port, error) {
	sender, err := openToSend(c)
	if err != nil {
		return nil, err
	}
	c.skip = mold.Forwarder
	feed, err := openFeed(c, patterns, sink, true)
	if err != nil {
		return nil, errors.Join(err, sender.conn.Close())
	}
	return &Port{feed, sender.settings, sender.conn, sender}, nil
}

// Serve passes on receivers' requests until the port is closed.
func (p *Port) Serve(take func([]medium.Packet)) { p.sender.readRequests(take) }

// Close closes the feed, as [Feed.Close] does, and the socket.
func (p *Port) Close() error { return errors.Join(p.Feed.Close(), p.sender.conn.Close()) }
