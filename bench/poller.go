//go:build linux

package main

import (
	"errors"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// pollBatch is how many sockets are read before the publisher gets a turn.
	pollBatch = 64
	// alarmTag marks the timer's event; a socket's tag is never negative.
	alarmTag = -1
)

// poller is an epoll set that never blocks in a system call. It sleeps in Go's own
// poller, so that on one core the publisher's goroutines run meanwhile. Its alarm is
// a timerfd, since Go's timers can be a millisecond late.
type poller struct {
	epoll, alarm int
	parked       syscall.RawConn
	events       [pollBatch]unix.EpollEvent
	ready        []unix.EpollEvent
	check        func(uintptr) bool
}

func newPoller() (*poller, error) {
	epoll, epollErr := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	alarm, alarmErr := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)
	if err := errors.Join(epollErr, alarmErr); err != nil {
		return nil, err
	}
	err := errors.Join(
		unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, alarm, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: alarmTag}),
		unix.SetNonblock(epoll, true), // which makes os.NewFile hand it to Go's poller
	)
	if err != nil {
		return nil, err
	}
	p := &poller{epoll: epoll, alarm: alarm}
	p.check = func(uintptr) bool { return p.collect() }
	p.parked, err = os.NewFile(uintptr(epoll), "epoll").SyscallConn()
	return p, err
}

func (p *poller) add(fd, tag int) error {
	return unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(tag)})
}

func (p *poller) remove(fd int) error { return unix.EpollCtl(p.epoll, unix.EPOLL_CTL_DEL, fd, nil) }

func (p *poller) collect() bool {
	p.ready = nil
	count, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.epoll), uintptr(unsafe.Pointer(&p.events)), pollBatch, 0, 0, 0)
	if errno == 0 {
		p.ready = p.events[:count]
	}
	return len(p.ready) > 0
}

// wait returns the sockets that can be read, waiting for one until the given time.
func (p *poller) wait(until time.Duration) ([]unix.EpollEvent, error) {
	if p.collect() {
		return p.ready, nil
	}
	left := until - clock()
	if left <= 0 {
		return nil, nil
	}
	// An ordinary system call would wake the runtime's monitor thread, which shares this core.
	alarm := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(left))}
	if _, _, errno := unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(p.alarm), 0, uintptr(unsafe.Pointer(&alarm)), 0, 0, 0); errno != 0 {
		return nil, os.NewSyscallError("timerfd_settime", errno)
	}
	err := p.parked.Read(p.check)
	return p.ready, err
}

// dial connects to a port on loopback and returns a socket that does not block.
func dial(port int) (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	return fd, errors.Join(
		os.NewSyscallError("connect", unix.Connect(fd, &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetNonblock(fd, true),
	)
}

// transfer reads or writes without telling Go's scheduler, which a call that cannot block need not do.
func transfer(call uintptr, fd int, data []byte) (int, error) {
	count, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)))
	if errno != 0 {
		return 0, errno
	}
	return int(count), nil
}

// send writes what the socket takes, and returns the rest at the front of the same buffer.
func send(fd int, data []byte) (rest []byte, err error) {
	if len(data) == 0 {
		return data, nil
	}
	count, err := transfer(unix.SYS_WRITE, fd, data)
	if errors.Is(err, unix.EAGAIN) {
		return data, nil
	}
	return data[:copy(data, data[count:])], err
}
