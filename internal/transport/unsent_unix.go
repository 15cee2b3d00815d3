//go:build unix

package transport

import (
	"net"

	"golang.org/x/sys/unix"
)

// maxUnsent is how much a socket holds beyond what the network has taken. Those bytes cannot be merged.
const maxUnsent = 16 << 10

// LimitUnsent keeps a backlog out of the kernel.
func LimitUnsent(conn *net.TCPConn) {
	if raw, err := conn.SyscallConn(); err == nil {
		// Without the option only a peer that gives too much credit sees older data.
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) })
	}
}
