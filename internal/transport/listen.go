package transport

import (
	"context"
	"errors"
	"net"
	"time"
)

const acceptPause = 50 * time.Millisecond

// Listen opens a host and port for a protocol that has heartbeats of its own.
func Listen(address string) (*net.TCPListener, error) {
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false) // its sockets are slower
	listener, err := config.Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, err
	}
	return listener.(*net.TCPListener), nil
}

// Serve passes on connections until the listener is closed. After a failure, as when descriptors run out, it pauses and goes on.
func Serve(listener *net.TCPListener, receive func(*net.TCPConn), failed func(error)) {
	for {
		conn, err := listener.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			failed(err)
			time.Sleep(acceptPause)
		default:
			receive(conn)
		}
	}
}
