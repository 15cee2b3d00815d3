//go:build unix

package gateway_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/testca"
)

func TestAReloadEndsOnlyTheLinksThatItChanges(t *testing.T) {
	t.Parallel()
	hub, steady, dialled, dialling := newSite(t, "hub"), newSite(t, "steady"), newSite(t, "dialled"), newSite(t, "dialling")
	atSteady, atDialled := steady.gateway().reaches(), dialled.gateway().reaches()
	atHub := hub.gateway(dial(atSteady.url), admit("dialling", "export = ['trades.>']")).reaches("steady")
	dialling.gateway(dial(atHub.url)).reaches("hub")
	atHub.reload(dial(atSteady.url), admit("dialling", "export = ['trades.>']"), dial(atDialled.url, "export = ['trades.>']"))
	atDialled.reaches("hub")
	feed := hub.source()
	feed.quote("md.X")
	first, second, third := steady.watch(">"), dialled.watch(">"), dialling.watch(">")
	feed.flows("trades.X", first, second, third)
	assert.Equal(t, []bool{true, false, false}, []bool{first.has("md.X"), second.has("md.X"), third.has("md.X")})
	assert.Zero(t, atHub.log.count("link down"))

	atHub.reload("window = '1 MiB'", "[limits]\nlinks = 5", admit("dialling"), dial(atDialled.url), dial(atSteady.url, "site = 'steady'"))
	feed.flows("trades.X", first, second, third)
	second.sees("md.X", 1)
	third.sees("md.X", 1)

	atHub.reload(dial(atSteady.url))
	atDialled.logs("link down.*removed from the settings")
	feed.flows("trades.X", first, third)
	assert.Zero(t, atSteady.log.count("link down"))
	assert.Equal(t, 2, atDialled.log.count("link up"))
}

func TestAReloadAppliesTokensAndCertificates(t *testing.T) {
	t.Parallel()
	ca, oldClients, newClients := testca.New(t.TempDir()), testca.New(t.TempDir()), testca.New(t.TempDir())
	file := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(file, []byte("old\n"), 0o600))
	settings := func(server, clients *testca.Authority) []string {
		return []string{secureListener(server, trust("client_ca", clients)), admit("keyed", fmt.Sprintf("token_file = %q", file)), admit("signed")}
	}
	atHub := newSite(t, "hub").gateway(settings(ca, oldClients)...)
	keyed := newSite(t, "keyed").gateway(dial(atHub.url, trust("ca", ca), "token = 'old'")).reaches("hub")
	signed := newSite(t, "signed").gateway(dial(atHub.url, trust("ca", ca), pair(oldClients.Issue("signed")))).reaches("hub")

	renewed := testca.New(t.TempDir())
	require.NoError(t, os.WriteFile(file, []byte("new\n"), 0o600))
	atHub.reload(settings(renewed, oldClients)...)
	keyed.logs("link down.*the token is wrong")
	keyed.reload(dial(atHub.url, trust("ca", renewed), "token = 'new'"))
	keyed.Await(of("hub", "link_up"), 1)
	assert.Zero(t, signed.log.count("link down"))

	atHub.reload(settings(renewed, newClients)...)
	signed.logs("link down.*no longer good")
	signed.reload(dial(atHub.url, trust("ca", renewed), pair(newClients.Issue("signed"))))
	signed.Await(of("hub", "link_up"), 1)
	assert.Equal(t, 1, keyed.log.count("link down"))
}

func TestAReloadThatFailsChangesNothing(t *testing.T) {
	t.Parallel()
	a := newSite(t, "a")
	atB := newSite(t, "b").gateway()
	atA := a.gateway(dial(atB.url)).reaches("b")

	settings, err := a.load("topics = ['md.>']", "[[listener]]\nurl = 'wan://127.0.0.1:1'")
	require.NoError(t, err)
	settings.Site.Name, settings.Bus.TTL = "c", 2
	assert.EqualError(t, atA.Reload(settings), "only a restart can change bus.ttl, listener, gateway.site, gateway.topics")

	settings, err = a.load(admit("c"))
	require.NoError(t, err)
	settings.Links[0].TokenFile = filepath.Join(t.TempDir(), "gone")
	assert.ErrorContains(t, atA.Reload(settings), "link to c: ")
	assert.Equal(t, 1.0, atA.Metric(fmt.Sprintf("dial_up{url=%q}", atB.url)))
}
