package auth

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/testissuer"
)

const secret = "0123456789abcdef0123456789abcdef"

// The listeners of the bank.
const (
	secure = iota
	lobby
)

type patterns = []string

func hashOf(t *testing.T, password string) string {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	require.NoError(t, err)
	return string(hash)
}

// bank returns a way to make its settings afresh, as a reload does.
func bank(t *testing.T) func() *config.Fanout {
	hash := hashOf(t, "right")
	return func() *config.Fanout {
		c := config.DefaultFanout()
		c.Listeners = []config.Listener{secure: {URL: "tls://0.0.0.0:1", ClientCA: "ca.pem"}, lobby: {URL: "tcp://0.0.0.0:2", Anonymous: true}}
		c.JWT.Secret = secret
		c.Roles = []config.Role{
			{Name: "trader", Groups: []string{"desk"}, Rules: config.Rules{Subscribe: patterns{"md.>"}, Publish: patterns{"orders.>"}, MaxRate: 10, Logins: 2}},
			{Name: "trial", Groups: []string{"new"}, Rules: config.Rules{Subscribe: patterns{"news.>"}, DenySubscribe: patterns{"md.opra.>"}, MaxRate: 1, Bandwidth: 500}},
		}
		c.Users = []config.User{
			{Name: "ann", Password: hash, Roles: []string{"trader"}},
			{Name: "bob", Roles: []string{"trader", "trial"}, Rules: config.Rules{Subscribe: patterns{"md.opra.X"}, Logins: 1, Relay: true}},
		}
		return c
	}
}

func start(t *testing.T, settings *config.Fanout) *Authority {
	a, err := New(settings, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(a.Close)
	return a
}

func logIn(t *testing.T, a *Authority, c Credentials) (Identity, *Rights) {
	id, err := a.LogIn(t.Context(), c)
	require.NoError(t, err)
	rights, err := a.Rights(id)
	require.NoError(t, err)
	return id, rights
}

func certificate(name string) *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Unix(1<<32, 0)}
}

func tokenOf(t *testing.T, user string, groups ...string) string {
	return testissuer.Shared(t, secret).Token(user, testissuer.Claims{"groups": groups, "exp": 1 << 32})
}

func TestEachWayOfLoggingIn(t *testing.T) {
	a, end := start(t, bank(t)()), time.Unix(1<<32, 0)
	for c, want := range map[Credentials]Identity{
		{Listener: lobby}:                 {Method: Anonymous},
		{User: "ann", Password: "right"}:  {User: "ann", Method: Password},
		{Token: tokenOf(t, "cy")}:         {User: "cy", Method: Token, Expires: end},
		{Certificate: certificate("bob")}: {User: "bob", Method: Certificate, Expires: end},
		{User: "ann", Password: "right", Certificate: certificate("desk 7")}: {User: "ann", Method: Password},
	} {
		id, _ := logIn(t, a, c)
		assert.Equal(t, want, Identity{User: id.User, Method: id.Method, Expires: id.Expires})
	}
}

func TestRefusals(t *testing.T) {
	var log strings.Builder
	a, err := New(bank(t)(), slog.New(slog.NewTextHandler(&log, nil)))
	require.NoError(t, err)
	defer a.Close()
	for c, want := range map[Credentials]string{
		{}:                                 "needs a log-in",
		{Listener: 9}:                      "needs a log-in",
		{User: "ann", Listener: lobby}:     "a user name needs a password",
		{User: "ann", Password: "hunter2"}: errWrongPassword.Error(),
		{User: "ANN", Password: "right"}:   errWrongPassword.Error(),
		{User: "bob", Password: "right"}:   errWrongPassword.Error(),
		{Password: "right"}:                errWrongPassword.Error(),
		{User: "ann", Password: "hunter2", Certificate: certificate("ann")}: errWrongPassword.Error(),
		{User: "ann", Password: "right", Listener: lobby}:                   "not encrypted",
		{Token: tokenOf(t, "ann"), Listener: lobby}:                         "not encrypted",
		{Token: tokenOf(t, "ann"), Password: "right"}:                       "not both",
		{Token: tokenOf(t, "cy"), User: "ann"}:                              "the token is for 'cy', not for 'ann'",
		{Token: tokenOf(t, "ann\n")}:                                        "does not print",
		{Certificate: certificate("cy")}:                                    "not a user here",
		{Certificate: certificate("bob"), User: "ann"}:                      "the certificate is for 'bob'",
	} {
		id, err := a.LogIn(t.Context(), c)
		assert.ErrorContains(t, err, want, c)
		assert.NotErrorIs(t, err, ErrBusy)
		_, err = a.Rights(id)
		assert.Error(t, err, "a refused identity has no rights")
	}
	assert.Contains(t, log.String(), "no such user")
	assert.NotRegexp(t, "hunter2|right", log.String())
}

