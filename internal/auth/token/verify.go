package token

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// clockSkew is how far the issuer's clock may be ahead. Expiry gets no such grace.
const clockSkew = time.Minute

// Token is well-formed, and not yet verified. The errors about it quote none of it.
type Token struct{ web *jwt.JSONWebToken }

// Terms are what a token must claim. An empty issuer stands for any.
type Terms struct{ Issuer, Audience, UserClaim, GroupsClaim string }

// Claims are what a verified token says.
type Claims struct {
	User    string
	Groups  []string
	Expires time.Time
	Key     Key // the one that verified it
}

// Parse reads a token in the compact form.
func Parse(text string) (Token, error) {
	web, err := jwt.ParseSigned(strings.TrimSpace(text), allAlgorithms)
	if err != nil {
		return Token{}, errors.New("the token is not a signed JWT")
	}
	return Token{web}, nil
}

// candidates returns the keys that may have signed t.
func (keys Keys) candidates(t Token) (found Keys) {
	header := t.web.Headers[0]
	for _, key := range keys {
		named := key.id == "" || header.KeyID == "" || key.id == header.KeyID
		if named && slices.Contains(key.algorithms, jose.SignatureAlgorithm(header.Algorithm)) {
			found = append(found, key)
		}
	}
	return found
}

// Contains reports whether key is one of keys, under whatever id.
func (keys Keys) Contains(key Key) bool {
	return slices.ContainsFunc(keys, func(k Key) bool { return reflect.DeepEqual(k.value, key.value) })
}

// Verify checks the signature, and then the claims.
func (t Token) Verify(keys Keys, terms Terms, now time.Time) (Claims, error) {
	for _, key := range keys.candidates(t) {
		var all map[string]any
		if t.web.Claims(key.value, &all) != nil {
			continue
		}
		var standard jwt.Claims
		if t.web.UnsafeClaimsWithoutVerification(&standard) != nil {
			return Claims{}, errors.New("one of the token's standard claims has the wrong type")
		}
		if err := terms.check(standard, now); err != nil {
			return Claims{}, err
		}
		user, _ := claim(all, terms.UserClaim).(string)
		if user == "" {
			return Claims{}, fmt.Errorf("the token names no user in its %s claim", terms.UserClaim)
		}
		return Claims{User: user, Groups: texts(claim(all, terms.GroupsClaim)), Expires: standard.Expiry.Time(), Key: key}, nil
	}
	return Claims{}, errors.New("the token is not signed by a key that this server trusts")
}

func (terms Terms) check(c jwt.Claims, now time.Time) error {
	switch {
	case c.Expiry == nil:
		return errors.New("the token has no expiry")
	case !now.Before(c.Expiry.Time()):
		return fmt.Errorf("the token expired at %s", c.Expiry.Time().UTC().Format(time.RFC3339))
	case now.Add(clockSkew).Before(c.NotBefore.Time()):
		return fmt.Errorf("the token is not valid until %s", c.NotBefore.Time().UTC().Format(time.RFC3339))
	case terms.Issuer != "" && c.Issuer != terms.Issuer:
		return errors.New("the token is from another issuer")
	case (terms.Audience != "" || len(c.Audience) > 0) && !c.Audience.Contains(terms.Audience):
		return errors.New("the token's audience is not the one that this server is configured with")
	}
	return nil
}

// claim finds a claim by its name, or else by a path such as realm_access.roles.
func claim(all map[string]any, name string) any {
	if value, ok := all[name]; ok {
		return value
	}
	outer, rest, _ := strings.Cut(name, ".")
	if inner, ok := all[outer].(map[string]any); ok {
		return claim(inner, rest)
	}
	return nil
}

// texts takes a string, or those in a list.
func texts(value any) (found []string) {
	list, ok := value.([]any)
	if !ok {
		list = []any{value}
	}
	for _, item := range list {
		if text, ok := item.(string); ok {
			found = append(found, text)
		}
	}
	return found
}
