package udp

import (
	"bytes"
	"log/slog"
	"net"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/spillway/spillway/internal/bus/medium"
)

const (
	patience   = 30 * time.Second
	packetSize = 1000
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// options describes two groups on loopback, on a port that no other test has.
func options(t *testing.T) Options {
	holder, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { holder.Close() })
	o := Options{Join: []int{0, 1}, TTL: 1, PacketSize: packetSize, Buffer: BufferSize, Logger: slog.New(slog.DiscardHandler)}
	for _, group := range []string{"239.255.79.1", "239.255.79.2"} {
		o.Groups = append(o.Groups, netip.AddrPortFrom(netip.MustParseAddr(group), holder.LocalAddr().(*net.UDPAddr).AddrPort().Port()))
	}
	return o
}

// forEachTransport gives a test a sender and a receiver. The test closes the receiver.
func forEachTransport(t *testing.T, test func(t *testing.T, from, to *Conn)) {
	for name, mode := range map[string]struct {
		transport     func([]socket, Options) (transport, error)
		offload, spin bool
	}{"portable": {newPortable, false, false}, "plain": {newTransport, false, false}, "tuned": {newTransport, true, true}} {
		t.Run(name, func(t *testing.T) {
			o := options(t)
			o.Offload, o.Spin = mode.offload, mode.spin
			to, err := open(o, mode.transport)
			require.NoError(t, err)
			o.Join = nil
			from, err := open(o, mode.transport)
			require.NoError(t, err)
			defer from.Close()
			test(t, from, to)
		})
	}
}

func TestPacketsKeepTheirBoundsSourceAndGroup(t *testing.T) {
	var packets [][]byte
	for i, size := range []int{5, packetSize, packetSize, 7, 7, packetSize, 999, packetSize, packetSize, packetSize} {
		packets = append(packets, bytes.Repeat([]byte{byte(i)}, size))
	}
	forEachTransport(t, func(t *testing.T, from, to *Conn) {
		defer to.Close()
		from.SendAll(0, packets)
		from.SendAll(1, packets[1:])
		from.SendTo(to.Address(), packets[2:])
		got := map[int][][]byte{}
		for left := 3*len(packets) - 3; left > 0; {
			batch, err := to.Receive(time.Now().Add(patience))
			require.NoError(t, err)
			require.NotEmpty(t, batch)
			for _, packet := range batch {
				require.Equal(t, from.Address(), packet.From)
				got[packet.Group] = append(got[packet.Group], bytes.Clone(packet.Data))
				left--
			}
		}
		assert.Equal(t, map[int][][]byte{0: packets, 1: packets[1:], medium.Unicast: packets[2:]}, got)
	})
}

func TestReceiveEndsAtItsDeadlineAndAtClose(t *testing.T) {
	forEachTransport(t, func(t *testing.T, _, to *Conn) {
		deadline := time.Now().Add(5 * time.Millisecond)
		batch, err := to.Receive(deadline)
		require.NoError(t, err)
		assert.Empty(t, batch)
		assert.False(t, time.Now().Before(deadline))

		closed := make(chan error)
		go func() { closed <- to.Close() }()
		_, err = to.Receive(time.Time{})
		assert.ErrorIs(t, err, net.ErrClosed)
		assert.NoError(t, <-closed)
	})
}

func TestAReaderThatIsAlwaysLateStillGetsItsPackets(t *testing.T) {
	forEachTransport(t, func(t *testing.T, from, to *Conn) {
		defer to.Close()
		from.SendAll(0, [][]byte{{1}})
		require.Eventually(t, func() bool {
			batch, err := to.Receive(time.Now().Add(-time.Second))
			return err == nil && len(batch) == 1
		}, patience, time.Millisecond)
	})
}

func TestACappedBufferNamesItsSetting(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no cap")
	}
	for buffer, warns := range map[int]bool{64 << 10: false, 1<<31 - 1: true} {
		var log bytes.Buffer
		o := options(t)
		o.Buffer, o.Logger = buffer, slog.New(slog.NewTextHandler(&log, nil))
		conn, err := Open(o)
		require.NoError(t, err)
		require.NoError(t, conn.Close())
		assert.Equal(t, warns, bytes.Contains(log.Bytes(), []byte("raise "+bufferSetting)), log.String())
	}
}
