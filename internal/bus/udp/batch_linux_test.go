package udp

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatTheKernelDropsIsCounted(t *testing.T) {
	o := options(t)
	o.Buffer = 16 << 10
	conn, err := Open(o)
	require.NoError(t, err)
	defer conn.Close()
	sent, received := 200, 0
	conn.SendAll(0, slices.Repeat([][]byte{make([]byte, packetSize)}, sent))
	// The count comes with the next packet that finds room.
	require.Eventually(t, func() bool {
		conn.SendAll(0, [][]byte{{1}})
		batch, _ := conn.Receive(time.Now())
		sent, received = sent+1, received+len(batch)
		return received+int(conn.Losses().Dropped) == sent
	}, patience, time.Millisecond)
	assert.Less(t, received, sent/2)
}

func TestSpinningStopsWhenItDoesNotPayAndResumesWhenItDoes(t *testing.T) {
	s := newSpinner()
	spins := func(waits int, ready bool) (count int) {
		for range waits {
			polled := 0
			s.spin(func() bool {
				polled = 1
				return ready
			})
			count += polled
		}
		return count
	}
	spins(2*maxSpinSpacing, false)
	assert.Equal(t, 10, spins(10*maxSpinSpacing, false))
	spins(maxSpinSpacing, true)
	assert.Equal(t, 100, spins(100, true))
}

func TestABadAddressDoesNotTurnOffloadOff(t *testing.T) {
	o := options(t)
	o.Offload = true
	conn, err := Open(o)
	require.NoError(t, err)
	defer conn.Close()
	segments := conn.Segments()
	conn.SendTo(netip.AddrPortFrom(conn.Address().Addr(), 0), slices.Repeat([][]byte{make([]byte, packetSize)}, 3))
	assert.Equal(t, uint64(3), conn.Losses().Unsent)
	assert.Equal(t, segments, conn.Segments())
}
