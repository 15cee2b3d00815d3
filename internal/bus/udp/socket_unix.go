//go:build unix

package udp

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// listenGroup binds to the group's own address. Package net would bind to every
// address, and so take in other groups on the port and unicast from anywhere.
func listenGroup(group netip.AddrPort, _ link) (*net.UDPConn, error) {
	syscall.ForkLock.RLock()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err == nil {
		unix.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	file := os.NewFile(uintptr(fd), group.String())
	defer file.Close()
	err = errors.Join(
		os.NewSyscallError("setsockopt", prepareGroupSocket(fd)),
		os.NewSyscallError("bind", unix.Bind(fd, &unix.SockaddrInet4{Addr: group.Addr().As4(), Port: int(group.Port())})),
	)
	if err != nil {
		return nil, err
	}
	conn, err := net.FilePacketConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil
}

// readBuffer returns the size of a socket's receive buffer, or 0 if it cannot be read.
func readBuffer(conn *net.UDPConn) (size int) {
	_ = control(conn, func(fd uintptr) (err error) {
		size, err = unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF)
		return err
	})
	return size / bufferInflation
}
