package bus

import (
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/settings"
	"github.com/spillway/spillway/internal/bus/udp"
)

// Traffic can cause a log line of each kind at most this often.
const logInterval = 5 * time.Second

// endpoint is what publishers and feeds have in common: a medium, the settings of a machine, and a clock.
type endpoint struct {
	conn     *udp.Conn
	settings settings.Settings
	start    time.Time // instant zero of the machine
	logger   *slog.Logger
	logFault *rate.Sometimes
}

// open checks c and opens its medium, joining the groups that the patterns need.
func open(c Config, patterns []string) (endpoint, error) {
	if err := c.Check(); err != nil {
		return endpoint{}, err
	}
	c = c.withDefaults()
	s := settings.Settings{
		Rate: c.Rate, RepairRate: c.RepairRate, RefreshRate: c.RefreshRate, Window: c.Window,
		PacketSize: c.PacketSize, MaxMessage: c.MaxMessage,
		SilentAfter: c.SilentAfter, RepairDeadline: c.RepairDeadline, Linger: c.Linger,
		IdleTopics: settings.IdleTopics,
	}
	var addresses []netip.AddrPort
	for _, group := range slices.Concat(c.Groups, []Group{{c.URL, block.Everything()}}) {
		address, _ := parseURL(group.URL)
		addresses, s.Groups = append(addresses, address), append(s.Groups, slices.Clone(group.Topics))
	}
	conn, err := udp.Open(udp.Options{
		Interface: c.Interface, Groups: addresses, Join: s.Groups.Needed(patterns), TTL: c.TTL, DSCP: c.DSCP,
		PacketSize: c.PacketSize, Buffer: udp.BufferSize, Offload: !c.NoOffload, Spin: !c.NoSpin, Patience: c.patience, Skip: c.skip, Logger: c.Logger,
	})
	if err != nil {
		return endpoint{}, fmt.Errorf("opening the bus: %w", err)
	}
	s.Pad = conn.Segments()
	return endpoint{conn, s, time.Now(), c.Logger, &rate.Sometimes{Interval: logInterval}}, nil
}

// sendingEndpoint is one that has sessions, and so gets requests.
type sendingEndpoint struct {
	endpoint
	networks []netip.Prefix // whose requests are answered
	foreign  *atomic.Uint64 // the requests from others
}

func openToSend(c Config) (sendingEndpoint, error) {
	c.NoSpin = true // requests are rare
	e, err := open(c, nil)
	if err != nil {
		return sendingEndpoint{}, err
	}
	networks := e.conn.Networks()
	for _, network := range c.Networks {
		networks = append(networks, netip.MustParsePrefix(network))
	}
	return sendingEndpoint{e, networks, new(atomic.Uint64)}, nil
}

// readRequests returns when the endpoint is closed.
func (e *sendingEndpoint) readRequests(take func([]medium.Packet)) {
	var own []medium.Packet
	for {
		packets, err := e.conn.Receive(time.Time{})
		if err != nil {
			if !errors.Is(err, net.ErrClosed) {
				e.logger.Error("requests for repair can no longer be received", "error", err)
			}
			return
		}
		own = slices.DeleteFunc(append(own[:0], packets...), e.isForeign)
		take(own)
	}
}

func (e *sendingEndpoint) isForeign(packet medium.Packet) bool {
	if slices.ContainsFunc(e.networks, func(n netip.Prefix) bool { return n.Contains(packet.From.Addr()) }) {
		return false
	}
	e.foreign.Add(1)
	e.report(errors.New("a request from " + packet.From.String() + " is from no network of the interface, nor one in Networks"))
	return true
}

func (e *endpoint) now() time.Duration { return time.Since(e.start) }

func (e *endpoint) report(err error) {
	e.logFault.Do(func() { e.logger.Warn("the bus ignored input", "error", err) })
}

func newRandom() *rand.Rand {
	var seed [32]byte
	_, _ = cryptorand.Read(seed[:]) // it cannot fail
	return rand.New(rand.NewChaCha8(seed))
}
