//go:build unix

package links

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spillway/spillway/config"
)

// claim is what a peer that dialled in has said and shown.
type claim struct {
	listener    int
	site, token string
	chain       []*x509.Certificate // from its own up
}

// errWrongToken does not tell a stranger which sites there are.
var errWrongToken = errors.New("the site or the token is wrong")

// admit returns the entry that gives a peer its terms, which is an empty one for an anonymous peer that none names.
// The error's text is for the peer.
func (p *Plan) admit(c claim, now time.Time) (entry, error) {
	if err := config.CheckName(c.site); err != nil {
		return entry{}, fmt.Errorf("the site: %w", err)
	}
	listener, secure, named := p.settings.Listeners[c.listener], p.secure[c.listener], p.naming(c.site)
	anonymous := p.settings.AdmitsAnonymous(listener) && !slices.ContainsFunc(named, func(e entry) bool { return e.secret != "" })
	certified := c.chain != nil && secure.ClientCAs != nil
	if certified {
		if err := verify(c.chain, secure.ClientCAs, now); err != nil {
			return entry{}, err
		}
	}
	switch {
	case !certified && secure != nil && secure.ClientAuth == tls.RequireAndVerifyClientCert:
		return entry{}, errors.New("this address needs a client certificate")
	case c.token != "" && !listener.TakesSecrets():
		return entry{}, errors.New("this address takes no tokens, since it is not encrypted; use wan+tls")
	case c.token != "" && named == nil:
		return byToken(p.naming(""), c.token)
	case c.token != "":
		return byToken(named, c.token)
	case certified && c.chain[0].Subject.CommonName != c.site:
		return entry{}, fmt.Errorf("the certificate is for '%.80s', not for '%.80s'", c.chain[0].Subject.CommonName, c.site)
	case (certified || anonymous) && named != nil:
		return named[0], nil
	case anonymous:
		return entry{}, nil
	case certified:
		return entry{}, fmt.Errorf("the certificate is for '%.80s', which no [[link]] here names", c.site)
	}
	return entry{}, errors.New("this gateway needs a log-in: a token or a client certificate")
}

func (p *Plan) naming(site string) (entries []entry) {
	for _, e := range p.entries {
		if e.Site == site {
			entries = append(entries, e)
		}
	}
	return entries
}

// byToken compares digests, so that its time does not even tell a token's length.
func byToken(entries []entry, token string) (entry, error) {
	given := sha256.Sum256([]byte(token))
	for _, e := range entries {
		if right := sha256.Sum256([]byte(e.secret)); subtle.ConstantTimeCompare(given[:], right[:]) == 1 {
			return e, nil
		}
	}
	return entry{}, errWrongToken
}

// verify repeats the handshake's check, since authorities are reloaded and certificates expire while a link is up.
func verify(chain []*x509.Certificate, authorities *x509.CertPool, now time.Time) error {
	options := x509.VerifyOptions{Roots: authorities, Intermediates: x509.NewCertPool(), CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return fmt.Errorf("the certificate is no longer good: %w", err)
	}
	return nil
}
