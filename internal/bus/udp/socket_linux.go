package udp

import (
	"encoding/binary"
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

const (
	bufferSetting     = "the sysctl net.core.rmem_max"
	membershipSetting = "the sysctl net.ipv4.igmp_max_memberships or net.core.optmem_max"
	bufferInflation   = 2 // Linux reports twice what was granted
)

func prepareGroupSocket(fd int) error {
	return errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		// Otherwise the socket also gets the group from interfaces on which only others have joined it.
		unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_MULTICAST_ALL, 0),
	)
}

// pin sends a socket's unicast by the link, whatever the routing table prefers.
func pin(conn *net.UDPConn, l link) error {
	index := binary.BigEndian.AppendUint32(nil, uint32(l.Index))
	return control(conn, func(fd uintptr) error {
		return unix.SetsockoptInet4Addr(int(fd), unix.IPPROTO_IP, unix.IP_UNICAST_IF, [4]byte(index))
	})
}
