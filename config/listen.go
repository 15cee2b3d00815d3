package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Admin is the [admin] table: where /healthz, /readyz and /metrics are served.
type Admin struct {
	Listen    string `toml:"listen"`    // host:port; port 0 takes a free one
	Anonymous bool   `toml:"anonymous"` // allows an address beyond loopback
}

// Listener is one [[listener]]: an address that clients connect to.
type Listener struct {
	URL       string `toml:"url"`       // port 0 takes a free one
	Anonymous bool   `toml:"anonymous"` // allows an address beyond loopback
}

// Address returns the host:port of a checked listener.
func (l Listener) Address() string {
	_, address, _ := strings.Cut(l.URL, "://")
	return strings.TrimSuffix(address, "/")
}

func (l Listener) checkURL(schemes []string) error {
	scheme, _, ok := strings.Cut(l.URL, "://")
	switch {
	case !ok:
		return fmt.Errorf(`must be a URL such as "%s://127.0.0.1:7700"`, schemes[0])
	case !slices.Contains(schemes, strings.ToLower(scheme)):
		return fmt.Errorf("the scheme %.20q is not supported; use %s", scheme, strings.Join(schemes, " or "))
	case strings.ContainsAny(l.Address(), "@/?#"):
		return errors.New("takes only a host and a port: no user, path or query")
	}
	return nil
}

// checkAddresses checks all that a server listens on.
func checkAddresses(f *faults, admin Admin, listeners []Listener, schemes ...string) {
	if len(listeners) == 0 {
		f.add("listener", errors.New("at least one is needed; leave the key out for the default"))
	}
	taken := addresses{}
	f.add("admin.listen", taken.claim("[admin]", admin.Listen, admin.Anonymous))
	for i, listener := range listeners {
		path := child(element("listener", i), "url")
		f.add(path, listener.checkURL(schemes))
		f.add(path, taken.claim("[[listener]]", listener.Address(), listener.Anonymous))
	}
}

// addresses maps each host:port to the table that has it.
type addresses map[string]string

func (taken addresses) claim(table, address string, anonymous bool) error {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("%.80q is not a host and a port, such as 127.0.0.1:7700 or [::1]:7700", address)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	switch {
	case err != nil:
		return fmt.Errorf("the port %.20q is not a number from 0 to 65535", portText)
	case !isLoopback(host) && !anonymous:
		return fmt.Errorf("%.80q is beyond loopback, and anyone who can reach it could read; to allow that, add anonymous = true to this %s", address, table)
	case port != 0 && taken[address] != "":
		return fmt.Errorf("%.80q is already used by %s", address, taken[address])
	}
	taken[address] = table
	return nil
}

// isLoopback looks no name up: a check works offline, and a name's address can change after it.
func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}
