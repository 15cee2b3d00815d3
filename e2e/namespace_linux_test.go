//go:build interop

package e2e

import (
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// isolate moves the calling goroutine, and the processes that it starts, to a network that has only loopback.
// The thread is never unlocked, so it ends with the test.
func isolate(t *testing.T) {
	runtime.LockOSThread()
	require.NoError(t, unix.Unshare(unix.CLONE_NEWNET), "a network namespace needs root")
	run(t, "ip link set lo up")
}

func run(t *testing.T, commandLine string) *process {
	t.Helper()
	words := strings.Fields(commandLine)
	p := start(t, words[0], words[1:]...)
	p.exits(0)
	return p
}

// separatePackets has the kernel cut up a segmented send before nftables and tshark see it. Otherwise they take it for one packet.
func separatePackets(t *testing.T) { run(t, "ip link set lo gso_max_segs 1") }

// addRule adds an nftables rule that has a counter, and returns a way to read that.
func addRule(t *testing.T, hook, rule string) (packets func() int) {
	run(t, "nft add table inet test")
	run(t, "nft add chain inet test "+hook+" { type filter hook "+hook+" priority 0 ; }")
	run(t, "nft add rule inet test "+hook+" "+rule)
	return func() int {
		count, err := strconv.Atoi(run(t, "nft list chain inet test "+hook).prints(`counter packets (\d+)`)[1])
		require.NoError(t, err)
		return count
	}
}

// dropATenth drops data, heartbeats, requests and repairs alike.
func dropATenth(t *testing.T) (dropped func() int) {
	return addRule(t, "input", "meta l4proto udp numgen random mod 10 0 counter drop")
}
