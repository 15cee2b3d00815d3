package bus_test

import (
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/udp"
	"github.com/spillway/spillway/message"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// freePort returns a port that no other test has, by holding it on loopback.
func freePort(t testing.TB) int {
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn.LocalAddr().(*net.UDPAddr).Port
}

// patient keeps a loaded machine from making a bus look silent.
func patient(c bus.Config) bus.Config {
	c.Logger, c.SilentAfter, c.RepairDeadline, c.Linger = slog.New(slog.DiscardHandler), patience, patience, 20*time.Millisecond
	return c
}

// privateBus returns a bus on loopback that no other test uses.
func privateBus(t testing.TB) bus.Config {
	return patient(bus.Config{URL: fmt.Sprintf("udp://239.255.77.9:%d", freePort(t))})
}

func newPublisher(t testing.TB, c bus.Config) *bus.Publisher {
	p, err := bus.NewPublisher(c)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p
}

func subscribe(t testing.TB, c bus.Config, h message.Handler, patterns ...string) *bus.Subscription {
	s, err := bus.Subscribe(c, patterns, h)
	require.NoError(t, err)
	closeAtEnd(t, s)
	return s
}

func closeAtEnd(t testing.TB, s *bus.Subscription) {
	t.Cleanup(func() {
		require.NoError(t, s.Close())
		<-s.Done()
	})
}

// inbox collects what a subscription delivers.
type inbox struct {
	*bus.Subscription
	t          testing.TB
	deliveries chan *message.Delivery
}

func emptyInbox(t testing.TB) *inbox {
	return &inbox{t: t, deliveries: make(chan *message.Delivery, 1<<16)}
}

func newInbox(t testing.TB, c bus.Config, patterns ...string) *inbox {
	in := emptyInbox(t)
	in.Subscription = subscribe(t, c, in.put, patterns...)
	return in
}

func (in *inbox) put(d *message.Delivery) { in.deliveries <- d.Clone() }

func (in *inbox) next() *message.Delivery {
	in.t.Helper()
	return await(in.t, in.deliveries)
}

// expect checks the next deliveries, each in the form that describe gives.
func (in *inbox) expect(want ...string) {
	in.t.Helper()
	for _, line := range want {
		require.Equal(in.t, line, describe(in.next()))
	}
}

func describe(d *message.Delivery) string {
	if d.Notice != 0 {
		return string(d.AppendJSON(nil))
	}
	return fmt.Sprintf("%s %s %s", d.Kind, d.Topic, d.Fields)
}

const snapshotEnd = `{"notice":"snapshot-end"}`

func await[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived")
		panic("unreachable")
	}
}

func eventually(t testing.TB, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, time.Millisecond)
}

func number(name string, n int) message.Record {
	return message.Record{{Name: name, Value: message.Int(int64(n))}}
}

// lockedBuffer is a log that a test can read.
type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) logger() *slog.Logger { return slog.New(slog.NewTextHandler(b, nil)) }

func (b *lockedBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// listenToGroup joins a bus as a bystander.
func listenToGroup(t testing.TB, c bus.Config) *udp.Conn {
	group := netip.MustParseAddrPort(strings.TrimPrefix(c.URL, "udp://"))
	conn, err := udp.Open(udp.Options{Groups: []netip.AddrPort{group}, Join: []int{0}, TTL: 1, PacketSize: bus.DefaultPacketSize})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	return conn
}

func nextPacket(t testing.TB, conn *udp.Conn) medium.Packet {
	packets, err := conn.Receive(time.Now().Add(patience))
	require.NoError(t, err)
	require.NotEmpty(t, packets)
	return packets[0]
}
