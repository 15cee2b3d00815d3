//go:build interop

package e2e

import (
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	wireDelay = 20 * time.Millisecond // each way
	wireRate  = 2_500_000             // bytes a second each way, unless a test narrows it
	wireLoss  = 100                   // one packet in so many
)

// wire is a long line between two hosts: a TUN device at each end, with a token bucket before it and loss after it.
// This process carries the packets and holds each back, since not every kernel has netem.
type wire [2]*wireEnd

type wireEnd struct {
	t               *testing.T
	host            host
	device, address string
	tunnel          *os.File
	sent            atomic.Int64 // bytes, with their headers
}

func newWire(t *testing.T, number int, hosts [2]host) (w wire) {
	for i, h := range hosts {
		e := &wireEnd{t: t, host: h, device: fmt.Sprint("wire", number), address: fmt.Sprintf("10.77.%d.%d", number, i+1)}
		h.enter(t)
		e.tunnel = openTunnel(t, e.device)
		run(t, fmt.Sprintf("ip address add %s/24 dev %s", e.address, e.device))
		run(t, "ip link set up "+e.device)
		addRule(t, "input", fmt.Sprintf("iifname %s numgen random mod %d 0 counter drop", e.device, wireLoss))
		addChain(t, e.device, "input")
		e.limit(wireRate)
		w[i] = e
	}
	go w[0].carryTo(w[1])
	go w[1].carryTo(w[0])
	return w
}

func openTunnel(t *testing.T, device string) *os.File {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	require.NoError(t, err)
	request, err := unix.NewIfreq(device)
	require.NoError(t, err)
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	require.NoError(t, unix.IoctlIfreq(fd, unix.TUNSETIFF, request))
	tunnel := os.NewFile(uintptr(fd), device)
	t.Cleanup(func() { tunnel.Close() })
	return tunnel
}

// carryTo runs until the tunnel is closed.
func (e *wireEnd) carryTo(other *wireEnd) {
	type packet struct {
		data []byte
		due  time.Time
	}
	flying := make(chan packet, 4096)
	defer close(flying)
	go func() {
		for p := range flying {
			time.Sleep(time.Until(p.due))
			_, _ = other.tunnel.Write(p.data) // a line may lose packets
		}
	}()
	for buffer := make([]byte, 1500); ; {
		size, err := e.tunnel.Read(buffer)
		if err != nil {
			return
		}
		e.sent.Add(int64(size))
		flying <- packet{slices.Clone(buffer[:size]), time.Now().Add(wireDelay)}
	}
}

// limit sets the bytes a second that leave this end.
func (e *wireEnd) limit(rate int64) {
	e.host.enter(e.t)
	run(e.t, fmt.Sprintf("tc qdisc replace dev %s root tbf rate %dbps burst %d latency 100ms", e.device, rate, max(3000, rate/100)))
}

// A fault is what nftables does to the packets that arrive at each end of a wire.
type fault struct {
	name    string
	actions [2]string
}

var (
	cut         = fault{"cut", [2]string{dropAll, dropAll}}
	oneWayStall = fault{"stall one way", [2]string{dropAll, nothing}}
	reset       = fault{"reset", [2]string{"tcp flags & rst == 0 counter reject with tcp reset", nothing}}
)

const (
	dropAll = "counter drop"
	nothing = "meta length 0 counter" // no packet is empty
)

func (w wire) reversed() wire { return wire{w[1], w[0]} }

func (w wire) suffer(f fault) {
	for i, e := range w {
		e.host.enter(e.t)
		run(e.t, fmt.Sprintf("nft add rule inet test %s iifname %[1]s %s", e.device, f.actions[i]))
	}
}

// mend ends a fault, once that has met a packet.
func (w wire) mend() {
	await(w[0].t, "the fault to meet a packet", func() bool { return w[0].isHit() || w[1].isHit() })
	for _, e := range w {
		e.host.enter(e.t)
		run(e.t, "nft flush chain inet test "+e.device)
	}
}

func (e *wireEnd) isHit() bool {
	e.host.enter(e.t)
	return counted(e.t, e.device) > 0
}
