package transport

import (
	"net"
	"os"
	"time"
)

// errNoInput is a temporary net.Error. crypto/tls keeps a partial record through such an error,
// as it does through a read deadline, which lets it run on a loop that must not wait.
var errNoInput = os.ErrDeadlineExceeded

// wire is what crypto/tls takes for the socket. During the handshake it is the socket. After that it
// reads what the loop has brought, and writes to the layers, unless [Layers.Stream] has given it the socket again.
type wire struct {
	socket    net.Conn
	handshake *handshake
	layers    *Layers
	input     []byte
}

func (w *wire) Read(into []byte) (int, error) {
	switch {
	case w.handshake != nil:
		return w.handshake.Read(into)
	case w.socket != nil:
		return w.socket.Read(into)
	case len(w.input) == 0:
		w.input = nil
		return 0, errNoInput
	}
	n := copy(into, w.input)
	w.input = w.input[n:]
	return n, nil
}

func (w *wire) Write(record []byte) (int, error) {
	switch {
	case w.handshake != nil:
		return w.handshake.Write(record)
	case w.socket != nil:
		return w.socket.Write(record)
	}
	w.layers.sendRecord(record)
	return len(record), nil
}

// The socket's owner does the rest.

func (*wire) Close() error                     { return nil }
func (*wire) LocalAddr() net.Addr              { return nil }
func (*wire) RemoteAddr() net.Addr             { return nil }
func (*wire) SetDeadline(time.Time) error      { return nil }
func (*wire) SetReadDeadline(time.Time) error  { return nil }
func (*wire) SetWriteDeadline(time.Time) error { return nil }
