// Package medium is the seam between the bus's protocol and what carries its packets.
// A medium may lose, repeat and reorder packets, but never changes one.
package medium

import (
	"net/netip"
	"time"
)

// Address names one publisher or receiver.
type Address = netip.AddrPort

// Unicast is the Group of a packet that was sent to one address.
const Unicast = -1

// Packet is a packet as it arrived.
type Packet struct {
	Data  []byte
	From  Address
	Group int // the index of the group that it was sent to, or Unicast
}

// Sender sends packets and keeps no reference to them. It is not safe for concurrent use.
// A packet that cannot be sent is lost like any other, so there is no error to return.
type Sender interface {
	SendAll(group int, packets [][]byte)
	SendTo(to Address, packets [][]byte)
}

// Medium is a Sender that also receives. One goroutine may send while another receives.
type Medium interface {
	Sender
	// Receive returns the packets that are waiting, which stay valid until the next call. If there
	// are none it waits, and returns none at the deadline, unless that is zero. An error is final.
	Receive(deadline time.Time) ([]Packet, error)
	// Losses may be called from any goroutine.
	Losses() Losses
	// Close makes Receive fail with [net.ErrClosed].
	Close() error
}

// Losses counts the packets that this host is known to have lost.
type Losses struct {
	Unsent  uint64
	Dropped uint64 // for want of room in a receive buffer
}

// BatchSize is the number of full packets that one send should carry. It is what UDP
// segmentation takes: at most 64, which together fit the largest datagram.
func BatchSize(packetSize int) int {
	const maxSegments, maxDatagram = 64, 65507
	return min(maxSegments, maxDatagram/packetSize)
}
