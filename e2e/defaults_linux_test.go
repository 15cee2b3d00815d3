package e2e

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestByDefaultTheServerListensOnlyOnLoopback(t *testing.T) {
	defaults := []string{"127.0.0.1:7700", "127.0.0.1:7708", "127.0.0.1:7780"}
	for _, address := range defaults {
		probe, err := net.Listen("tcp", address)
		if err != nil {
			t.Skipf("another server has the default ports: %v", err)
		}
		probe.Close()
	}
	server := awaitServer(start(t, program(t, "fanout")))
	assert.ElementsMatch(t, defaults, sockets(t, server.process, "tcp", stateListening))
	assert.Empty(t, sockets(t, server.process, "tcp6", stateListening))
	assert.Empty(t, sockets(t, server.process, "udp6", stateUnconnected))
	assert.Regexp(t, `^\[127\.0\.0\.1:\d+ 239\.255\.77\.1:7701\]$`, fmt.Sprint(sockets(t, server.process, "udp", stateUnconnected)))
}

// States of a socket in the kernel's tables.
const (
	stateUnconnected = "07"
	stateListening   = "0A"
)

// sockets returns, in order, the local addresses of a process's sockets in one of the kernel's tables.
func sockets(t *testing.T, p *process, table, state string) (addresses []string) {
	folder := fmt.Sprint("/proc/", p.command.Process.Pid)
	descriptors, err := filepath.Glob(folder + "/fd/*")
	require.NoError(t, err)
	own := map[string]bool{}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor) // it may have been closed since
		own[target] = true
	}
	rows, err := os.ReadFile(folder + "/net/" + table)
	if !os.IsNotExist(err) { // as on a host without IPv6
		require.NoError(t, err)
	}
	for row := range strings.Lines(string(rows)) {
		cells := strings.Fields(row)
		if cells[3] != state || !own["socket:["+cells[9]+"]"] {
			continue
		}
		address := cells[1]
		var ip uint32
		var port uint16
		if _, err := fmt.Sscanf(address, "%8X:%X", &ip, &port); err == nil {
			address = netip.AddrPortFrom(netip.AddrFrom4([4]byte(binary.NativeEndian.AppendUint32(nil, ip))), port).String()
		}
		addresses = append(addresses, address)
	}
	slices.Sort(addresses)
	return addresses
}
