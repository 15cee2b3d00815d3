package config

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Gateway is the configuration of the gateway.
type Gateway struct {
	Bus       Bus           `toml:"bus"`
	Admin     Admin         `toml:"admin"`
	Listeners []Listener    `toml:"listener"`
	Site      Site          `toml:"gateway"`
	Limits    GatewayLimits `toml:"limits"`
	Links     []Link        `toml:"link"`
}

// Site is the [gateway] table.
type Site struct {
	Name           string   `toml:"site" zero:"refuse"`            // "" has one made from the bus
	Topics         []string `toml:"topics"`                        // the patterns taken from the bus
	Window         Size     `toml:"window" zero:"refuse"`          // recent events, kept for sites that come back
	Silence        Duration `toml:"silence" zero:"refuse"`         // the limit on a link's, and on dialling and the handshake
	StaleRetention Duration `toml:"stale_retention" zero:"refuse"` // how long state outlives its publisher or its site
}

// GatewayLimits is a gateway's [limits] table.
type GatewayLimits struct {
	Links        int  `toml:"links" zero:"refuse"`    // that peers have dialled
	Patterns     int  `toml:"patterns" zero:"refuse"` // of interest, from the bus and from each link
	CachedTopics int  `toml:"cached_topics" zero:"refuse"`
	CachedBytes  Size `toml:"cached_bytes" zero:"refuse"`
}

// minSilence is three of the longest interval between a peer's pings.
const minSilence = Duration(time.Second)

// DefaultGateway returns the settings of a gateway that has no file. Nothing in them reaches beyond loopback.
func DefaultGateway() *Gateway {
	fanout := DefaultFanout()
	return &Gateway{
		Admin:     Admin{Listen: "127.0.0.1:7781"},
		Listeners: []Listener{{URL: "wan://127.0.0.1:7710"}},
		Site:      Site{Topics: []string{">"}, Window: 256 << 20, Silence: Duration(3 * time.Second), StaleRetention: fanout.Server.StaleRetention},
		Limits:    GatewayLimits{Links: 64, Patterns: 1_000_000, CachedTopics: fanout.Limits.CachedTopics, CachedBytes: fanout.Limits.CachedBytes},
	}
}

// LoadGateway reads a file over the defaults, and checks it without touching the network.
func LoadGateway(path string) (*Gateway, error) {
	c := DefaultGateway()
	if err := load(path, c); err != nil {
		return nil, err
	}
	return c, nil
}

// Dials reports whether any link has a URL.
func (c *Gateway) Dials() bool { return slices.ContainsFunc(c.Links, Link.Dials) }

// AdmitsAnonymous reports whether a listener admits peers without credentials.
func (c *Gateway) AdmitsAnonymous(l Listener) bool {
	return l.admitsAnonymous(slices.ContainsFunc(c.Links, Link.hasToken) || takeCertificates(c.Listeners))
}

func (c *Gateway) check(f *faults) {
	c.Bus.check(f)
	c.Site.check(f)
	if len(c.Listeners) == 0 && !c.Dials() {
		f.add("listener", errors.New("at least one is needed unless a [[link]] has a url; leave the key out for the default"))
	}
	checkAddresses(f, c.Admin, c.Listeners, linkSchemes)
	checkLinks(f, c.Links)
	for i, listener := range c.Listeners {
		if path := element("listener", i); !f.within("link") && !f.within(path) {
			c.checkAdmission(f, path, listener)
		}
	}
}

func (s Site) check(f *faults) {
	if s.Name != "" {
		f.add("gateway.site", CheckName(s.Name))
	}
	checkTopics(f, "gateway.topics", s.Topics)
	if s.Silence < minSilence {
		f.add("gateway.silence", fmt.Errorf("must be at least %s", minSilence))
	}
}

// checkAdmission refuses a listener at which no peer could get in, and says what would open it.
func (c *Gateway) checkAdmission(f *faults, path string, l Listener) {
	hasTokens := slices.ContainsFunc(c.Links, Link.hasToken)
	namesSites := slices.ContainsFunc(c.Links, func(l Link) bool { return l.Site != "" })
	switch {
	case !l.Anonymous && f.has(child(path, "anonymous")) && c.AdmitsAnonymous(l):
		f.add(child(path, "anonymous"), errors.New("false needs a way to log in: a [[link]] with a token, or client_ca"))
	case c.AdmitsAnonymous(l) || l.ClientCA != "" && namesSites || hasTokens && l.TakesSecrets():
	case l.ClientCA != "":
		f.add(child(path, "client_ca"), errors.New("no peer can log in; add a [[link]] whose site is the common name of the peer's certificate"))
	case hasTokens:
		f.add(child(path, "url"), fmt.Errorf("%.80q is beyond loopback, and tokens would reach it unencrypted; use wan+tls, or add plain_passwords = true to this [[listener]]", l.Address()))
	default:
		f.add(child(path, "url"), fmt.Errorf("no peer can log in at %.80q; configure a [[link]] with a token, or client_ca, or to let in anyone who can reach it, add anonymous = true to this [[listener]]", l.Address()))
	}
}
