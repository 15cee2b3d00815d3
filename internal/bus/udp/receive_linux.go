package udp

import (
	"encoding/binary"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/yield"
)

const (
	// One call reads this many datagrams. With offload each is a whole batch of packets, and
	// together they still fit a core's cache; without, each is one packet, a jumbo frame at most.
	offloadSlots  = 8
	plainSlots    = 64
	plainSlotSize = 9216
)

// slot is the memory for one datagram.
type slot struct {
	data    []byte
	vector  unix.Iovec
	from    unix.RawSockaddrInet4
	control [64]byte // holds the two integers that are asked for
}

type source struct {
	raw   syscall.RawConn
	file  *os.File // if the socket has been taken from the runtime
	group int
	drops uint32 // the kernel's count, which wraps
}

// batchReceiver reads all the sockets on one goroutine. They are in an epoll
// set of their own, which the runtime watches as it would a single socket.
type batchReceiver struct {
	sources  []source
	set      *os.File
	rawSet   syscall.RawConn
	deadline time.Time
	drops    atomic.Uint64
	closed   atomic.Bool
	spinner  *spinner             // nil if it is not wanted
	patience func() time.Duration // nil unless it waits in the kernel
	yield    yield.Timer
	maySpin  bool // until the call's first wait

	events  []unix.EpollEvent
	slots   []slot
	headers []mmsghdr
	packets []medium.Packet

	// Made once, since closures would allocate. They pass their results in the fields below.
	poll   func(set uintptr) bool
	read   func(fd uintptr)
	offer  []mmsghdr
	filled int
	err    error
}

func newBatchReceiver(sockets []socket, o Options) (*batchReceiver, error) {
	set, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	err = unix.SetNonblock(set, o.Patience == nil) // which makes package os hand it to the runtime
	r := &batchReceiver{set: os.NewFile(uintptr(set), "epoll"), patience: o.Patience}
	r.poll, r.read = r.readOrSpin, r.readSocket
	if o.Spin {
		r.spinner = newSpinner()
	}
	offload := o.Offload && len(o.Join) > 0 // requests are too small to gain from it
	for _, s := range sockets {
		err = errors.Join(err, r.watch(set, s, offload))
	}
	if err == nil {
		r.rawSet, err = r.set.SyscallConn()
	}
	if err != nil {
		return nil, errors.Join(err, r.close())
	}
	if offload {
		r.makeSlots(offloadSlots, maxDatagram)
	} else {
		r.makeSlots(plainSlots, plainSlotSize)
	}
	return r, nil
}

func (r *batchReceiver) watch(set int, s socket, offload bool) (err error) {
	from, conn := source{group: s.group}, syscall.Conn(s.UDPConn)
	if s.group != medium.Unicast {
		if from.file, err = takeOver(s.UDPConn); err != nil {
			return err
		}
		conn = from.file
	}
	from.raw, err = conn.SyscallConn()
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(len(r.sources))}
	r.sources = append(r.sources, from)
	return errors.Join(err, control(conn, func(fd uintptr) error {
		// A kernel that lacks these options sends no such control messages, which does no harm.
		if _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RXQ_OVFL, 1); offload {
			_ = unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_GRO, 1)
		}
		return os.NewSyscallError("epoll_ctl", unix.EpollCtl(set, unix.EPOLL_CTL_ADD, int(fd), &event))
	}))
}

// takeOver closes conn and returns its socket as a file. The runtime does not watch that,
// so a datagram wakes no thread that is not waiting for it.
func takeOver(conn *net.UDPConn) (file *os.File, err error) {
	err = control(conn, func(fd uintptr) error {
		copied, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return os.NewSyscallError("fcntl", err)
		}
		err = unix.SetNonblock(copied, false) // every read says that it must not wait
		file = os.NewFile(uintptr(copied), "group")
		return err
	})
	return file, errors.Join(err, conn.Close())
}

func (r *batchReceiver) makeSlots(count, size int) {
	r.events, r.slots, r.headers = make([]unix.EpollEvent, count), make([]slot, count), make([]mmsghdr, count)
	memory := make([]byte, count*size)
	for i := range r.slots {
		s, header := &r.slots[i], &r.headers[i]
		s.data = memory[i*size:][:size]
		s.vector.Base = &s.data[0]
		s.vector.SetLen(size)
		header.Name, header.Namelen = (*byte)(unsafe.Pointer(&s.from)), unix.SizeofSockaddrInet4
		header.Iov, header.Control = &s.vector, &s.control[0]
		header.SetIovlen(1)
		header.SetControllen(len(s.control))
	}
}

