//go:build interop && linux

package bus_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/message"
)

// lan returns two hosts, and a bus on the cable between them. Their addresses are set aside for examples.
func lan(t *testing.T) (a, b *host, c bus.Config) {
	a, b, c = newHost(t), newHost(t), patient(bus.Config{Interface: "lan"})
	connect(a, b, "lan", "192.0.2")
	return a, b, c
}

// addWrongWay gives two hosts a second cable with the default route on it, and counts the packets that take it.
func addWrongWay(a, b *host) {
	connect(a, b, "wan", "198.51.100")
	for i, h := range []*host{a, b} {
		h.shell("ip route add default via 198.51.100.%d; ip route add 224.0.0.0/4 dev wan", 2-i)
		h.filter("output", `oifname "wan" counter`)
	}
}

const loseAFifth = "meta l4proto udp numgen random mod 5 == 0 counter drop"

// exchange requires some events of varying size, a few of them fragmented, to reach each inbox in order.
func exchange(t *testing.T, p *bus.Publisher, count int, inboxes ...*inbox) {
	body := func(n int) []byte {
		if n%100 == 0 {
			return fmt.Appendf(nil, "%05000d", n)
		}
		return fmt.Appendf(nil, "%0*d", n%200, n)
	}
	for n := range count {
		require.NoError(t, p.Publish(&message.Message{Topic: "trades", Kind: message.Event, Data: body(n)}))
	}
	for _, in := range inboxes {
		for n := range count {
			d := in.next()
			require.Equal(t, body(n), d.Data, "got %s", describe(d))
		}
	}
}

func TestLossIsRepairedWithAndWithoutOffload(t *testing.T) {
	for name, mode := range map[string]struct {
		noOffload bool
		segments  int
	}{"whole batches are lost": {false, 64}, "segments are lost": {false, 1}, "no offload": {true, 64}} {
		t.Run(name, func(t *testing.T) {
			a, b, c := lan(t)
			c.NoOffload = mode.noOffload
			a.shell("ip link set lan gso_max_segs %d", mode.segments)
			a.filter("input", loseAFifth)
			b.filter("input", loseAFifth)
			in := b.inbox(c, ">")
			in.expect(snapshotEnd)
			p := a.publisher(c)
			exchange(t, p, 50_000, in)
			assert.NotZero(t, b.counted())
			assert.NotZero(t, p.Stats().RepairPackets)
			assert.Zero(t, in.Stats().Malformed)
		})
	}
}

func TestOffloadSendsManyPacketsAsOne(t *testing.T) {
	for _, noOffload := range []bool{false, true} {
		a, _, c := lan(t)
		c.NoOffload = noOffload
		a.filter("output", "udp length > 1408 counter")
		require.NoError(t, a.publisher(c).Publish(&message.Message{Topic: "a", Kind: message.Event, Data: make([]byte, 200_000)}))
		assert.Equal(t, noOffload, a.counted() == 0)
	}
}

func TestAnInterfaceThatRefusesOffloadLosesNothing(t *testing.T) {
	a, b, c := lan(t)
	in := b.inbox(c, ">")
	in.expect(snapshotEnd)
	var log lockedBuffer
	c.Logger = log.logger()
	p := a.publisher(c)
	a.shell("ip link set lan mtu 1280") // segments may not be fragmented, but single packets may
	exchange(t, p, 2000, in)
	assert.Contains(t, log.String(), "cannot segment UDP")
	assert.Zero(t, p.Stats().Unsent)
}

func TestOnOneHostEachRepairReachesTheProgramThatAsked(t *testing.T) {
	for order := range uint64(4) {
		h, _, c := lan(t)
		if c.NoOffload = true; order%2 == 0 {
			c.Interface = ""
		}
		h.filter("input", loseAFifth)
		var publishers []*bus.Publisher
		var inboxes []*inbox
		for _, role := range rand.New(rand.NewPCG(order, 0)).Perm(5) {
			if role < 2 {
				publishers = append(publishers, h.publisher(c))
			} else {
				inboxes = append(inboxes, h.inbox(c, ">"))
			}
		}
		for _, in := range inboxes {
			require.Equal(t, message.NoticeSnapshotEnd, in.next().Notice)
		}
		for _, p := range publishers {
			exchange(t, p, 2000, inboxes...)
			assert.ElementsMatch(t, []netip.AddrPort{inboxes[0].Stats().Address, inboxes[1].Stats().Address, inboxes[2].Stats().Address}, requesters(p))
		}
	}
}

func requesters(p *bus.Publisher) (addresses []netip.AddrPort) {
	for _, requester := range p.Stats().Requesters {
		addresses = append(addresses, requester.Address)
	}
	return addresses
}

func TestOnlyTheNamedInterfaceIsUsedWhateverTheRoutesSay(t *testing.T) {
	a, b, c := lan(t)
	addWrongWay(a, b)
	a.shell("ip route add 192.0.2.2/32 dev wan")
	b.shell("ip route add 192.0.2.1/32 dev wan")
	for _, h := range []*host{a, b} {
		h.shell("for each in all lan; do echo 0 >/proc/sys/net/ipv4/conf/$each/rp_filter; done")
	}
	b.shell("nft 'add chain ip test loss { type filter hook input priority 0; udp length > 1000 numgen inc mod 5 == 0 drop; }'")
	p := a.publisher(c)
	require.NoError(t, p.Image("state", nil))
	in := b.inbox(c, ">")
	in.expect("image state {}", snapshotEnd)
	exchange(t, p, 5000, in)
	assert.NotZero(t, p.Stats().RepairPackets)
	assert.Equal(t, []int{0, 0}, []int{a.counted(), b.counted()})
}

