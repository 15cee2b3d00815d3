//go:build interop && linux

package bus_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/spillway/spillway/bus"
)

// host is a network namespace of the test's own. One thread lives in it,
// and the sockets and programs that this thread makes belong to it for good.
type host struct {
	t      *testing.T
	thread int
	calls  chan func()
}

func newHost(t *testing.T) *host {
	h := &host{t: t, calls: make(chan func())}
	ready := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so that the thread ends with the goroutine
		h.thread = unix.Gettid()
		ready <- unix.Unshare(unix.CLONE_NEWNET)
		for call := range h.calls {
			call()
		}
	}()
	t.Cleanup(func() { close(h.calls) })
	require.NoError(t, <-ready, "making a network namespace needs root")
	h.shell("ip link set lo up")
	return h
}

// on calls a function on the host, and requires it to succeed.
func on[T any](h *host, call func() (T, error)) T {
	h.t.Helper()
	result, err := try(h, call)
	require.NoError(h.t, err)
	return result
}

func try[T any](h *host, call func() (T, error)) (result T, err error) {
	done := make(chan struct{})
	h.calls <- func() {
		defer close(done)
		result, err = call()
	}
	<-done
	return result, err
}

func (h *host) shell(format string, args ...any) []byte {
	h.t.Helper()
	script := fmt.Sprintf(format, args...)
	output, err := try(h, exec.Command("sh", "-ec", script).CombinedOutput)
	require.NoError(h.t, err, "%s\n%s", script, output)
	return output
}

// connect joins two hosts by a cable whose ends have one name, and the addresses 1 and 2 in a /24 network.
func connect(a, b *host, name, network string) {
	a.shell("ip link add %s type veth peer name %[1]s netns %d", name, b.thread)
	for i, h := range []*host{a, b} {
		h.shell("ip address add %s.%d/24 dev %s; ip link set %[3]s up", network, i+1, name)
	}
}

// filter replaces the host's one nftables rule, which must have a counter.
func (h *host) filter(hook, rule string) {
	h.shell("nft 'flush ruleset; table ip test { chain only { type filter hook %s priority 0; %s; }; }'", hook, rule)
}

// counted returns the packets that the rule has matched.
func (h *host) counted() (packets int) {
	var listing struct {
		Nftables []struct {
			Rule struct {
				Expr []struct{ Counter struct{ Packets int } }
			}
		}
	}
	require.NoError(h.t, json.Unmarshal(h.shell("nft --json list ruleset"), &listing))
	for _, item := range listing.Nftables {
		for _, expression := range item.Rule.Expr {
			packets += expression.Counter.Packets
		}
	}
	return packets
}

func (h *host) publisher(c bus.Config) *bus.Publisher {
	p := on(h, func() (*bus.Publisher, error) { return bus.NewPublisher(c) })
	h.t.Cleanup(func() { require.NoError(h.t, p.Close()) })
	return p
}

func (h *host) inbox(c bus.Config, patterns ...string) *inbox {
	in := emptyInbox(h.t)
	in.Subscription = on(h, func() (*bus.Subscription, error) { return bus.Subscribe(c, patterns, in.put) })
	closeAtEnd(h.t, in.Subscription)
	return in
}
