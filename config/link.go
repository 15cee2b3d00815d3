package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Link is one [[link]]: a far site, the way to it, and the terms on which topics cross.
type Link struct {
	URL  string `toml:"url" zero:"refuse"`  // "" waits for the peer to dial
	Site string `toml:"site" zero:"refuse"` // "" takes whichever answers at the URL

	Token          string `toml:"token" is:"secret" zero:"refuse"`
	TokenFile      string `toml:"token_file" is:"path" zero:"refuse"`
	PlainPasswords bool   `toml:"plain_passwords"` // sends the token without TLS beyond loopback
	CA             string `toml:"ca" is:"path" zero:"refuse"`
	Certificate    string `toml:"certificate" is:"path" zero:"refuse"`
	Key            string `toml:"key" is:"path" zero:"refuse"`

	Export      []string `toml:"export"` // nil is everything, and empty is nothing
	Import      []string `toml:"import"` // likewise
	Push        []string `toml:"push"`
	Bandwidth   Size     `toml:"bandwidth" zero:"refuse"` // a second, each way; 0 is no limit
	EveryTick   bool     `toml:"every_tick"`
	Compression string   `toml:"compression" zero:"refuse"` // "" is CompressionAuto
	Cost        int      `toml:"cost" zero:"refuse"`        // 0 is 1
}

// The values of [Link.Compression].
const (
	CompressionAuto = "auto"
	CompressionOn   = "on"
	CompressionOff  = "off"
)

// MinBandwidth is the least of a link. Less would be taken up by heartbeats.
const MinBandwidth = Size(1000)

const (
	maxCost  = 1_000_000
	maxToken = 4096
)

// Dials reports whether the link has a URL.
func (l Link) Dials() bool { return l.URL != "" }

// Address returns the host:port of a checked link that dials.
func (l Link) Address() string { return endpoint(l.URL).address() }

// Host returns the host alone.
func (l Link) Host() string { return endpoint(l.URL).host() }

// TLS reads the link's files. It returns nil for a link that does not dial with TLS.
func (l Link) TLS() (*tls.Config, error) {
	if !endpoint(l.URL).encrypted() {
		return nil, nil
	}
	return ClientTLS(l.CA, l.Certificate, l.Key)
}

// Secret returns the token, from its file if it has one, or "".
func (l Link) Secret() (token string, err error) {
	if token = l.Token; l.TokenFile != "" {
		token, err = ReadSecret(l.TokenFile)
	}
	if len(token) > maxToken {
		return "", fmt.Errorf("a token may have at most %d bytes", maxToken)
	}
	return token, err
}

func (l Link) hasToken() bool { return l.Token != "" || l.TokenFile != "" }

func checkLinks(f *faults, links []Link) {
	dialled := map[string]bool{}
	for i, link := range links {
		path := element("link", i)
		link.checkPeer(f, path)
		link.checkTerms(f, path)
		if address := strings.ToLower(link.Address()); link.Dials() {
			if dialled[address] {
				f.add(child(path, "url"), fmt.Errorf("an earlier [[link]] already dials %.80q", address))
			}
			dialled[address] = true
		}
	}
}

func (l Link) checkPeer(f *faults, path string) {
	url := child(path, "url")
	if l.Site != "" {
		f.add(child(path, "site"), CheckName(l.Site))
	}
	switch {
	case l.Dials():
		f.add(url, endpoint(l.URL).checkDialled(linkSchemes))
		if l.hasToken() && !endpoint(l.URL).private() && !l.PlainPasswords {
			f.add(url, fmt.Errorf("%.80q would carry the token unencrypted; use wan+tls, or add plain_passwords = true", l.URL))
		}
	case f.within(url):
	case l.Site == "":
		f.add(child(path, "site"), errors.New("a link needs a url to dial, or the site that may dial in"))
	default:
		refuseKeys(f, path, "is for dialling, and this link has no url; the [[listener]] has this key for peers that dial in", "plain_passwords", "certificate", "key")
	}
	if !endpoint(l.URL).encrypted() && !f.within(url) {
		refuseKeys(f, path, "needs a wan+tls URL", "ca", "certificate", "key")
	}
	token := "token"
	if l.TokenFile != "" {
		refuseKeys(f, path, "cannot be used with token_file", token)
		token = "token_file"
	}
	f.add(child(path, token), errorOf(l.Secret()))
	f.add(child(path, "certificate"), errorOf(readKeyPair(l.Certificate, l.Key)))
	f.add(child(path, "ca"), errorOf(readCA(l.CA)))
}

func (l Link) checkTerms(f *faults, path string) {
	checkPatterns(f, child(path, "export"), l.Export)
	checkPatterns(f, child(path, "import"), l.Import)
	checkPatterns(f, child(path, "push"), l.Push)
	if l.Bandwidth != 0 && l.Bandwidth < MinBandwidth {
		f.add(child(path, "bandwidth"), fmt.Errorf("must be at least %d bytes a second", MinBandwidth))
	}
	if !slices.Contains([]string{"", CompressionAuto, CompressionOn, CompressionOff}, l.Compression) {
		f.add(child(path, "compression"), fmt.Errorf("must be %q, %q or %q, not %.20q", CompressionAuto, CompressionOn, CompressionOff, l.Compression))
	}
	if l.Cost > maxCost {
		f.add(child(path, "cost"), fmt.Errorf("must be at most %d", maxCost))
	}
}
