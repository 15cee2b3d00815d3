//go:build !linux

package transport

import "net"

// Direct returns the socket, which only Linux has a quicker way to use.
func Direct(socket *net.TCPConn) net.Conn { return socket }
