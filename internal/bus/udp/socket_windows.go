package udp

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/windows"
)

const (
	bufferSetting     = "the limit on SO_RCVBUF"
	membershipSetting = "the limit on multicast memberships"
)

// listenGroup binds to the link's address, since Windows cannot bind to
// a group's. It gives a socket only the groups that the socket has joined.
func listenGroup(group netip.AddrPort, l link) (*net.UDPConn, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var inner error
		err := raw.Control(func(fd uintptr) {
			inner = windows.SetsockoptInt(windows.Handle(fd), windows.SOL_SOCKET, windows.SO_REUSEADDR, 1)
		})
		return errors.Join(err, inner)
	}}
	conn, err := config.ListenPacket(context.Background(), "udp4", netip.AddrPortFrom(l.address(), group.Port()).String())
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil
}

// readBuffer returns the size of a socket's receive buffer, or 0 if it cannot be read.
func readBuffer(conn *net.UDPConn) (size int) {
	_ = control(conn, func(fd uintptr) (err error) {
		size, err = windows.GetsockoptInt(windows.Handle(fd), windows.SOL_SOCKET, windows.SO_RCVBUF)
		return err
	})
	return size
}

// pin has nothing to do: Windows sends by the interface of the bound address.
func pin(*net.UDPConn, link) error { return nil }

var newTransport = newPortable