func TestRulesCombine(t *testing.T) {
	a := start(t, bank(t)())
	_, bob := logIn(t, a, Credentials{Certificate: certificate("bob")})
	for topic, want := range map[string]string{"md.xnas.A": "md.>", "news.us": "news.>", "md.opra.X": "", "orders.1": ""} {
		assert.Equal(t, want, bob.Subscribe.Grant(topic), topic)
	}
	assert.Equal(t, "orders.>", bob.Publish.Grant("orders.1"))
	assert.Equal(t, &Rights{Subscribe: bob.Subscribe, Publish: bob.Publish, MaxRate: 10, Logins: 1, Bandwidth: 500, Relay: true}, bob)

	_, stranger := logIn(t, a, Credentials{Token: tokenOf(t, "cy", "trader", "unknown")})
	assert.True(t, stranger.Subscribe.Forbids(">") && stranger.Publish.Forbids(">"), "a group is not a role")
	_, ann := logIn(t, a, Credentials{Token: tokenOf(t, "ann", "new")})
	assert.Equal(t, []string{"md.>", "news.>"}, []string{ann.Subscribe.Grant("md.A"), ann.Subscribe.Grant("news.us")})
}

func TestTheSameRulesShareOneValueAcrossReloads(t *testing.T) {
	settings := bank(t)
	a := start(t, settings())
	_, ann := logIn(t, a, Credentials{User: "ann", Password: "right"})
	cy, _ := logIn(t, a, Credentials{Token: tokenOf(t, "cy", "desk", "desk")})
	for range 3 {
		require.NoError(t, a.Reload(settings()))
		rights, err := a.Rights(cy)
		require.NoError(t, err)
		assert.Same(t, ann, rights)
	}
}

func TestAnonymousRights(t *testing.T) {
	may := func(settings *config.Fanout, listener int) [3]bool {
		_, r := logIn(t, start(t, settings), Credentials{Listener: listener})
		return [3]bool{r.Subscribe.Grant("md.A") != "", r.Subscribe.Grant("news.us") != "", r.Publish.Grant("md.A") != ""}
	}
	settings := config.DefaultFanout()
	settings.Listeners = []config.Listener{{URL: "tcp://127.0.0.1:1", Anonymous: true}, {URL: "tcp://0.0.0.0:2", Anonymous: true}}
	assert.Equal(t, [3]bool{true, true, true}, may(settings, 0))
	assert.Equal(t, [3]bool{true, true, false}, may(settings, 1))
	settings.JWT.Secret = secret
	assert.Equal(t, [3]bool{true, true, false}, may(settings, 0))
	settings.Roles = []config.Role{{Name: config.AnonymousRole, Rules: config.Rules{Subscribe: patterns{"news.>"}}}}
	assert.Equal(t, [3]bool{false, true, false}, may(settings, 0))
}