func TestByDefaultNothingLeavesOrEntersTheHost(t *testing.T) {
	a, b := newHost(t), newHost(t)
	addWrongWay(a, b)
	local, open := patient(bus.Config{}), patient(bus.Config{Interface: "wan"})
	p := a.publisher(local)
	require.NoError(t, p.Image("state", nil))
	in := a.inbox(local, ">")
	in.expect("image state {}", snapshotEnd)
	exchange(t, p, 1000, in)
	assert.Zero(t, a.counted())
	assert.NotContains(t, string(a.shell("ss -Hlun | cut -d: -f1")), "0.0.0.0")

	// Another program lets the same group in from the cable.
	neighbour := a.inbox(open, ">")
	neighbour.expect(snapshotEnd)
	require.NoError(t, b.publisher(open).Event("outside", nil))
	neighbour.expect("event outside {}")
	require.NoError(t, p.Event("inside", nil))
	in.expect("event inside {}")
	eventually(t, func() bool { return a.counted() > 0 }) // its report of joining shows that the counter works
}

func TestARefusedMembershipNamesTheSysctl(t *testing.T) {
	h := newHost(t)
	h.shell("echo 0 >/proc/sys/net/ipv4/igmp_max_memberships")
	_, err := try(h, func() (*bus.Subscription, error) {
		return bus.Subscribe(patient(bus.Config{}), []string{">"}, func(*message.Delivery) {})
	})
	assert.ErrorContains(t, err, "net.ipv4.igmp_max_memberships")
}

func TestBlockedMulticastMakesThePublisherSilentUntilItLifts(t *testing.T) {
	a, b, c := lan(t)
	c.SilentAfter = 2 * time.Second
	in := b.inbox(c, ">")
	in.expect(snapshotEnd)
	p := a.publisher(c)
	require.NoError(t, p.Image("quote", number("bid", 1)))
	in.expect(`image quote {"bid":1}`)

	b.filter("input", "ip daddr 239.0.0.0/8 counter drop")
	require.NoError(t, p.Update("quote", number("bid", 2)))
	require.NoError(t, p.Event("trade", nil))
	in.expect(`{"notice":"stale","topic":"quote","cause":"publisher-silent"}`)
	eventually(t, func() bool { return in.Stats().SilentSources == 1 })

	b.shell("nft flush ruleset")
	in.expect(`update quote {"bid":2}`, "event trade {}", `{"notice":"live","topic":"quote"}`)
}

func TestAPublisherAnswersOnlyItsOwnNetworks(t *testing.T) {
	a, b, c := lan(t)
	b.shell("ip address flush dev lan; ip address add 203.0.113.2/24 dev lan; ip route add default dev lan")
	a.shell("ip route add default dev lan")
	wary := a.publisher(c)
	c.Networks = []string{"203.0.113.0/24"}
	routed := a.publisher(c)
	require.NoError(t, wary.Image("wary", nil))
	require.NoError(t, routed.Image("routed", nil))
	eventually(t, func() bool { return wary.Stats().Packets > 0 })
	b.inbox(c, ">").expect("image routed {}")
	eventually(t, func() bool { return wary.Stats().Foreign > 0 })
	assert.Zero(t, wary.Stats().Refreshes)
	assert.Zero(t, routed.Stats().Foreign)
}

func TestPacketsCarryTheTTLAndDSCP(t *testing.T) {
	a, b, c := lan(t)
	c.TTL, c.DSCP = 7, 46
	b.filter("prerouting", "ip ttl 7 ip dscp 46 udp dport 7701 counter")
	a.publisher(c)
	eventually(t, func() bool { return b.counted() > 0 })
}

func TestPacketsTooLargeForTheInterfaceAreRefused(t *testing.T) {
	a, _, c := lan(t)
	a.shell("ip link set lan mtu 1280")
	_, err := try(a, func() (*bus.Publisher, error) { return bus.NewPublisher(c) })
	assert.ErrorContains(t, err, "interface lan has an MTU of 1280, so PacketSize can be 1252 at most")
}

func TestTheBusOutlivesItsInterfaceGoingDown(t *testing.T) {
	a, b, c := lan(t)
	in := b.inbox(c, ">")
	in.expect(snapshotEnd)
	p := a.publisher(c)
	exchange(t, p, 100, in)
	a.shell("ip link set lan down")
	exchange(t, p, 2000)
	eventually(t, func() bool { return p.Stats().Unsent > 0 })
	a.shell("ip link set lan up")
	for n := range 2000 {
		require.Equal(t, uint64(101+n), in.next().Seq)
	}
	a.filter("output", "udp length > 1408 counter")
	exchange(t, p, 5000, in)
	assert.NotZero(t, a.counted(), "offload is still in use")
}
