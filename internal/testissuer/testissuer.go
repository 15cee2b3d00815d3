// Package testissuer signs JSON Web Tokens for tests.
package testissuer

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/stretchr/testify/require"
)

// Claims are those of a token. A nil value leaves its claim out.
type Claims map[string]any

// Issuer has one key.
type Issuer struct {
	T         testing.TB
	Algorithm jose.SignatureAlgorithm
	Key       jose.JSONWebKey
}

// New makes an issuer with a fresh P-256 key.
func New(t testing.TB, keyID string) Issuer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	return Issuer{t, jose.ES256, jose.JSONWebKey{Key: key, KeyID: keyID}}
}

// Shared makes an issuer that signs with a secret.
func Shared(t testing.TB, secret string) Issuer {
	return Issuer{t, jose.HS256, jose.JSONWebKey{Key: []byte(secret)}}
}

// Token is for a user, and lasts an hour unless the claims say otherwise.
func (i Issuer) Token(user string, claims Claims) string {
	all := map[string]any{"sub": user, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, claims)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: i.Algorithm, Key: i.Key}, nil)
	require.NoError(i.T, err)
	token, err := jwt.Signed(signer).Claims(all).Serialize()
	require.NoError(i.T, err)
	return token
}

// KeySet returns the public key as a JSON key set.
func (i Issuer) KeySet() []byte {
	text, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{i.Key.Public()}})
	require.NoError(i.T, err)
	return text
}
