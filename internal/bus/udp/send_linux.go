package udp

import (
	"encoding/binary"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/spillway/spillway/internal/bus/medium"
)

// batchSender gives the kernel each run of full packets as one datagram to be cut up (UDP_SEGMENT).
type batchSender struct {
	raw        syscall.RawConn
	logger     *slog.Logger
	packetSize int
	maxRun     int    // 1 without offload
	segment    []byte // the control message that gives the size

	to      unix.RawSockaddrInet4
	headers []mmsghdr
	runs    []int // the number of packets in each header
	vectors []unix.Iovec

	write func(fd uintptr) bool // made once, since a closure would allocate
	sent  int
	errno unix.Errno
}

func newBatchSender(conn *net.UDPConn, o Options) (*batchSender, error) {
	raw, err := conn.SyscallConn()
	s := &batchSender{raw: raw, logger: o.Logger, packetSize: o.PacketSize, maxRun: 1, segment: make([]byte, unix.CmsgSpace(2))}
	s.write = func(fd uintptr) bool {
		s.sent, s.errno = transfer(unix.SYS_SENDMMSG, fd, s.headers)
		return s.errno != unix.EAGAIN
	}
	header := (*unix.Cmsghdr)(unsafe.Pointer(&s.segment[0]))
	header.Level, header.Type = unix.SOL_UDP, unix.UDP_SEGMENT
	header.SetLen(unix.CmsgLen(2))
	binary.NativeEndian.PutUint16(s.segment[unix.CmsgLen(0):], uint16(o.PacketSize))
	if o.Offload && control(conn, func(fd uintptr) error { return unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_SEGMENT, 0) }) == nil {
		s.maxRun = medium.BatchSize(o.PacketSize)
	}
	return s, err
}

func (s *batchSender) segments() bool { return s.maxRun > 1 }

func (s *batchSender) send(to netip.AddrPort, packets [][]byte) (unsent int, last error) {
	setAddress(&s.to, to)
	maxRun, refusal := s.maxRun, unix.Errno(0)
	for len(packets) > 0 {
		s.prepare(packets)
		if err := s.raw.Write(s.write); err != nil {
			return unsent + len(packets), err
		}
		switch refused := s.errno == unix.EIO || s.errno == unix.EINVAL || s.errno == unix.EMSGSIZE; {
		case refused && s.runs[0] > 1:
			s.maxRun, refusal = 1, s.errno
		case s.errno != 0:
			unsent, last, s.sent = unsent+s.runs[0], os.NewSyscallError("sendmmsg", s.errno), 1
		}
		for _, run := range s.runs[:s.sent] {
			packets = packets[run:]
		}
	}
	if unsent > 0 {
		s.maxRun = maxRun // segmentation was not the trouble
	} else if refusal != 0 {
		s.logger.Info("the bus's interface cannot segment UDP, so it goes on without", "error", refusal)
	}
	return unsent, last
}

// prepare makes a header for each run of full packets, which one shorter packet may end.
func (s *batchSender) prepare(packets [][]byte) {
	s.headers, s.runs, s.vectors = s.headers[:0], s.runs[:0], slices.Grow(s.vectors[:0], len(packets))
	for len(packets) > 0 {
		run := 1
		for run < min(len(packets), s.maxRun) && len(packets[run-1]) == s.packetSize {
			run++
		}
		first := len(s.vectors)
		s.addVectors(packets[:run])
		header := unix.Msghdr{Name: (*byte)(unsafe.Pointer(&s.to)), Namelen: unix.SizeofSockaddrInet4, Iov: &s.vectors[first]}
		if header.SetIovlen(len(s.vectors) - first); run > 1 {
			header.Control = &s.segment[0]
			header.SetControllen(len(s.segment))
		}
		s.headers, s.runs, packets = append(s.headers, mmsghdr{Msghdr: header}), append(s.runs, run), packets[run:]
	}
}

// addVectors joins packets that lie side by side, since the kernel copies one long piece faster.
func (s *batchSender) addVectors(packets [][]byte) {
	for len(packets) > 0 {
		piece := packets[0]
		for packets = packets[1:]; len(packets) > 0 && follows(piece, packets[0]); packets = packets[1:] {
			piece = piece[:len(piece)+len(packets[0])]
		}
		vector := unix.Iovec{Base: unsafe.SliceData(piece)}
		vector.SetLen(len(piece))
		s.vectors = append(s.vectors, vector)
	}
}

func follows(first, second []byte) bool {
	spare := first[len(first):cap(first)]
	return len(second) > 0 && len(spare) >= len(second) && &spare[0] == &second[0]
}