func (r *batchReceiver) receive(deadline time.Time) ([]medium.Packet, error) {
	r.packets, r.maySpin = r.packets[:0], r.spinner != nil
	if r.patience != nil {
		return r.result(r.rawSet.Control(func(set uintptr) { r.readOrBlock(set, deadline) }))
	}
	var err error
	if !deadline.Equal(r.deadline) {
		r.deadline, err = deadline, r.set.SetReadDeadline(deadline)
	}
	if err == nil {
		err = r.rawSet.Read(r.poll)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) { // what is waiting comes before the caller's timers
		err = r.rawSet.Control(func(set uintptr) { r.readReady(set) })
	}
	return r.result(err)
}

func (r *batchReceiver) readOrBlock(set uintptr, deadline time.Time) {
	now := time.Now()
	r.yield.Check(now)
	wait := deadline.Sub(now)
	if r.readReady(set) || wait <= 0 {
		return
	}
	if pause := min(r.patience(), wait); pause > 0 {
		_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(pause))), nil)
	} else {
		_, _ = unix.EpollWait(int(set), r.events[:1], int((wait+time.Millisecond-1)/time.Millisecond)) // a signal only ends it early
	}
	r.readReady(set)
}

func (r *batchReceiver) result(err error) ([]medium.Packet, error) {
	if r.closed.Load() {
		return nil, net.ErrClosed
	}
	return r.packets, errors.Join(err, r.err)
}

func (r *batchReceiver) readOrSpin(set uintptr) bool {
	maySpin := r.maySpin
	r.maySpin = false
	return r.readReady(set) || maySpin && r.spinner.spin(func() bool { return r.readReady(set) })
}

// readReady shares the slots among the sockets that have data, and reports whether any had.
func (r *batchReceiver) readReady(set uintptr) bool {
	ready, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, set, uintptr(unsafe.Pointer(&r.events[0])), uintptr(len(r.events)), 0, 0, 0)
	if errno != 0 {
		r.err = os.NewSyscallError("epoll_pwait", errno)
		return true
	}
	used := 0
	for i, event := range r.events[:ready] {
		from := &r.sources[event.Fd]
		r.offer = r.headers[used:][:(len(r.headers)-used)/(int(ready)-i)]
		if r.err = from.raw.Control(r.read); r.err != nil {
			return true
		}
		for range r.filled {
			r.unpack(from, &r.slots[used], &r.headers[used])
			used++
		}
	}
	return ready > 0
}

// readSocket ignores errors: on a UDP socket they are about one packet, which is then lost like any other.
func (r *batchReceiver) readSocket(fd uintptr) {
	r.filled, _ = transfer(unix.SYS_RECVMMSG, fd, r.offer)
}

// unpack cuts a datagram into the packets that the kernel put together (UDP_GRO).
func (r *batchReceiver) unpack(from *source, s *slot, header *mmsghdr) {
	data, packetSize := s.data[:header.size], int(header.size)
	for control := s.control[:header.Controllen]; len(control) > 0; {
		kind, value, rest, err := unix.ParseOneSocketControlMessage(control)
		if control = rest; err != nil || len(value) != 4 {
			continue
		}
		switch number := binary.NativeEndian.Uint32(value); {
		case kind.Level == unix.SOL_UDP && kind.Type == unix.UDP_GRO:
			packetSize = int(number)
		case kind.Level == unix.SOL_SOCKET && kind.Type == unix.SO_RXQ_OVFL:
			r.drops.Add(uint64(number - from.drops))
			from.drops = number
		}
	}
	header.SetControllen(len(s.control))
	for packet, more := (medium.Packet{From: addressOf(&s.from), Group: from.group}), true; more; more = len(data) > 0 {
		size := min(packetSize, len(data))
		packet.Data, data = data[:size:size], data[size:]
		r.packets = append(r.packets, packet)
	}
}

func (r *batchReceiver) dropped() uint64 { return r.drops.Load() }

func (r *batchReceiver) close() error {
	r.closed.Store(true)
	err := r.set.Close()
	for i := range r.sources {
		if file := r.sources[i].file; file != nil { // a copy of the source would race with the reader's count
			err = errors.Join(err, file.Close())
		}
	}
	return err
}
