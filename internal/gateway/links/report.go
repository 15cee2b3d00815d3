//go:build unix

package links

import (
	"errors"
	"fmt"

	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/internal/transport"
)

// RefusedLinks labels a refusal at the limit on links.
const RefusedLinks = "links"

var refusalLabels = map[stream.Code]string{
	stream.CodeLogIn: "login", stream.CodeVersion: "version", stream.CodeMalformed: "malformed", stream.CodeInvalid: "invalid", stream.CodeLimit: "limit",
}

func (c *connection) noteUp() {
	if c.site == "" && c.link.Up() {
		c.site = c.link.Stats().Site
		c.links.log.Info("link up", "site", c.site, "peer", c.socket.RemoteAddr().String())
	}
}

func (c *connection) noteEnd() {
	l, peer, why := c.links, c.socket.RemoteAddr().String(), c.link.Err()
	delete(l.connections, c)
	if c.site != "" {
		l.ledger.close(c.link.Stats(), l.plan.sites())
	}
	switch {
	case c.link.Redundant():
		l.log.Info("each end has dialled the other, and one link stays", "site", c.link.Stats().Site, "dropped", peer)
		c.bequeath()
	case c.site != "" && l.stage >= stopping:
		l.log.Info("link down", "site", c.site, "peer", peer, "why", describe(why))
	case c.site != "":
		l.log.Warn("link down", "site", c.site, "peer", peer, "why", describe(why))
	}
	if label := c.refusalLabel(); label != "" {
		l.refused(peer, &transport.Refusal{Label: label, Text: describe(why)})
	}
}

// refusalLabel returns "" unless this end has ended the link for a fault of the peer.
func (c *connection) refusalLabel() string {
	own := c.link.Goodbye()
	switch {
	case own == nil, c.site == "" && c.dialer != nil: // a dialer reports its own failures
		return ""
	case c.site == "" && own.Code == stream.CodeBusy:
		return RefusedLinks
	case c.site == "" && own.Code == stream.CodeSilent:
		return transport.RefusedHandshake
	}
	return refusalLabels[own.Code]
}

func describe(err error) string {
	if reason, ok := errors.AsType[*stream.Reason](err); ok {
		return fmt.Sprintf("the peer says: %.500s", reason.Text)
	}
	return fmt.Sprintf("%.500v", err)
}
