package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

const (
	// maxHandshake bounds what a client sends before it is let in, a chain of certificates and its cookies included.
	maxHandshake = 64 << 10
	// Linger is how long a refused connection stays. Closing while the client
	// still writes would reset the connection, and could take the reason with it.
	Linger = time.Second
)

// The labels of refusals.
const (
	RefusedHandshake = "handshake" // too slow or too long
	RefusedTLS       = "tls"
	RefusedWebSocket = "websocket"
	RefusedOrigin    = "origin"
)

// Refusal is why a connection was ended.
type Refusal struct{ Label, Text string }

func (r *Refusal) Error() string { return r.Text }

// Acceptor is the handshakes of one listener. It must not change once in use.
type Acceptor struct {
	Scheme  Scheme
	TLS     *tls.Config // from [ServerTLS], if the scheme is secure
	Timeout time.Duration

	Subprotocols []string // the client's first choice among them is taken
	Origins      []string // pages that may connect, besides the listener's own; "*" is any
	Names        []string // of this host, under which a page is the listener's own
	MaxFrame     int      // at least [DefaultMaxFrame]
	Files        fs.FS    // served to a plain GET; may be nil

	// Farewell words a refusal for a client that speaks the carried protocol without one of the layers. It may be nil.
	Farewell func(reason string) []byte
	// Refused is told of each failed handshake, and later of bad input to the layers. Any goroutine may call it.
	Refused func(remote string, why *Refusal)
}

// ServerTLS returns a copy of config that suits the layers. It honours no session ticket
// of an earlier copy, so a client whose authority has been removed cannot resume.
func ServerTLS(config *tls.Config) *tls.Config {
	if config = config.Clone(); config != nil {
		// Small first records help a web page to start, and here would only cost more.
		config.DynamicRecordSizingDisabled = true
	}
	return config
}

// Accept shakes hands, and returns the layers for an event loop, which are nil for plain TCP.
// If the client was refused, has left or only wanted a file, it closes the socket and ok is false.
func (a *Acceptor) Accept(ctx context.Context, socket net.Conn) (layers *Layers, ok bool) {
	if !a.Scheme.Secure() && !a.Scheme.WebSocket() {
		return nil, true
	}
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	defer stop()
	deadline := time.Now().Add(a.Timeout)
	_ = socket.SetDeadline(deadline) // if it is closed, the first read says so
	h := &handshake{Acceptor: a, socket: socket, layers: &Layers{refused: a.Refused}}
	err := h.run(ctx, deadline)
	if err == nil && stop() {
		return h.layers, true
	}
	if why := h.explain(err); why != nil && ctx.Err() == nil {
		a.Refused(socket.RemoteAddr().String(), why)
	}
	h.hangUp()
	return nil, false
}

// handshake is a connection before its loop has it.
type handshake struct {
	*Acceptor
	socket    net.Conn
	layers    *Layers
	stage     string // the label of what is being done
	heard     bool   // the client has begun that stage
	received  int
	readError error
	turn      *turn // during the TLS handshake
}

func (h *handshake) run(ctx context.Context, deadline time.Time) error {
	var conn io.ReadWriter = h
	if h.Scheme.Secure() {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		if err := h.secure(ctx); err != nil {
			return err
		}
		conn = h.layers.tls
	}
	if h.Scheme.WebSocket() {
		return h.upgrade(conn)
	}
	return nil
}

func (h *handshake) secure(ctx context.Context) error {
	h.stage, h.turn = RefusedTLS, &turn{ctx: ctx}
	h.layers.wire.handshake = h
	h.layers.tls = tls.Server(&h.layers.wire, h.TLS)
	err := h.layers.tls.Handshake()
	h.turn.give()
	h.turn = nil
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		h.layers.tls = nil
		return h.misdirected(h, plain.RecordHeader[0], "TLS")
	}
	return err
}

func (h *handshake) Read(into []byte) (int, error) {
	if h.received >= maxHandshake {
		h.readError = &Refusal{RefusedHandshake, fmt.Sprintf("the handshake is over the limit of %d bytes", maxHandshake)}
		return 0, h.readError
	}
	h.turn.give()
	var n int
	if n, h.readError = h.socket.Read(into[:min(len(into), maxHandshake-h.received)]); h.readError != nil {
		return n, h.readError
	}
	h.received += n
	h.heard = h.heard || h.stage == RefusedTLS
	return n, h.turn.take()
}

func (h *handshake) Write(data []byte) (int, error) {
	h.turn.give()
	n, err := h.socket.Write(data)
	if err != nil {
		return n, err
	}
	return n, h.turn.take()
}

// misdirected answers a client that lacks a layer, in the protocol that its first byte suggests.
func (h *handshake) misdirected(conn io.Writer, first byte, layer string) error {
	why := &Refusal{h.stage, fmt.Sprintf("this port needs %s, which the client does not use; its URL must start with %s://", layer, h.Scheme)}
	const tlsHandshakeRecord = 22
	if first == tlsHandshakeRecord && !h.Scheme.Secure() {
		why.Text = fmt.Sprintf("the client uses TLS, which this port does not; its URL must start with %s://", h.Scheme)
	}
	if startsHTTP(first) || h.Farewell == nil {
		return refuseRequest(conn, http.StatusBadRequest, why)
	}
	_, _ = conn.Write(h.Farewell(why.Text)) // it is refused in any case
	return why
}

// explain returns nil for what is no fault: a file served, a probe of the port, or a browser's spare connection closing.
func (h *handshake) explain(err error) *Refusal {
	why, refused := errors.AsType[*Refusal](err)
	name := map[string]string{RefusedTLS: "TLS", RefusedWebSocket: "WebSocket"}[h.stage]
	switch {
	case refused:
		return why
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return &Refusal{RefusedHandshake, fmt.Sprintf("the %s handshake did not end within the limit of %v", name, h.Timeout)}
	case err == nil, errors.Is(err, errServed), !h.heard:
		return nil
	case h.stage == RefusedTLS && strings.HasSuffix(err.Error(), "bad record MAC"):
		// OpenSSL sends its alert in the clear where TLS 1.3 has begun to encrypt.
		err = fmt.Errorf("%w; the client probably does not trust this server's certificate", err)
	}
	return &Refusal{h.stage, fmt.Sprintf("%s handshake: %.300s", name, err)}
}

// allowLastWords lifts the deadline, which may have passed.
func (h *handshake) allowLastWords() { _ = h.socket.SetDeadline(time.Now().Add(Linger)) }

// hangUp ignores errors. They mean that the client has gone, which is the aim.
func (h *handshake) hangUp() {
	defer h.socket.Close()
	h.allowLastWords()
	if h.layers.tls != nil {
		_ = h.layers.tls.CloseWrite()
	}
	if socket, ok := h.socket.(interface{ CloseWrite() error }); ok && socket.CloseWrite() == nil {
		_, _ = io.CopyN(io.Discard, h.socket, 1<<20)
	}
}
