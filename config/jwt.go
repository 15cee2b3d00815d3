package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"

	"github.com/spillway/spillway/internal/auth/token"
	"github.com/spillway/spillway/internal/transport"
)

// JWT is the [jwt] table: whose tokens log in. Its keys come from exactly one of the first four settings.
type JWT struct {
	Key         string `toml:"key" is:"path" zero:"refuse"`      // PEM public keys or certificates
	Secret      string `toml:"secret" is:"secret" zero:"refuse"` // for HMAC
	JWKSFile    string `toml:"jwks_file" is:"path" zero:"refuse"`
	JWKSURL     string `toml:"jwks_url" zero:"refuse"`
	CA          string `toml:"ca" is:"path" zero:"refuse"` // whom to trust at JWKSURL
	Issuer      string `toml:"issuer" zero:"refuse"`
	Audience    string `toml:"audience" zero:"refuse"`
	UserClaim   string `toml:"user_claim" zero:"refuse"`
	GroupsClaim string `toml:"groups_claim" zero:"refuse"`
}

// Enabled reports whether tokens log in.
func (j JWT) Enabled() bool { return j.Key+j.Secret+j.JWKSFile+j.JWKSURL != "" }

// TLS reads whom to trust at JWKSURL.
func (j JWT) TLS() (*tls.Config, error) { return ClientTLS(j.CA, "", "") }

// Keys reads the keys that need no network.
func (j JWT) Keys() (token.Keys, error) {
	switch {
	case j.Secret != "":
		return token.SecretKey(j.Secret)
	case j.Key != "":
		return readKeys(j.Key, token.ParsePEM)
	case j.JWKSFile != "":
		return readKeys(j.JWKSFile, token.ParseJWKS)
	}
	return nil, nil
}

func readKeys(path string, parse func([]byte) (token.Keys, error)) (token.Keys, error) {
	text, err := readFile(path)
	if err != nil {
		return nil, err
	}
	keys, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", printable(path), err)
	}
	return keys, nil
}

func (j JWT) check(f *faults) {
	if !f.has("jwt") {
		return
	}
	var sources []string
	for _, key := range []string{"jwt.key", "jwt.secret", "jwt.jwks_file", "jwt.jwks_url"} {
		if f.has(key) {
			sources = append(sources, key)
		}
	}
	if len(sources) != 1 {
		f.add("jwt", errors.New("needs exactly one of key, secret, jwks_file and jwks_url"))
		return
	}
	f.add(sources[0], errorOf(j.Keys()))
	if j.JWKSURL == "" {
		refuseKeys(f, "jwt", "needs jwks_url", "ca")
		return
	}
	if at, err := url.Parse(j.JWKSURL); err != nil || at.Host == "" || at.User != nil || at.Scheme != "https" && (at.Scheme != "http" || !transport.Loopback(at.Hostname())) {
		f.add("jwt.jwks_url", errors.New("must be an https URL without a user; http will do only on loopback"))
	}
	if j.Audience == "" {
		f.add("jwt.audience", errors.New("is needed with jwks_url, or tokens for the provider's other services would log in here"))
	}
	f.add("jwt.ca", errorOf(j.TLS()))
}
