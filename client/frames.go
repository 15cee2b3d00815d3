package client

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/spillway/spillway/internal/stream"
)

const (
	readSize = 64 << 10
	// lastLook follows a time-out, which may only mean that this process was paused.
	lastLook = 200 * time.Millisecond
)

var errSilent = errors.New("the server has been silent")

// frameReader cuts what a socket delivers into frames.
type frameReader struct {
	socket   net.Conn
	limit    int           // on one frame
	patience time.Duration // for the next bytes

	buffer   []byte
	unread   []byte // the part of buffer that is not yet in a frame
	total    uint64
	deadline time.Time
}

// next takes a frame, which is valid until fill. It returns its bytes, or none if there is no whole one.
func (f *frameReader) next(frame *stream.Frame) (raw []byte, err error) {
	size, err := frame.Read(f.unread, f.limit)
	raw, f.unread = f.unread[:size], f.unread[size:]
	return raw, err
}

func (f *frameReader) offset() uint64 { return f.total - uint64(len(f.unread)) }

// fill waits for more bytes.
func (f *frameReader) fill() error {
	kept := len(f.unread)
	if kept == len(f.buffer) || kept == 0 && len(f.buffer) > readSize {
		f.buffer = make([]byte, max(readSize, 2*kept))
	}
	copy(f.buffer, f.unread)

	// Moving a deadline costs more than a small read, so it is moved only now and then.
	if now := time.Now(); f.deadline.Sub(now) < f.patience*7/8 || f.deadline.Sub(now) > f.patience {
		f.setDeadline(now.Add(f.patience))
	}
	n, err := f.socket.Read(f.buffer[kept:])
	if errors.Is(err, os.ErrDeadlineExceeded) {
		f.setDeadline(time.Now().Add(lastLook))
		n, err = f.socket.Read(f.buffer[kept:])
	}
	f.unread, f.total = f.buffer[:kept+n], f.total+uint64(n)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("%w for %v", errSilent, f.patience)
	case errors.Is(err, io.EOF):
		return errors.New("the server closed the connection")
	}
	return err
}

func (f *frameReader) setDeadline(at time.Time) {
	f.deadline = at
	_ = f.socket.SetReadDeadline(at) // it fails only on a closed socket, and so does the read
}
