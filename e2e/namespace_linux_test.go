//go:build interop

package e2e

import (
	"os"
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

// host is such a network, to which the goroutine can come back.
type host struct{ namespace *os.File }

func newHost(t *testing.T) host {
	isolate(t)
	namespace, err := os.Open("/proc/thread-self/ns/net")
	require.NoError(t, err)
	t.Cleanup(func() { namespace.Close() })
	return host{namespace}
}

func (h host) enter(t *testing.T) {
	require.NoError(t, unix.Setns(int(h.namespace.Fd()), unix.CLONE_NEWNET))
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

func addChain(t *testing.T, name, hook string) {
	run(t, "nft add table inet test ; add chain inet test "+name+" { type filter hook "+hook+" priority 0 ; }")
}

// addRule adds an nftables rule that has a counter, and returns a way to read that.
func addRule(t *testing.T, hook, rule string) (packets func() int) {
	addChain(t, hook, hook)
	run(t, "nft add rule inet test "+hook+" "+rule)
	return func() int { return counted(t, hook) }
}

// counted reads the first counter of a chain.
func counted(t *testing.T, chain string) int {
	count, err := strconv.Atoi(run(t, "nft list chain inet test "+chain).prints(`counter packets (\d+)`)[1])
	require.NoError(t, err)
	return count
}

// dropATenth drops data, heartbeats, requests and repairs alike.
func dropATenth(t *testing.T) (dropped func() int) {
	return addRule(t, "input", "meta l4proto udp numgen random mod 10 0 counter drop")
}
