//go:build unix

package links

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/testca"
	"github.com/spillway/spillway/wan"
)

// These listeners are never opened, so the rules for those beyond loopback can be tried too.
func TestWhoIsAdmittedAndOnWhoseTerms(t *testing.T) {
	const plain, open, secure, strict = 0, 1, 2, 3
	ca := testca.New(t.TempDir())
	plan, err := NewPlan(&config.Gateway{
		Listeners: []config.Listener{{URL: "wan://0.0.0.0:1"}, {URL: "wan://0.0.0.0:2", Anonymous: true, PlainPasswords: true}, {URL: "wan+tls://0.0.0.0:3"}, {URL: "wan+tls://0.0.0.0:4"}},
		Links: []config.Link{
			{Site: "keyed", Token: "first", Cost: 1}, {Site: "keyed", Token: "second", Cost: 2}, {Site: "named", Cost: 3},
			{URL: "wan://127.0.0.1:1", Token: "loose", Cost: 4},
		},
	}, []*tls.Config{nil, nil, {ClientCAs: ca.Pool()}, {ClientCAs: ca.Pool(), ClientAuth: tls.RequireAndVerifyClientCert}})
	require.NoError(t, err)
	chain := func(name string) []*x509.Certificate { return []*x509.Certificate{ca.Issue(name).Leaf, ca.Leaf} }

	for _, c := range []struct {
		claim
		want string
	}{
		{claim{secure, "keyed", "first", nil}, "cost 1"},
		{claim{open, "keyed", "second", nil}, "cost 2"},
		{claim{open, "named", "", nil}, "cost 3"},
		{claim{open, "unknown", "", nil}, "cost 0"},
		{claim{secure, "unknown", "loose", nil}, "cost 4"},
		{claim{strict, "named", "", chain("named")}, "cost 3"},
		{claim{secure, "keyed", "", chain("keyed")}, "cost 1"},

		{claim{plain, "keyed", "first", nil}, "takes no tokens"},
		{claim{plain, "named", "", nil}, "needs a log-in"},
		{claim{open, "keyed", "", nil}, "needs a log-in"},
		{claim{open, "keyed", "loose", nil}, "token is wrong"},
		{claim{open, "named", "loose", nil}, "token is wrong"},
		{claim{open, "keyed", "firs", nil}, "token is wrong"},
		{claim{secure, "keyed", "wrong", chain("keyed")}, "token is wrong"},
		{claim{strict, "keyed", "first", nil}, "needs a client certificate"},
		{claim{open, "", "", nil}, "a name is needed"},
		{claim{open, "a\xff", "", nil}, "does not print"},
	} {
		e, err := plan.admit(c.claim, time.Now())
		got := fmt.Sprint("cost ", e.Cost)
		if err != nil {
			got = err.Error()
		}
		assert.Contains(t, got, c.want, "%q with %q at listener %d", c.site, c.token, c.listener)
	}
	_, err = plan.admit(claim{secure, "named", "", chain("named")}, time.Now().Add(48*time.Hour))
	assert.ErrorContains(t, err, "expired")
}

func TestTheLedgerForgetsOnlyTheOldestStrangers(t *testing.T) {
	l, named := ledger{}, []string{"named"}
	l.close(wan.LinkStats{Site: "named", Sent: 1}, named)
	for i := range 2 * maxStrangers {
		l.close(wan.LinkStats{Site: fmt.Sprint(i)}, named)
	}
	l.close(wan.LinkStats{Site: "named", Sent: 2}, named)
	assert.Len(t, l, maxStrangers+1)
	assert.Equal(t, uint64(3), l["named"].Sent)
	assert.NotContains(t, l, "0")
}
