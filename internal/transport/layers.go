package transport

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/gobwas/ws"
)

const (
	// maxRecord is the most that one TLS record carries.
	maxRecord = 16 << 10
	// maxHeld bounds the records that are gathered for one write to the socket.
	maxHeld = 256 << 10
	// maxUnread bounds the pongs and key updates for a client that asks for them and does not read.
	maxUnread = 64 << 10
)

// Socket is what lies under the layers.
type Socket interface {
	// Send writes head and then body, in one call to the system, and copies what must wait.
	Send(head, body []byte)
	// Blocked reports whether some of that still waits.
	Blocked() bool
	Remote() string
}

// Scratch is the working memory that the connections of one loop share.
type Scratch struct {
	opened [maxRecord]byte // input, decrypted
	framed [maxRecord]byte // the start of a WebSocket message
	held   []byte          // records that wait for the last of their write
	more   bool            // the record being sealed is not the last
}

// Layers is the TLS, the WebSocket or both of one accepted connection. Its methods never wait, and belong to one loop.
type Layers struct {
	tls    *tls.Conn
	wire   wire
	frames *decoder
	early  []byte // frames that came with the upgrade

	socket  Socket
	scratch *Scratch
	refused func(remote string, why *Refusal)
	writing bool // what is sent is the caller's, and not an answer of the layers' own
	closed  bool
	unread  int
}

// Certificate returns the client's certificate if it has been verified, or else nil.
func (l *Layers) Certificate() *x509.Certificate {
	if chain := l.Chain(); chain != nil {
		return chain[0]
	}
	return nil
}

// Stream returns the bytes inside TLS, if there is any, for a goroutine that can wait. It takes the place of
// [Layers.Attach] for a scheme without WebSocket. Deadlines and closing stay with the socket.
func (l *Layers) Stream(socket net.Conn) io.ReadWriter {
	if l == nil {
		return socket
	}
	l.wire = wire{socket: socket}
	return l.tls
}

// Chain returns the verified certificates from the client's own to its authority, or nil.
func (l *Layers) Chain() []*x509.Certificate {
	if l != nil && l.tls != nil {
		if chains := l.tls.ConnectionState().VerifiedChains; len(chains) > 0 {
			return chains[0]
		}
	}
	return nil
}

// Attach moves the layers to a loop. Input may be waiting in them, so a [Layers.Receive] of nothing must follow.
func (l *Layers) Attach(socket Socket, scratch *Scratch) {
	l.socket, l.scratch, l.wire = socket, scratch, wire{layers: l}
}

// Receive takes bytes from the socket, which it may overwrite, and delivers what they carry. It returns false
// when the client has closed or has been refused. The layers have then said their last, and must be given no more.
func (l *Layers) Receive(data []byte, deliver func([]byte)) (open bool) {
	early := l.early
	l.early = nil
	if open = l.unframe(early, deliver); open && l.tls == nil {
		open = l.unframe(data, deliver)
	} else if open {
		open = l.decrypt(data, deliver)
	}
	if open && l.unread > maxUnread {
		l.refuse(&Refusal{"unread_answers", fmt.Sprintf("more than the limit of %d bytes of pongs and key updates are unread", maxUnread)})
		open = false
	}
	if !open {
		l.CloseWrite()
	}
	return open
}

func (l *Layers) decrypt(data []byte, deliver func([]byte)) (open bool) {
	l.wire.input = data
	for {
		n, err := l.tls.Read(l.scratch.opened[:])
		switch {
		case !l.unframe(l.scratch.opened[:n], deliver), errors.Is(err, io.EOF):
			return false
		case errors.Is(err, errNoInput):
			return true
		case err != nil:
			l.refuse(&Refusal{RefusedTLS, err.Error()})
			return false
		}
	}
}

func (l *Layers) unframe(data []byte, deliver func([]byte)) (open bool) {
	var end *CloseError
	if l.frames != nil {
		data, end = l.frames.decode(data)
		if pong := l.frames.pong; pong != nil {
			l.frames.pong = nil
			l.writeMessage(ws.OpPong, pong)
		}
	}
	if len(data) > 0 {
		deliver(data)
	}
	if end != nil {
		if !end.ByPeer {
			l.refuse(&Refusal{RefusedWebSocket, end.Reason})
		}
		l.close(end.answer())
	}
	return end == nil
}

func (l *Layers) refuse(why *Refusal) { l.refused(l.socket.Remote(), why) }

// Write sends data as one WebSocket message, and as few TLS records as it can.
func (l *Layers) Write(data []byte) {
	l.writing = true
	l.writeMessage(ws.OpBinary, data)
	l.writing = false
}

func (l *Layers) writeMessage(op ws.OpCode, data []byte) {
	head := l.scratch.framed[:0]
	if l.frames != nil {
		head = appendHeader(head, op, len(data), false)
	}
	switch {
	case l.closed:
	case l.tls == nil:
		l.send(head, data)
	case len(head) == 0:
		l.seal(data, false)
	default: // the header would otherwise take a record of its own
		fits := min(len(data), maxRecord-len(head))
		l.seal(append(head, data[:fits]...), fits < len(data))
		l.seal(data[fits:], false)
	}
}

// seal encrypts a record at a time, so that the last is known and need not be copied.
func (l *Layers) seal(data []byte, more bool) {
	for len(data) > 0 {
		size := min(len(data), maxRecord)
		l.scratch.more = more || size < len(data)
		if _, err := l.tls.Write(data[:size]); err != nil { // only after an alert, which Receive reports
			l.scratch.held = l.scratch.held[:0]
		}
		data = data[size:]
	}
	l.scratch.more = false
}

func (l *Layers) sendRecord(record []byte) {
	s := l.scratch
	if s.more && len(s.held) < maxHeld {
		s.held = append(s.held, record...)
		return
	}
	l.send(s.held, record)
	s.held = s.held[:0]
}

func (l *Layers) send(head, body []byte) {
	if !l.socket.Blocked() {
		l.unread = 0
	} else if !l.writing {
		l.unread += len(head) + len(body)
	}
	l.socket.Send(head, body)
}

// CloseWrite sends each layer's word that no more will come. Later writes are dropped.
func (l *Layers) CloseWrite() { l.close(normalClosure) }

func (l *Layers) close(body []byte) {
	if l.frames != nil {
		l.writeMessage(ws.OpClose, body)
	}
	if l.closed = true; l.tls != nil {
		_ = l.tls.CloseWrite() // the wire takes everything
	}
}
