package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
)

// Upstream is the [upstream] table. With it a server is a relay: it takes its topics from other servers, not from a bus.
type Upstream struct {
	URLs           []string `toml:"urls"`
	Hold           []string `toml:"hold"` // patterns that are subscribed to whether or not a client wants them
	User           string   `toml:"user" zero:"refuse"`
	Password       string   `toml:"password" is:"secret" zero:"refuse"`
	TokenFile      string   `toml:"token_file" is:"path" zero:"refuse"` // see [ReadSecret]
	PlainPasswords bool     `toml:"plain_passwords"`                    // sends either without TLS beyond loopback
	CA             string   `toml:"ca" is:"path" zero:"refuse"`
	Certificate    string   `toml:"certificate" is:"path" zero:"refuse"`
	Key            string   `toml:"key" is:"path" zero:"refuse"`
}

// TLS reads the files for the URLs that use TLS.
func (u Upstream) TLS() (*tls.Config, error) { return ClientTLS(u.CA, u.Certificate, u.Key) }

func (u Upstream) check(f *faults) {
	if !f.has("upstream") {
		return
	}
	if f.has("bus") {
		f.add("upstream", errors.New("a server has either [bus] or [upstream], not both"))
	}
	if len(u.URLs) == 0 {
		f.add("upstream.urls", errors.New(`needs at least one server, such as ["tls://md1.example:7700"]`))
	}
	for i, url := range u.URLs {
		path := element("upstream.urls", i)
		f.add(path, endpoint(url).checkDialled(streamSchemes))
		if (u.Password != "" || u.TokenFile != "") && !endpoint(url).private() && !u.PlainPasswords {
			f.add(path, fmt.Errorf("%.80q would carry the password or token unencrypted; use tls or wss, or add plain_passwords = true", url))
		}
	}
	checkPatterns(f, "upstream.hold", u.Hold)
	if !slices.ContainsFunc(u.URLs, func(url string) bool { return endpoint(url).encrypted() }) {
		refuseKeys(f, "upstream", "needs a tls or wss URL", "ca", "certificate", "key")
	}
	if (u.User == "") != (u.Password == "") {
		f.add("upstream.password", errors.New("a user and a password must be given together"))
	}
	if u.TokenFile != "" {
		refuseKeys(f, "upstream", "cannot be used with token_file", "password")
		f.add("upstream.token_file", errorOf(ReadSecret(u.TokenFile)))
	}
	f.add("upstream.certificate", errorOf(readKeyPair(u.Certificate, u.Key)))
	f.add("upstream.ca", errorOf(readCA(u.CA)))
}
