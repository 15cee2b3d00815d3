package token

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/testissuer"
)

type claims = testissuer.Claims

var plain = Terms{UserClaim: "sub", GroupsClaim: "groups"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func verify(text string, keys Keys, terms Terms) (Claims, error) {
	parsed, err := Parse(text)
	if err != nil {
		return Claims{}, err
	}
	return parsed.Verify(keys, terms, time.Now())
}

func asPEM(issuer testissuer.Issuer) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(issuer.Key.Public().Key))})
}

func TestEachKindOfKeyVerifiesOnlyItsOwnTokens(t *testing.T) {
	issuers := []testissuer.Issuer{
		testissuer.New(t, "a"), testissuer.New(t, "a"),
		{T: t, Algorithm: jose.RS256, Key: jose.JSONWebKey{Key: must(rsa.GenerateKey(rand.Reader, minRSABits))}},
		{T: t, Algorithm: jose.EdDSA, Key: jose.JSONWebKey{Key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))}},
	}
	for i, trusted := range issuers {
		for _, keys := range []Keys{must(ParsePEM(asPEM(trusted))), must(ParseJWKS(trusted.KeySet()))} {
			for j, signer := range issuers {
				_, err := verify(signer.Token("ann", nil), keys, plain)
				assert.Equal(t, i == j, err == nil, "%d and %d: %v", i, j, err)
			}
			_, err := verify(testissuer.Shared(t, string(asPEM(trusted))).Token("ann", nil), keys, plain)
			assert.ErrorContains(t, err, "not signed by a key", "a public key is no secret")
		}
	}
}

func TestTokensThatAreRefused(t *testing.T) {
	issuer := testissuer.New(t, "")
	keys, terms := must(ParseJWKS(issuer.KeySet())), Terms{Issuer: "bank", Audience: "md", UserClaim: "sub"}
	with := func(name string, value any) string {
		c := claims{"iss": "bank", "aud": []string{"other", "md"}}
		c[name] = value
		return issuer.Token("ann", c)
	}
	good := with("nbf", time.Now().Add(clockSkew/2).Unix())
	_, err := verify(good, keys, terms)
	require.NoError(t, err)
	parts, other := strings.Split(good, "."), strings.Split(with("sub", "bob"), ".")
	for text, want := range map[string]string{
		"hunter2": "not a signed JWT",
		base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".": "not a signed JWT",
		parts[0] + "." + other[1] + "." + parts[2]:                                            "not signed by a key",
		with("exp", nil):    "no expiry",
		with("exp", "soon"): "wrong type",
		with("exp", 86400):  "expired at 1970-01-02T00:00:00Z",
		with("nbf", time.Now().Add(time.Hour).Unix()): "not valid until",
		with("iss", nil):     "another issuer",
		with("aud", nil):     "audience",
		with("aud", "other"): "audience",
		with("sub", nil):     `no user in its sub claim`,
	} {
		_, err := verify(text, keys, terms)
		assert.ErrorContains(t, err, want)
	}
	_, err = verify(good, keys, plain)
	assert.ErrorContains(t, err, "audience", "it was meant for some other service")
}

func TestClaimsByNameAndByPath(t *testing.T) {
	const secret = "0123456789abcdef0123456789abcdef"
	text := testissuer.Shared(t, secret).Token("id", claims{
		"exp": 1 << 32, "mail": "ann", "one": "a b", "https://bank.example/groups": []any{"c", 1, "d"}, "realm": claims{"roles": []string{"e"}},
	})
	for name, want := range map[string][]string{"one": {"a b"}, "https://bank.example/groups": {"c", "d"}, "realm.roles": {"e"}, "realm": nil, "absent": nil} {
		got, err := verify(text, must(SecretKey(secret)), Terms{UserClaim: "mail", GroupsClaim: name})
		require.NoError(t, err)
		assert.Equal(t, Claims{"ann", want, time.Unix(1<<32, 0), got.Key}, got)
	}
}

func TestAKeySetsUnusableKeysArePassedOver(t *testing.T) {
	issuer := testissuer.New(t, "a")
	set := string(issuer.KeySet())
	keys := must(ParseJWKS([]byte(strings.Replace(set, "[", `[{"kty":"new"},{"kty":"oct","k":"c2VjcmV0"},`, 1))))
	assert.Len(t, keys, 1)
	for _, member := range []string{`"use":"enc",`, `"alg":"HS256",`} {
		_, err := ParseJWKS([]byte(strings.Replace(set, "[{", "[{"+member, 1)))
		assert.ErrorContains(t, err, "no public key for signatures")
	}
}
