package transport

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// direct is a socket whose calls the scheduler is not told of, since they never block. Telling it wakes
// the runtime's monitor thread each time an idle process has a message, and the message waits for that.
type direct struct {
	*net.TCPConn
	raw     syscall.RawConn
	in, out transfer
}

// transfer is one direction's call, made once since a closure would allocate.
type transfer struct {
	try   func(fd uintptr) (done bool)
	data  []byte
	count int
	errno unix.Errno
}

// Direct returns the socket with quicker reads and writes, for one reader and one writer at a time.
func Direct(socket *net.TCPConn) net.Conn {
	raw, err := socket.SyscallConn()
	if err != nil {
		return socket
	}
	d := &direct{TCPConn: socket, raw: raw}
	d.in.try = func(fd uintptr) bool { return d.in.call(unix.SYS_RECVFROM, fd, 0) }
	d.out.try = func(fd uintptr) bool { return d.out.call(unix.SYS_SENDTO, fd, unix.MSG_NOSIGNAL) }
	return d
}

func (t *transfer) call(number, fd, flags uintptr) (done bool) {
	count, _, errno := unix.RawSyscall6(number, fd, uintptr(unsafe.Pointer(&t.data[0])), uintptr(len(t.data)), flags, 0, 0)
	t.count, t.errno = int(count), errno
	return errno != unix.EAGAIN
}

// run waits for the socket as package net does, so deadlines and closing work as ever.
func (t *transfer) run(name string, wait func(func(uintptr) bool) error, data []byte) (int, error) {
	t.data = data
	err := wait(t.try)
	if t.data = nil; err == nil && t.errno != 0 {
		err = os.NewSyscallError(name, t.errno)
	}
	if err != nil {
		return 0, err
	}
	return t.count, nil
}

func (d *direct) Read(into []byte) (int, error) {
	if len(into) == 0 {
		return 0, nil
	}
	n, err := d.in.run("read", d.raw.Read, into)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (d *direct) Write(data []byte) (written int, err error) {
	for n := 0; written < len(data) && err == nil; written += n {
		n, err = d.out.run("write", d.raw.Write, data[written:])
	}
	return written, err
}
