package bus

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/netip"
	"strings"
	"time"

	"github.com/spillway/spillway/internal/bus/settings"
	"github.com/spillway/spillway/message"
)

// The defaults of a [Config].
const (
	DefaultURL            = "udp://239.255.77.1:7701"
	DefaultTTL            = 1                       // no router forwards the packets
	DefaultRate           = settings.Rate           // 100 MB/s
	DefaultRepairRate     = settings.RepairRate     // 20 MB/s
	DefaultRefreshRate    = settings.RefreshRate    // 20 MB/s
	DefaultWindow         = settings.Window         // 64 MiB
	DefaultPacketSize     = settings.PacketSize     // 1400 bytes
	DefaultSilentAfter    = settings.SilentAfter    // 3 s
	DefaultRepairDeadline = settings.RepairDeadline // 2 s
	DefaultLinger         = settings.Linger         // 300 ms
)

const (
	minPacketSize = 512  // holds the longest topic or pattern with its headers
	maxPacketSize = 8972 // fills a 9000-byte jumbo frame
	minRate       = 10_000
	minWindow     = 64 << 10
	// Three of an idle publisher's heartbeats: less would call it silent for one lost packet.
	minSilentAfter = 300 * time.Millisecond
)

// LargestMaxMessage is the most that [Config.MaxMessage] may be.
const LargestMaxMessage = 64 << 20

// Config says where a bus is and how to use it. A zero field means its default, and the
// zero Config is [DefaultURL] on the loopback interface, from which nothing leaves the host.
type Config struct {
	URL       string  // udp://GROUP:PORT, with an IPv4 multicast group
	Interface string  // the name of the one network interface to use
	Groups    []Group // topics that go to other groups; the first match wins, and the rest use URL

	// Publishers that give one Source name are hot standbys of each other: subscribers get
	// only the live one with the highest Priority, from 0 to 255. Of equals, the one that started first wins.
	Source   string
	Priority int

	TTL  int // one more than the routers that a packet may cross
	DSCP int // the class of service of every packet, from 0 to 63
	// A publisher answers only receivers on the networks of its
	// interface and on these, which a routed bus needs: "10.2.0.0/16".
	Networks []string

	Rate        int64 // bytes a second of live data from one publisher
	RepairRate  int64 // bytes a second of repairs, on top of Rate
	RefreshRate int64 // bytes a second of refreshes, on top of Rate
	Window      int64 // bytes that a publisher keeps for repairs in each group, and a receiver holds while it waits for them

	PacketSize int // the largest UDP payload to send
	MaxMessage int // the limit on a message and on a whole record, in binary form

	SilentAfter    time.Duration // without a packet for this long, a publisher's state is stale
	RepairDeadline time.Duration // a receiver whose requests bring nothing for this long declares a gap
	Linger         time.Duration // a closing publisher stays this long after its last data or request

	NoOffload bool // leave UDP segmentation and receive offload unused
	// On Linux a subscription polls for up to 50 µs before it sleeps, while packets come that close together.
	// NoSpin gives up that latency to save the processor time.
	NoSpin bool
	Logger *slog.Logger // nil means [slog.Default]

	// See udp.Options.
	patience func() time.Duration
	skip     byte
}

// Group is a multicast group for the topics that match any of some patterns.
// Every publisher and receiver of a bus needs the same groups, in the same order.
type Group struct {
	URL    string
	Topics []string
}

// SettingError is a fault in one field of a [Config].
type SettingError struct {
	Setting string // the field, such as "TTL" or "Groups[1].URL"
	Err     error
}

func (e *SettingError) Error() string { return fmt.Sprintf("bus setting %s: %v", e.Setting, e.Err) }

func (e *SettingError) Unwrap() error { return e.Err }

