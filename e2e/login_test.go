//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/spillway/spillway/internal/testca"
	"github.com/spillway/spillway/internal/testissuer"
)

func TestEachWayOfLoggingInSignsWhatIsPublished(t *testing.T) {
	t.Parallel()
	passwd := spillway(t, "passwd")
	passwd.write(password)
	passwd.stdin.Close()
	issuer, ca := testissuer.New(t, "1"), testca.New(t.TempDir())
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(issuer.KeySet()) }))
	defer provider.Close()
	site := newSite(t, secureListener("tls", ca), secureListener("wss", ca),
		fmt.Sprintf("[jwt]\njwks_url = %q\naudience = 'md'", provider.URL),
		"[[role]]\nname = 'trader'\ngroups = ['desk']\npublish = ['orders.>']",
		fmt.Sprintf("[[user]]\nname = 'ann'\nroles = ['trader']\npassword = %q", strings.TrimSpace(passwd.exits(0))),
		"[[user]]\nname = 'desk7'\nroles = ['trader']")
	server, desk := site.startServer(), ca.Issue("desk7")
	onBus := spillway(t, "sub", "--json", "--bus", site.bus, "orders.>")
	onBus.expect(snapshotEnd)

	jwt := issuer.Token("cy", testissuer.Claims{"aud": "md", "groups": []string{"desk"}})
	for _, scheme := range []string{"tls", "wss"} {
		for _, way := range []struct {
			user, variable string
			flags          []string
		}{
			{"ann", "UNUSED=", as(t, "ann")},
			{"ann", "SPILLWAY_PASSWORD=" + password, []string{"--user", "ann"}},
			{"cy", "UNUSED=", []string{"--token-file", writeFile(t, "token", jwt)}},
			{"cy", "SPILLWAY_TOKEN=" + jwt, nil},
			{"desk7", "UNUSED=", []string{"--certificate", desk.File, "--key", desk.KeyFile}},
		} {
			pub := []string{way.variable, program(t, "spillway"), "pub", "--server", server.at(scheme).url, "--ca", ca.File, "orders.new", "--kind", "event", "n=1"}
			start(t, "env", append(pub, way.flags...)...).exits(0)
			onBus.expect(`{"topic":"orders.new","kind":"event","fields":{"n":1},"user":"` + way.user + `"}`)
		}
	}
}

func TestWrongCredentialsAreRefusedClearly(t *testing.T) {
	t.Parallel()
	ca := testca.New(t.TempDir())
	// With this long a handshake, no refusal can be a time-out.
	server := newSite(t, "[limits]\nhandshake = '1h'", secureListener("tls", ca), takesTokens, user("ann", readsAll)).startServer().at("tls")
	withToken := func(text string) []string { return []string{"--token-file", writeFile(t, "token", text)} }
	stranger, forged := ca.Issue("stranger"), testca.New(t.TempDir()).Issue("ann")
	forgedToken := testissuer.Shared(t, tokenSecret+"2").Token("ann", nil)
	for want, flags := range map[string][]string{
		"needs a log-in":                     nil,
		"the user name or the password is":   {"--user", "ann", "--password-file", writeFile(t, "password", "hunter2")},
		"user name or the password is wrong": as(t, "bob"),
		"not a signed JWT":                   withToken("hunter2"),
		"not signed by a key":                withToken(forgedToken),
		"expired at 1970-01-02T00:00:00Z":    withToken(token(t, "ann", testissuer.Claims{"exp": 86400})),
		"'stranger', who is not a user":      {"--certificate", stranger.File, "--key", stranger.KeyFile},
		"unknown certificate authority":      {"--certificate", forged.File, "--key", forged.KeyFile},
	} {
		sub := server.run("sub", append(flags, "--ca", ca.File, ">")...)
		sub.fails(want)
		assert.Empty(t, sub.stdout.String())
	}
	server.run("sub", as(t, "ann", ">")...).fails("name the server's authority with --ca")
	server.awaitMetric(`spillway_refusals_total{reason="login"}`, 7)
	assert.NotRegexp(t, "hunter2|"+password+"|"+forgedToken, server.stderr.String())
}

func TestATokenEndsItsLogInUnlessItIsRenewed(t *testing.T) {
	t.Parallel()
	site := newSite(t, takesTokens, "[[role]]\nname = 'prices'\ngroups = ['a']\nsubscribe = ['md.>']", "[[role]]\nname = 'all'\ngroups = ['b']", readsAll)
	server := site.startServer()
	brief := token(t, "ann", testissuer.Claims{"groups": "a", "exp": time.Now().Add(6 * time.Second).Unix()})
	renewedFile, expiringFile := writeFile(t, "token", brief), writeFile(t, "token", brief)
	renewed, expiring := server.sub("--token-file", renewedFile, ">"), server.sub("--token-file", expiringFile, ">")
	replaceFile(t, renewedFile, token(t, "ann", testissuer.Claims{"groups": "b"}))
	feed := site.feed(image)

	expiring.logs("not connected.*expired")
	feed.write(trade)
	renewed.expect(snapshotEnd, image, trade) // only the new token's role allows trades
	assert.Empty(t, renewed.stderr.String(), "its connection never broke")
	expiring.expect(snapshotEnd, image, `{"notice":"stale","topic":"md.A","cause":"disconnected"}`)

	replaceFile(t, expiringFile, token(t, "ann", testissuer.Claims{"groups": "a"}))
	expiring.prints(`{"notice":"live","topic":"md.A"}`)
	assert.NotContains(t, expiring.stdout.String(), "trades.A")
}

func TestTheLimitOnSimultaneousLogIns(t *testing.T) {
	t.Parallel()
	site := newSite(t, "[server]\nloops = 2", takesTokens, user("ann", readsAll, "logins = 2"), user("bob", readsAll))
	server := site.startServer()
	first := server.sub(as(t, "ann", ">")...)
	server.sub("--token-file", writeFile(t, "token", token(t, "ann", nil)), ">")
	server.run("sub", as(t, "ann", ">")...).fails("limit of 2 log-ins")
	server.sub(as(t, "bob", ">")...)

	first.signal(syscall.SIGKILL)
	server.awaitMetric("spillway_clients", 2)
	server.sub(as(t, "ann", ">")...)

	site.reload(server, "[server]\nloops = 2", takesTokens, user("ann", readsAll, "logins = 1"), user("bob", readsAll))
	server.awaitMetric("spillway_clients", 2)
}
