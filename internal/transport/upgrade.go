package transport

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/gobwas/ws"
)

// errServed ends a connection that only wanted a file.
var errServed = errors.New("served")

// startsHTTP reports whether a byte can be the first of a request.
func startsHTTP(first byte) bool { return 'A' <= first && first <= 'Z' }

// upgrade answers one HTTP request. It returns nil if that has opened a WebSocket.
func (h *handshake) upgrade(conn io.ReadWriter) error {
	h.stage, h.heard = RefusedWebSocket, false
	var head bytes.Buffer
	reader := bufio.NewReaderSize(io.TeeReader(conn, &head), 1024)
	first, err := reader.Peek(1)
	if err != nil {
		return err
	}
	if h.heard = true; !startsHTTP(first[0]) {
		return h.misdirected(conn, first[0], "WebSocket")
	}
	request, err := http.ReadRequest(reader)
	switch {
	case err != nil:
		return h.refuseUnread(conn, err)
	case request.Header.Get("Upgrade") == "" || strings.EqualFold(request.Header.Get("Upgrade"), "h2c"):
		return serveFile(conn, request, h.Files)
	case request.URL.Path != "/":
		return refuseRequest(conn, http.StatusNotFound, &Refusal{RefusedWebSocket, fmt.Sprintf("the WebSocket is at /, not at %.80q", request.URL.Path)})
	}
	for _, origin := range request.Header.Values("Origin") {
		if !h.allows(origin, request.Host) {
			return refuseRequest(conn, http.StatusForbidden, &Refusal{RefusedOrigin, fmt.Sprintf("pages from %.200q may not connect; the listener's origins could allow them", origin)})
		}
	}
	upgrader := ws.Upgrader{Protocol: func(offer []byte) bool { return slices.Contains(h.Subprotocols, string(offer)) }}
	if _, err := upgrader.Upgrade(readWriter{&head, conn}); err != nil {
		return err
	}
	h.layers.frames = &decoder{maxFrame: int64(max(h.MaxFrame, DefaultMaxFrame)), state: ws.StateServerSide}
	h.layers.early = peekBuffered(reader)
	return nil
}

type readWriter struct {
	io.Reader
	io.Writer
}

// refuseUnread answers a request that could not be read.
func (h *handshake) refuseUnread(conn io.Writer, err error) error {
	// The parser takes a line that was cut short for a whole one, so its error may hide the cause.
	status := http.StatusBadRequest
	if h.readError != nil {
		err = h.readError
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		status = http.StatusRequestTimeout
	} else if h.received >= maxHandshake {
		status = http.StatusRequestHeaderFieldsTooLarge
	}
	h.allowLastWords()
	return refuseRequest(conn, status, h.explain(err))
}

// allows reports whether a page from an origin may connect, having asked for a host.
func (a *Acceptor) allows(origin, host string) bool {
	if slices.ContainsFunc(a.Origins, func(listed string) bool { return listed == "*" || canonical(listed) == canonical(origin) }) {
		return true
	}
	own := url.URL{Scheme: "http", Host: host}
	if a.Scheme.Secure() {
		own.Scheme = "https"
	}
	return canonical(origin) == canonical(own.String()) && a.answersTo(own.Hostname())
}

// answersTo guards against DNS rebinding: anyone can point a name of theirs at
// this listener, and then their page and the listener seem to share an origin.
func (a *Acceptor) answersTo(name string) bool {
	if _, err := netip.ParseAddr(name); err == nil || strings.EqualFold(name, "localhost") {
		return true
	}
	if a.TLS != nil {
		for _, certificate := range a.TLS.Certificates {
			if certificate.Leaf != nil && certificate.Leaf.VerifyHostname(name) == nil {
				return true
			}
		}
	}
	return slices.ContainsFunc(a.Names, func(own string) bool { return own != "" && strings.EqualFold(own, name) })
}

// canonical writes an origin as browsers do.
func canonical(origin string) string {
	origin = strings.ToLower(origin)
	switch scheme, _, _ := strings.Cut(origin, ":"); scheme {
	case "http":
		return strings.TrimSuffix(origin, ":80")
	case "https":
		return strings.TrimSuffix(origin, ":443")
	}
	return origin
}