func TestAReloadRevokesOnlyTheLogInsThatItUndoes(t *testing.T) {
	settings := bank(t)
	a := start(t, settings())
	ids := map[string]Identity{}
	for _, c := range []Credentials{{Listener: lobby}, {User: "ann", Password: "right"}, {Token: tokenOf(t, "cy")}, {Certificate: certificate("bob")}} {
		id, _ := logIn(t, a, c)
		ids[id.Method] = id
	}
	for i, step := range []struct {
		revoked string
		change  func(*config.Fanout)
	}{
		{Anonymous, func(c *config.Fanout) { c.Listeners[lobby].Anonymous = false }},
		{Password, func(c *config.Fanout) { c.Users = c.Users[1:] }},
		{Password, func(c *config.Fanout) { c.Users[0].Password = hashOf(t, "other") }},
		{Password, func(c *config.Fanout) { c.Users[0].Password = "" }},
		{Token, func(c *config.Fanout) { c.JWT.Secret = "" }},
		{Token, func(c *config.Fanout) { c.JWT.Secret += "2" }},
		{Token, func(c *config.Fanout) { c.JWT.Issuer = "other" }},
		{Certificate, func(c *config.Fanout) { c.Users = c.Users[:1] }},
		{Certificate, func(c *config.Fanout) { c.Listeners[secure].ClientCA = "" }},
		{"none", func(c *config.Fanout) { c.Roles[0].Subscribe = nil }},
	} {
		changed := settings()
		step.change(changed)
		require.NoError(t, a.Reload(changed))
		for method, id := range ids {
			_, err := a.Rights(id)
			assert.Equal(t, method == step.revoked, err != nil, "step %d, %s: %v", i, method, err)
		}
		_, err := a.LogIn(t.Context(), Credentials{User: "ann", Password: "right"})
		assert.Equal(t, step.revoked == Password, err != nil, "step %d: a remembered password goes with its hash", i)
	}
}

func TestAFailedReloadChangesNothing(t *testing.T) {
	settings := bank(t)
	a, broken := start(t, settings()), settings()
	broken.Users, broken.JWT.Secret, broken.JWT.Key = nil, "", "missing.pem"
	require.ErrorContains(t, a.Reload(broken), "missing.pem")
	logIn(t, a, Credentials{User: "ann", Password: "right"})
}

func TestATokenLastsWhileItsKeyIsInTheFile(t *testing.T) {
	issuer, settings := testissuer.New(t, "1"), config.DefaultFanout()
	settings.JWT.JWKSFile = filepath.Join(t.TempDir(), "keys.json")
	require.NoError(t, os.WriteFile(settings.JWT.JWKSFile, issuer.KeySet(), 0o600))
	a := start(t, settings)
	id, _ := logIn(t, a, Credentials{Token: issuer.Token("ann", nil)})
	for _, inFile := range []testissuer.Issuer{issuer, testissuer.New(t, "1")} {
		require.NoError(t, os.WriteFile(settings.JWT.JWKSFile, inFile.KeySet(), 0o600))
		require.NoError(t, a.Reload(settings))
		_, err := a.Rights(id)
		assert.Equal(t, inFile.Key.Key == issuer.Key.Key, err == nil, err)
	}
}

func TestAKeySetIsKeptWhileItsAddressIs(t *testing.T) {
	issuer, settings := testissuer.New(t, "1"), config.DefaultFanout()
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/keys" {
			_, _ = w.Write(issuer.KeySet())
		}
	}))
	defer provider.Close()
	settings.JWT.JWKSURL = provider.URL + "/keys"
	a, c := start(t, settings), Credentials{Token: issuer.Token("ann", nil)}
	id, _ := logIn(t, a, c)
	remote := a.policy.Load().remote
	require.NoError(t, a.Reload(settings))
	assert.Same(t, remote, a.policy.Load().remote)

	settings.JWT.JWKSURL = provider.URL + "/nothing"
	require.NoError(t, a.Reload(settings))
	_, err := a.Rights(id)
	assert.ErrorContains(t, err, "no longer trusts")
	_, err = a.LogIn(t.Context(), c)
	assert.ErrorIs(t, err, ErrBusy)
}
