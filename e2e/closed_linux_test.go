//go:build interop

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestByDefaultNoPacketLeavesTheHost(t *testing.T) {
	isolate(t)
	for _, command := range []string{
		"ip link add lan type veth peer name far", "ip address add 192.0.2.1/24 dev lan",
		"ip link set lan up", "ip link set far up", "ip route add default dev lan",
	} {
		run(t, command)
	}
	left := addRule(t, "output", "meta nfproto ipv4 oifname != lo counter")

	server := awaitServer(start(t, program(t, "fanout")))
	onBus := spillway(t, "sub", "--json", ">")
	onBus.prints(snapshotEnd)
	throughServer := server.sub(">")
	spillway(t, "pub", "md.A", "bid=1").exits(0)
	onBus.prints(`"bid":1`)
	throughServer.prints(`"bid":1`)
	spillway(t, "demo", "--duration", "200ms").exits(0)
	assert.Zero(t, left())

	spillway(t, "pub", "--interface", "lan", "md.A", "bid=2").exits(0)
	assert.Positive(t, left(), "the rule must see what is sent on purpose")
}
