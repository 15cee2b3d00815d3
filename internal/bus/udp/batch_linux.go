package udp

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// batched moves many packets with each system call. It makes the calls
// itself because golang.org/x/net allocates an address for every packet.
type batched struct {
	*batchSender
	*batchReceiver
}

func newTransport(sockets []socket, o Options) (transport, error) {
	sender, err := newBatchSender(sockets[0].UDPConn, o)
	if err != nil {
		return nil, err
	}
	receiver, err := newBatchReceiver(sockets, o)
	return batched{sender, receiver}, err
}

// mmsghdr is one datagram of sendmmsg or recvmmsg.
type mmsghdr struct {
	unix.Msghdr
	size uint32
}

// transfer calls sendmmsg or recvmmsg. They never block here, so the scheduler need not be told.
func transfer(call, fd uintptr, headers []mmsghdr) (int, unix.Errno) {
	count, _, errno := unix.RawSyscall6(call, fd, uintptr(unsafe.Pointer(&headers[0])), uintptr(len(headers)), unix.MSG_DONTWAIT, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(count), 0
}

func portBytes(a *unix.RawSockaddrInet4) []byte { return (*[2]byte)(unsafe.Pointer(&a.Port))[:] }

func setAddress(a *unix.RawSockaddrInet4, to netip.AddrPort) {
	a.Family, a.Addr = unix.AF_INET, to.Addr().As4()
	binary.BigEndian.PutUint16(portBytes(a), to.Port())
}

func addressOf(a *unix.RawSockaddrInet4) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4(a.Addr), binary.BigEndian.Uint16(portBytes(a)))
}
