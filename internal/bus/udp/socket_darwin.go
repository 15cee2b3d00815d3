package udp

import (
	"net"

	"golang.org/x/sys/unix"
)

const (
	bufferSetting     = "the sysctl kern.ipc.maxsockbuf"
	membershipSetting = "the limit on multicast memberships"
	bufferInflation   = 1
)

func prepareGroupSocket(fd int) error {
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)
}

// pin leaves the way of unicast to the routing table.
func pin(*net.UDPConn, link) error { return nil }

var newTransport = newPortable
