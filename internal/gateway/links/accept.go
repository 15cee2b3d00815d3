//go:build unix

package links

import (
	"fmt"
	"net"
	"reflect"
	"time"

	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/internal/transport"
	"github.com/spillway/spillway/wan"
)

var errNewTerms = &stream.Reason{Code: stream.CodeShutdown, Text: "the link's settings have changed"}

// admission is how a peer that dialled got in.
type admission struct {
	claim claim
	terms wan.Terms
}

// Serve runs a connection that a peer has dialled, and returns once it is closed.
func (l *Links) Serve(socket *net.TCPConn, layers *transport.Layers, listener int) {
	c := l.newConnection(socket, layers.Stream(transport.Direct(socket)))
	chain := layers.Chain()
	admit := func(site, token string) (wan.Terms, error) { return c.admit(claim{listener, site, token, chain}) }
	if chain != nil {
		defer time.AfterFunc(time.Until(chain[0].NotAfter)+time.Second, func() {
			now := l.enter()
			defer l.leave(now)
			c.review(now)
		}).Stop()
	}
	c.run(func(now time.Time) *wan.Link { return l.machine.Accept(admit, c.wake, now) })
}

func (c *connection) admit(peer claim) (wan.Terms, error) {
	plan := c.links.plan
	e, err := plan.admit(peer, time.Now())
	if err != nil {
		return wan.Terms{}, err
	}
	if limit := plan.settings.Limits.Links; c.links.admitted() >= limit {
		return wan.Terms{}, &stream.Reason{Code: stream.CodeBusy, Text: fmt.Sprintf("the gateway is at its limit of %d links (limits.links)", limit)}
	}
	c.admission = &admission{peer, e.terms()}
	return e.terms(), nil
}

func (l *Links) admitted() (count int) {
	for c := range l.connections {
		if c.admission != nil && c.dialer == nil && c.link.Err() == nil {
			count++
		}
	}
	return count
}

// bequeath leaves a duplicate's admission to the link that stays, which now keeps its terms too.
func (c *connection) bequeath() {
	for twin := range c.links.connections {
		if c.admission != nil && twin.dialer != nil && twin.link.Stats().Site == c.admission.claim.site {
			twin.admission = c.admission
		}
	}
}

// review ends an admitted link that would now be refused, or be given other terms.
func (c *connection) review(now time.Time) {
	if c.admission == nil {
		return
	}
	if e, err := c.links.plan.admit(c.admission.claim, now); err != nil {
		c.link.Close(&stream.Reason{Code: stream.CodeLogIn, Text: err.Error()}, now)
	} else if !sameTerms(e.terms(), c.admission.terms) {
		c.link.Close(errNewTerms, now)
	}
}

// sameTerms leaves out the site, which an entry may begin to name without changing anything for its link.
func sameTerms(a, b wan.Terms) bool {
	a.Site = b.Site
	return reflect.DeepEqual(a, b)
}
