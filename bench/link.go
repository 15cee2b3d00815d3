//go:build linux

package main

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/transport"
)

// errDrained is what a link's Read gives in place of waiting. TLS and WebSocket carry on after it.
var errDrained = os.ErrDeadlineExceeded

// link is a thin client's socket, under the same TLS and WebSocket whatever the system.
type link struct {
	net.Conn // nil: the layers only read and write

	fd      int
	layers  io.ReadWriter // nil for plain TCP
	shaking bool          // the handshakes wait for the server
	drained bool          // the socket had no more, so a further call would be wasted
	unsent  []byte
}

func dialLink(t *trial) (l *link, err error) {
	l = &link{}
	if l.fd, err = dial(t.Port); err != nil || t.Scheme == "" {
		return l, err
	}
	trust, err := config.ClientTLS(t.Files.Authority, "", "")
	if err != nil {
		return nil, err
	}
	url := t.URL()
	if t.System == centrifugo {
		url += centrifugoPath
	}
	l.shaking = true
	l.layers, err = transport.Client(l, url, trust)
	l.shaking = false
	return l, err
}

// read returns what has come, and whether the layers may hold more of which the poller will not tell.
func (l *link) read(into []byte) (count int, more bool, err error) {
	if l.layers == nil {
		count, err = l.Read(into)
	} else {
		count, err = l.layers.Read(into)
		more = err == nil
	}
	if l.drained = l.drained && more; errors.Is(err, errDrained) {
		err = nil
	}
	return count, more, err
}

// write sends what the socket takes of data and of what was left before, and keeps the rest.
func (l *link) write(data []byte) (err error) {
	if l.layers != nil && len(data) > 0 {
		_, err = l.layers.Write(data)
	} else {
		_, err = l.Write(data)
	}
	return err
}

func (l *link) Read(into []byte) (int, error) {
	if l.shaking {
		l.drained = false
		for {
			_, err := unix.Poll([]unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}}, int(startLimit.Milliseconds()))
			if !errors.Is(err, unix.EINTR) {
				break
			}
		}
	}
	if l.drained {
		return 0, errDrained
	}
	count, err := transfer(unix.SYS_READ, l.fd, into)
	switch {
	case errors.Is(err, unix.EAGAIN):
		return 0, errDrained
	case count == 0:
		return 0, cmp.Or(err, io.EOF)
	}
	l.drained = count < len(into)
	return count, nil
}

func (l *link) Write(data []byte) (_ int, err error) {
	l.unsent, err = send(l.fd, append(l.unsent, data...))
	return len(data), err
}
