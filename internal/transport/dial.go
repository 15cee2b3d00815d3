// Package transport carries a byte stream over TCP, TLS or WebSocket, and knows nothing of what the bytes mean.
//
// A client gets a net.Conn from [Dial]. A server shakes hands with an [Acceptor], off its event loop,
// and gives the loop the [Layers] that result, which take and give bytes and never wait.
package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// Subprotocol is the WebSocket subprotocol that [Dial] offers.
const Subprotocol = "spillway"

// Scheme is the first part of a URL, in lower case.
type Scheme string

// Secure reports whether the scheme has TLS.
func (s Scheme) Secure() bool {
	return s == "tls" || s == "wss" || strings.HasSuffix(string(s), "+tls")
}

// WebSocket reports whether the scheme has WebSocket.
func (s Scheme) WebSocket() bool { return s == "ws" || s == "wss" }

// CheckURL returns what is wrong with a URL for [Dial]. It looks no name up.
func CheckURL(url string) error {
	_, _, err := parseURL(url)
	return err
}

// Private reports whether a secret may be sent to a host by the scheme: it has TLS, or stays on this host.
func (s Scheme) Private(host string) bool { return s.Secure() || Loopback(host) }

// Private is [Scheme.Private] for a URL that [Dial] takes.
func Private(url string) bool {
	u, _, err := parseURL(url)
	return err == nil && Scheme(u.Scheme).Private(u.Hostname())
}

// Loopback reports whether a host is this one by its very name, since the address of any other can change.
func Loopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// parseURL returns the URL and the host:port to connect to. Its errors leave out the URL, which may hold a password.
func parseURL(text string) (*url.URL, string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" {
		return nil, "", errors.New("a server's URL has a scheme, a host and a port, such as tcp://127.0.0.1:7700")
	}
	scheme := Scheme(u.Scheme)
	port := cmp.Or(u.Port(), webPorts[scheme])
	switch number, err := strconv.ParseUint(port, 10, 16); {
	case scheme != "tcp" && scheme != "tls" && !scheme.WebSocket():
		return nil, "", fmt.Errorf("the scheme %.20q is not supported; use tcp, tls, ws or wss", scheme)
	case err != nil || number == 0:
		return nil, "", fmt.Errorf("the URL of %.80q needs a port from 1 to 65535", u.Hostname())
	case u.User != nil:
		return nil, "", errors.New("a server's URL takes no user or password")
	case !scheme.WebSocket() && strings.TrimPrefix(u.Path, "/")+u.RawQuery != "":
		return nil, "", fmt.Errorf("a %s URL takes no path or query", scheme)
	}
	return u, net.JoinHostPort(u.Hostname(), port), nil
}

var webPorts = map[Scheme]string{"ws": "80", "wss": "443"}

// Dial connects to a tcp, tls, ws or wss URL. A nil config trusts the system's roots. The context bounds only the handshakes.
//
// One goroutine may read while another writes. Read can be called again after its deadline has passed, and Write cannot.
func Dial(ctx context.Context, url string, config *tls.Config) (net.Conn, error) {
	_, address, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	var dialer net.Dialer
	socket, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	conn, err := Client(socket, url, config)
	if !stop() {
		err = fmt.Errorf("no handshake from %s: %w", address, ctx.Err())
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	return conn, nil
}

// Client does the handshakes of [Dial] on a connection that the caller has made.
func Client(conn net.Conn, url string, config *tls.Config) (net.Conn, error) {
	u, _, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	scheme := Scheme(u.Scheme)
	if scheme.Secure() {
		if conn, err = ClientTLS(conn, u.Hostname(), config, "tcp:// or ws://"); err != nil {
			return nil, fmt.Errorf("TLS handshake with %s: %w", u.Host, err)
		}
	}
	if scheme.WebSocket() {
		if conn, err = dialWebSocket(conn, u); err != nil {
			return nil, fmt.Errorf("WebSocket handshake with %s: %w", u.Host, err)
		}
	}
	return conn, nil
}

// ClientTLS shakes hands with a host. If that turns out not to speak TLS, the error suggests the plain schemes.
func ClientTLS(socket net.Conn, host string, config *tls.Config, plainSchemes string) (net.Conn, error) {
	config = cmp.Or(config.Clone(), &tls.Config{})
	config.ServerName = cmp.Or(config.ServerName, host)
	conn := tls.Client(socket, config)
	err := conn.Handshake()
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		return nil, errors.New("the server does not speak TLS on this port; try " + plainSchemes)
	}
	return tlsClient{conn}, err
}

type tlsClient struct{ *tls.Conn }

// Close sends no alert, for which it could wait five seconds on a peer that has stopped reading.
func (c tlsClient) Close() error { return c.NetConn().Close() }
