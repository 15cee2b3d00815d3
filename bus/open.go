package bus

import (
	cryptorand "crypto/rand"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/spillway/spillway/internal/bus/block"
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
		PacketSize: c.PacketSize, Buffer: udp.BufferSize, Offload: !c.NoOffload, Spin: !c.NoSpin, Patience: c.patience, Logger: c.Logger,
	})
	if err != nil {
		return endpoint{}, fmt.Errorf("opening the bus: %w", err)
	}
	s.Pad = conn.Segments()
	return endpoint{conn, s, time.Now(), c.Logger, &rate.Sometimes{Interval: logInterval}}, nil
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
