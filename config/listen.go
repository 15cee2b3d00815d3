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

var streamSchemes = []string{"tcp", "tls", "ws", "wss"}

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

func (e endpoint) check(schemes []string) error {
	switch {
	case !strings.Contains(string(e), "://"):
		return fmt.Errorf(`must be a URL such as "%s://127.0.0.1:7700"`, schemes[0])
	case !slices.Contains(schemes, e.scheme()):
		return fmt.Errorf("the scheme %.20q is not supported; use %s", e.scheme(), strings.Join(schemes, ", "))
	case strings.ContainsAny(e.address(), "@/?#"):
		return errors.New("takes only a host and a port: no user, path or query")
	}
	return nil
}

// Scheme returns that of a checked listener, in lower case: tcp, tls, ws or wss.
func (l Listener) Scheme() string { return endpoint(l.URL).scheme() }

// Address returns the host:port of a checked listener.
func (l Listener) Address() string { return endpoint(l.URL).address() }

// Encrypted reports whether the listener uses TLS.
func (l Listener) Encrypted() bool { return endpoint(l.URL).encrypted() }

// Loopback reports whether only this host can reach the listener.
func (l Listener) Loopback() bool { return endpoint(l.URL).loopback() }

// TakesSecrets reports whether clients may send passwords and tokens here.
func (l Listener) TakesSecrets() bool { return endpoint(l.URL).private() || l.PlainPasswords }

// checkAddresses checks all that a server listens on.
func checkAddresses(f *faults, admin Admin, listeners []Listener, schemes ...string) {
	if len(listeners) == 0 {
		f.add("listener", errors.New("at least one is needed; leave the key out for the default"))
	}
	taken := addresses{}
	f.add("admin.listen", taken.claim("[admin]", admin.Listen))
	if host, _, _ := net.SplitHostPort(admin.Listen); !transport.Loopback(host) && !admin.Anonymous {
		f.add("admin.listen", fmt.Errorf("%.80q is beyond loopback, and anyone who can reach it could read; to allow that, add anonymous = true to this [admin]", admin.Listen))
	}
	for i, listener := range listeners {
		path := element("listener", i)
		f.add(child(path, "url"), endpoint(listener.URL).check(schemes))
		f.add(child(path, "url"), taken.claim("[[listener]]", listener.Address()))
		if !f.failed[child(path, "url")] {
			listener.checkTLS(f, path)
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
