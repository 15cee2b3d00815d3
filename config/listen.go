package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spillway/spillway/internal/transport"
)

// Admin is the [admin] table: where /healthz, /readyz and /metrics are served.
type Admin struct {
	Listen    string `toml:"listen"`    // host:port; port 0 takes a free one
	Anonymous bool   `toml:"anonymous"` // allows an address beyond loopback
}

// Listener is one [[listener]]: an address that clients connect to.
type Listener struct {
	URL                      string   `toml:"url"`                                 // port 0 takes a free one
	Anonymous                bool     `toml:"anonymous"`                           // admits clients without credentials; see [Fanout.AdmitsAnonymous]
	PlainPasswords           bool     `toml:"plain_passwords"`                     // takes passwords and tokens without TLS beyond loopback
	Certificate              string   `toml:"certificate" is:"path" zero:"refuse"` // PEM, with its chain
	Key                      string   `toml:"key" is:"path" zero:"refuse"`         // PEM
	ClientCA                 string   `toml:"client_ca" is:"path" zero:"refuse"`   // PEM; whoever it has signed logs in by certificate
	RequireClientCertificate bool     `toml:"require_client_certificate"`
	Origins                  []string `toml:"origins"` // web pages that may connect, besides the listener's own
}

// family is the schemes that one kind of server speaks.
type family struct {
	schemes []string
	secure  string // those with TLS, in words
	example string
}

var (
	streamSchemes = family{[]string{"tcp", "tls", "ws", "wss"}, "tls or wss", "tcp://127.0.0.1:7700"}
	linkSchemes   = family{[]string{"wan", "wan+tls"}, "wan+tls", "wan://127.0.0.1:7710"}
)

// endpoint is a URL of a scheme, a host and a port.
type endpoint string

func (e endpoint) scheme() string {
	scheme, _, _ := strings.Cut(string(e), "://")
	return strings.ToLower(scheme)
}

func (e endpoint) address() string {
	_, address, _ := strings.Cut(string(e), "://")
	return strings.TrimSuffix(address, "/")
}

func (e endpoint) host() string {
	host, _, _ := net.SplitHostPort(e.address())
	return host
}

func (e endpoint) encrypted() bool { return transport.Scheme(e.scheme()).Secure() }
func (e endpoint) loopback() bool  { return transport.Loopback(e.host()) }
func (e endpoint) private() bool   { return transport.Scheme(e.scheme()).Private(e.host()) }

func (e endpoint) check(of family) error {
	switch {
	case !strings.Contains(string(e), "://"):
		return fmt.Errorf("must be a URL such as %q", of.example)
	case !slices.Contains(of.schemes, e.scheme()):
		return fmt.Errorf("the scheme %.20q is not supported; use %s", e.scheme(), strings.Join(of.schemes, ", "))
	case strings.ContainsAny(e.address(), "@/?#"):
		return errors.New("takes only a host and a port: no user, path or query")
	}
	return nil
}

// checkDialled also refuses what only a listener may leave open.
func (e endpoint) checkDialled(of family) error {
	if err := e.check(of); err != nil {
		return err
	}
	port, err := parsePort(e.address())
	if err == nil && (port == 0 || e.host() == "") {
		return errors.New("needs a host and a port from 1 to 65535")
	}
	return err
}

// Scheme returns that of a checked listener, in lower case.
func (l Listener) Scheme() string { return endpoint(l.URL).scheme() }

// Address returns the host:port of a checked listener.
func (l Listener) Address() string { return endpoint(l.URL).address() }

// Encrypted reports whether the listener uses TLS.
func (l Listener) Encrypted() bool { return endpoint(l.URL).encrypted() }

// Loopback reports whether only this host can reach the listener.
func (l Listener) Loopback() bool { return endpoint(l.URL).loopback() }

// TakesSecrets reports whether clients may send passwords and tokens here.
func (l Listener) TakesSecrets() bool { return endpoint(l.URL).private() || l.PlainPasswords }

func (l Listener) admitsAnonymous(hasLogIn bool) bool {
	return l.Anonymous || l.Loopback() && !hasLogIn
}

func takeCertificates(listeners []Listener) bool {
	return slices.ContainsFunc(listeners, func(l Listener) bool { return l.ClientCA != "" })
}

// checkAddresses checks all that a server listens on.
func checkAddresses(f *faults, admin Admin, listeners []Listener, of family) {
	taken := addresses{}
	f.add("admin.listen", taken.claim("[admin]", admin.Listen))
	if host, _, _ := net.SplitHostPort(admin.Listen); !transport.Loopback(host) && !admin.Anonymous {
		f.add("admin.listen", fmt.Errorf("%.80q is beyond loopback, and anyone who can reach it could read; to allow that, add anonymous = true to this [admin]", admin.Listen))
	}
	for i, listener := range listeners {
		path := element("listener", i)
		f.add(child(path, "url"), endpoint(listener.URL).check(of))
		f.add(child(path, "url"), taken.claim("[[listener]]", listener.Address()))
		if !f.failed[child(path, "url")] {
			listener.checkTLS(f, path, of)
			listener.checkOrigins(f, child(path, "origins"))
		}
	}
}

func (l Listener) checkOrigins(f *faults, path string) {
	if len(l.Origins) > 0 && !strings.HasPrefix(l.Scheme(), "ws") {
		f.add(path, errors.New("only a ws or wss listener has origins"))
	}
	for i, origin := range l.Origins {
		parsed, err := url.Parse(origin)
		if origin != "*" && (err != nil || parsed.Host == "" || strings.Contains(origin, "*") || !strings.EqualFold(origin, parsed.Scheme+"://"+parsed.Host)) {
			f.add(element(path, i), fmt.Errorf(`%.80q is not "*" or an origin such as "https://desk.example:8443", with no path or final slash`, origin))
		}
	}
}

// addresses maps each host:port to the table that has it.
type addresses map[string]string

func (taken addresses) claim(table, address string) error {
	port, err := parsePort(address)
	if err != nil {
		return err
	}
	if port != 0 && taken[address] != "" {
		return fmt.Errorf("%.80q is already used by %s", address, taken[address])
	}
	taken[address] = table
	return nil
}

func parsePort(address string) (uint64, error) {
	_, text, err := net.SplitHostPort(address)
	if err != nil {
		return 0, fmt.Errorf("%.80q is not a host and a port, such as 127.0.0.1:7700 or [::1]:7700", address)
	}
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0, fmt.Errorf("the port %.20q is not a number from 0 to 65535", text)
	}
	return port, nil
}
