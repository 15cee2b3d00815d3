package cli

import (
	"context"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 30 * time.Second

// privateBus returns the flag for a bus on loopback whose port no other test has.
func privateBus(t *testing.T) string {
	held, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { held.Close() })
	return fmt.Sprintf("--bus=udp://239.255.77.3:%d", held.LocalAddr().(*net.UDPAddr).Port)
}

// running is a command under way.
type running struct {
	t              *testing.T
	stdout, stderr sharedText
	signal         func()
	code           func() int // waits for it
}

func start(t *testing.T, stdin io.Reader, args ...string) *running {
	r := &running{t: t}
	var ctx context.Context
	ctx, r.signal = context.WithTimeout(t.Context(), patience)
	r.code = sync.OnceValue(func() int { return Run(ctx, args, stdin, &r.stdout, &r.stderr) })
	go r.code()
	t.Cleanup(func() { r.code() })
	return r
}

func (r *running) exits(code int) *running {
	r.t.Helper()
	require.Equal(r.t, code, r.code(), r.stderr.String())
	return r
}

func (r *running) await(in *sharedText, text string) *running {
	r.t.Helper()
	require.Eventually(r.t, func() bool { return strings.Contains(in.String(), text) }, patience, time.Millisecond, text)
	return r
}

func subscribe(t *testing.T, args ...string) *running {
	r := start(t, nil, append([]string{"sub"}, args...)...)
	return r.await(&r.stdout, "snapshot-end")
}

func hold(t *testing.T, bus, tape string) *running {
	r := start(t, strings.NewReader(tape), "pub", bus, "--file", "-", "--hold")
	return r.await(&r.stderr, "holding")
}

var identity = regexp.MustCompile(`,"time":"20[^"]+Z"|,"origin":"[0-9a-f]{16}","seq":\d+`)

// json returns the output without the keys whose values differ from run to run.
func (r *running) json() string { return identity.ReplaceAllString(r.stdout.String(), "") }

type sharedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *sharedText) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(data)
}

func (s *sharedText) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}