func (c Config) withDefaults() Config {
	c.URL = cmp.Or(c.URL, DefaultURL)
	c.TTL = cmp.Or(c.TTL, DefaultTTL)
	c.Rate = cmp.Or(c.Rate, DefaultRate)
	c.RepairRate = cmp.Or(c.RepairRate, DefaultRepairRate)
	c.RefreshRate = cmp.Or(c.RefreshRate, DefaultRefreshRate)
	c.Window = cmp.Or(c.Window, DefaultWindow)
	c.PacketSize = cmp.Or(c.PacketSize, DefaultPacketSize)
	c.MaxMessage = cmp.Or(c.MaxMessage, message.DefaultMaxSize)
	c.SilentAfter = cmp.Or(c.SilentAfter, DefaultSilentAfter)
	c.RepairDeadline = cmp.Or(c.RepairDeadline, DefaultRepairDeadline)
	c.Linger = cmp.Or(c.Linger, DefaultLinger)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

// Check returns every fault of c, each a [*SettingError], joined. It does not touch the network.
func (c Config) Check() error {
	c = c.withDefaults()
	var faults []error
	check := func(setting string, err error) {
		if err != nil {
			faults = append(faults, &SettingError{setting, err})
		}
	}
	address, err := parseURL(c.URL)
	check("URL", err)
	used := map[netip.AddrPort]bool{address: true}
	for i, group := range c.Groups {
		if address, err = parseURL(group.URL); err == nil && used[address] {
			err = fmt.Errorf("%s is already in use; give all its patterns in one group", group.URL)
		}
		used[address] = true
		check(fmt.Sprintf("Groups[%d].URL", i), err)
		check(fmt.Sprintf("Groups[%d].Topics", i), checkPatterns(group.Topics))
	}
	for i, network := range c.Networks {
		if prefix, err := netip.ParsePrefix(network); err != nil || !prefix.Addr().Is4() {
			check(fmt.Sprintf("Networks[%d]", i), fmt.Errorf("%.80q is not an IPv4 network, such as 10.2.0.0/16", network))
		}
	}
	if c.Source != "" {
		check("Source", message.CheckSourceName(c.Source))
	} else if c.Priority != 0 {
		check("Priority", errors.New("a priority needs a source name"))
	}
	check("Priority", between(c.Priority, 0, math.MaxUint8))
	check("TTL", between(c.TTL, 1, 255))
	check("DSCP", between(c.DSCP, 0, 63))
	check("Rate", atLeast(c.Rate, minRate))
	check("RepairRate", atLeast(c.RepairRate, minRate))
	check("RefreshRate", atLeast(c.RefreshRate, minRate))
	check("Window", atLeast(c.Window, minWindow))
	check("PacketSize", between(c.PacketSize, minPacketSize, maxPacketSize))
	check("MaxMessage", between(c.MaxMessage, minPacketSize, LargestMaxMessage))
	check("SilentAfter", atLeast(c.SilentAfter, minSilentAfter))
	check("RepairDeadline", atLeast(c.RepairDeadline, 10*time.Millisecond))
	check("Linger", atLeast(c.Linger, time.Millisecond))
	return errors.Join(faults...)
}

func parseURL(url string) (netip.AddrPort, error) {
	rest, isUDP := strings.CutPrefix(strings.ToLower(url), "udp://")
	address, err := netip.ParseAddrPort(strings.TrimSuffix(rest, "/"))
	switch {
	case !isUDP || err != nil || address.Port() == 0:
		return netip.AddrPort{}, fmt.Errorf("%.80q is not udp://GROUP:PORT, such as %s", url, DefaultURL)
	case !address.Addr().Is4() || !address.Addr().IsMulticast():
		return netip.AddrPort{}, fmt.Errorf("%s is not an IPv4 multicast group (224.0.0.0 to 239.255.255.255)", address.Addr())
	}
	return address, nil
}

func checkPatterns(patterns []string) error {
	if len(patterns) == 0 {
		return errors.New("at least one pattern is needed; > matches every topic")
	}
	for _, pattern := range patterns {
		if err := message.CheckPattern(pattern); err != nil {
			return err
		}
	}
	return nil
}

func between(value, least, most int) error {
	if value < least || value > most {
		return fmt.Errorf("%d is not from %d to %d", value, least, most)
	}
	return nil
}

func atLeast[T ~int64](value, least T) error {
	if value < least {
		return fmt.Errorf("%v is below the minimum of %v", value, least)
	}
	return nil
}
