// Package token verifies JSON Web Tokens.
package token

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"
)

// RFC 7518 sets both: sections 3.2 and 3.3.
const (
	minSecret  = 32
	minRSABits = 2048
)

// Key verifies signatures. Its type decides the algorithms, so a token cannot choose another.
type Key struct {
	id         string
	value      any
	algorithms []jose.SignatureAlgorithm
}

// Keys are those of one issuer.
type Keys []Key

var (
	hmacAlgorithms  = []jose.SignatureAlgorithm{jose.HS256, jose.HS384, jose.HS512}
	rsaAlgorithms   = []jose.SignatureAlgorithm{jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512}
	curveAlgorithms = map[int][]jose.SignatureAlgorithm{256: {jose.ES256}, 384: {jose.ES384}, 521: {jose.ES512}}
	allAlgorithms   = slices.Concat(hmacAlgorithms, rsaAlgorithms, []jose.SignatureAlgorithm{jose.ES256, jose.ES384, jose.ES512, jose.EdDSA})
)

// SecretKey makes the key for a shared secret.
func SecretKey(secret string) (Keys, error) {
	if len(secret) < minSecret {
		return nil, fmt.Errorf("needs at least %d bytes, or it could be guessed from one token", minSecret)
	}
	if strings.Contains(secret, "-----BEGIN") {
		return nil, errors.New("looks like a PEM key; put that in a file, and name it with key")
	}
	return Keys{{value: []byte(secret), algorithms: hmacAlgorithms}}, nil
}

func publicKey(value any) (Key, error) {
	key := Key{value: value}
	switch value := value.(type) {
	case *rsa.PublicKey:
		if value.N.BitLen() >= minRSABits {
			key.algorithms = rsaAlgorithms
		}
	case *ecdsa.PublicKey:
		key.algorithms = curveAlgorithms[value.Params().BitSize]
	case ed25519.PublicKey:
		key.algorithms = []jose.SignatureAlgorithm{jose.EdDSA}
	}
	if key.algorithms == nil {
		return Key{}, fmt.Errorf("a key must be RSA of at least %d bits, P-256, P-384, P-521 or Ed25519", minRSABits)
	}
	return key, nil
}

// ParsePEM reads public keys and certificates.
func ParsePEM(text []byte) (keys Keys, err error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		value, err := parseBlock(block)
		if err != nil {
			return nil, err
		}
		key, err := publicKey(value)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	if keys == nil {
		return nil, errors.New("holds no PEM public key or certificate")
	}
	return keys, nil
}

func parseBlock(block *pem.Block) (any, error) {
	switch block.Type {
	case "PUBLIC KEY":
		return x509.ParsePKIXPublicKey(block.Bytes)
	case "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(block.Bytes)
	case "CERTIFICATE":
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		return certificate.PublicKey, nil
	}
	return nil, fmt.Errorf("holds a %.40q, where a public key or a certificate is needed", block.Type)
}

// ParseJWKS reads a key set. As RFC 7517 asks, it passes over keys that it cannot use.
func ParseJWKS(text []byte) (keys Keys, err error) {
	var set struct{ Keys []json.RawMessage }
	if json.Unmarshal(text, &set) != nil {
		return nil, errors.New("is not a JSON key set")
	}
	for _, member := range set.Keys {
		var web jose.JSONWebKey
		if web.UnmarshalJSON(member) != nil || web.Use != "" && web.Use != "sig" {
			continue
		}
		key, err := publicKey(web.Key)
		named := jose.SignatureAlgorithm(web.Algorithm)
		if err != nil || named != "" && !slices.Contains(key.algorithms, named) {
			continue
		}
		if key.id = web.KeyID; named != "" {
			key.algorithms = []jose.SignatureAlgorithm{named}
		}
		keys = append(keys, key)
	}
	if keys == nil {
		return nil, errors.New("holds no public key for signatures")
	}
	return keys, nil
}
