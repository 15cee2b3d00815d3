package bus_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/bus"
)

func TestCheckNamesTheSettingAndTheCause(t *testing.T) {
	require.NoError(t, bus.Config{}.Check())
	require.NoError(t, bus.Config{URL: "UDP://239.1.1.1:7701/"}.Check())
	for want, c := range map[string]bus.Config{
		`URL: "239.1.1.1:7701" is not udp://GROUP:PORT`:    {URL: "239.1.1.1:7701"},
		`URL: "udp://239.1.1.1:0" is not udp://GROUP:PORT`: {URL: "udp://239.1.1.1:0"},
		"URL: 127.0.0.1 is not an IPv4 multicast group":    {URL: "udp://127.0.0.1:7701"},
		"URL: ff02::1 is not an IPv4 multicast group":      {URL: "udp://[ff02::1]:7701"},
		"Groups[0].URL: " + bus.DefaultURL + " is already": {Groups: []bus.Group{{URL: bus.DefaultURL, Topics: []string{"a"}}}},
		"Groups[0].Topics: at least one pattern":           {Groups: []bus.Group{{URL: "udp://239.1.1.1:7701"}}},
		`Networks[0]: "192.0.2.1" is not an IPv4 network`:  {Networks: []string{"192.0.2.1"}},
		"TTL: 256 is not from 1 to 255":                    {TTL: 256},
		"DSCP: -1 is not from 0 to 63":                     {DSCP: -1},
		"Rate: 100 is below the minimum of 10000":          {Rate: 100},
		"Window: -1 is below":                              {Window: -1},
		"PacketSize: 9000 is not from 512 to 8972":         {PacketSize: 9000},
		"SilentAfter: 3ns is below the minimum of 300ms":   {SilentAfter: 3},
	} {
		_, err := bus.NewPublisher(c)
		assert.ErrorContains(t, err, "bus setting "+want)
		assert.ErrorAs(t, err, new(*bus.SettingError))
	}
}

func TestCheckListsEveryFault(t *testing.T) {
	assert.EqualError(t, bus.Config{TTL: -1, Linger: -time.Second}.Check(),
		"bus setting TTL: -1 is not from 1 to 255\nbus setting Linger: -1s is below the minimum of 1ms")
}

func TestAnUnknownInterfaceIsRefusedWithTheKnownOnes(t *testing.T) {
	_, err := bus.NewPublisher(bus.Config{Interface: "nowhere0"})
	assert.ErrorContains(t, err, `there is no network interface "nowhere0"; this host has lo`)
}

func TestMoreGroupsThanOneSocketMayJoin(t *testing.T) {
	const count = 30
	c, port := privateBus(t), freePort(t)
	var want, got []string
	for n := range count {
		c.Groups = append(c.Groups, bus.Group{URL: fmt.Sprintf("udp://239.255.78.%d:%d", n+1, port), Topics: []string{fmt.Sprint("t", n)}})
	}
	in := newInbox(t, c, ">")
	in.expect(snapshotEnd)
	p := newPublisher(t, c)
	for _, group := range c.Groups {
		require.NoError(t, p.Event(group.Topics[0], nil))
		want = append(want, group.Topics[0])
	}
	for range count {
		got = append(got, in.next().Topic)
	}
	assert.ElementsMatch(t, want, got)
}
