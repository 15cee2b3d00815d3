package fanout

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spillway/spillway/message"
)

// A topic is checked when a channel is made for it and when the rules change,
// so entitlements cost a delivery nothing.

// ErrEveryTick ends a subscription to every tick by a client whose rate is limited.
var ErrEveryTick = errors.New("not entitled to every tick, since the rate is limited")

// Entitlement is what a client may have. The zero value is everything but others' inboxes.
type Entitlement struct {
	Rules       *Rules
	Inbox       string        // the client's own, under which all is allowed
	MinInterval time.Duration // for every subscription
}

// denial is a notice that a subscription may not have a topic or a pattern.
type denial struct {
	subscription uint32
	name         string
}

func (c *Client) ownInbox(name string) bool {
	rest, under := strings.CutPrefix(name, c.entitlement.Inbox)
	return under && c.entitlement.Inbox != "" && strings.HasPrefix(rest, ".")
}

func (c *Client) may(topic string) bool {
	if message.IsReserved(topic) {
		return c.ownInbox(topic) || c.replica != nil
	}
	return c.entitlement.Rules.Grant(topic) != ""
}

func (c *Client) forbidden(pattern string) bool {
	if message.IsReserved(pattern) {
		return !c.ownInbox(pattern)
	}
	return c.entitlement.Rules.Forbids(pattern)
}

// deny queues a notice. Its channel, if not 0, has been freed and was open.
func (c *Client) deny(id uint32, name string, channel uint32) {
	key := denial{id, name}
	known, queued := c.denials[key]
	if setIn(&c.denials, key, max(channel, known)); !queued {
		c.denialOrder.push(key)
	}
	c.schedule()
}

// denyForbidden gives notice of each pattern under which nothing is allowed, unless that is known.
func (c *Client) denyForbidden(p *plan, known func(pattern string) bool) (work int) {
	// A wildcard is compared with every rule. Past this the rest get no notice, only no data.
	const mostWork = 200_000
	for _, pattern := range p.patterns {
		if work++; message.HasWildcard(pattern) {
			if work > mostWork {
				continue
			}
			work += c.entitlement.Rules.size()
		}
		if c.forbidden(pattern) && (known == nil || !known(pattern)) {
			c.deny(p.id, pattern, 0)
		}
	}
	return work
}

// Entitle changes what the client may have, at once: nothing more is written of a revoked
// topic, not even what is queued, and the topics that are newly allowed follow as images.
func (c *Client) Entitle(entitlement Entitlement) {
	old := c.entitlement
	if old.Rules.equal(entitlement.Rules) && old.Inbox == entitlement.Inbox && old.MinInterval == entitlement.MinInterval {
		return
	}
	c.shelveLane()
	c.closeUsage()
	c.entitlement = entitlement
	c.openUsage()
	for _, id := range slices.Sorted(maps.Keys(c.subscriptions)) {
		p := c.plan(id)
		err := c.setInterval(p, p.asked)
		if err == nil && !old.Rules.equal(entitlement.Rules) {
			err = c.recheck(p, old.Rules)
		}
		if err != nil {
			c.unsubscribe(id)
			c.conn.Ended(id, err)
		} else if p.simple() {
			c.dropPlan(p)
		}
	}
}

func (c *Client) recheck(p *plan, old *Rules) error {
	e := c.engine
	c.endRestsOf(p)
	e.stamp++
	for number := range c.channelsOf(p.id) {
		w, t := c.watcher(number)
		if c.may(t.Name) {
			t.stamp = e.stamp
			if w.flags&opened != 0 && c.usage != nil && old.Grant(t.Name) != c.entitlement.Rules.Grant(t.Name) {
				c.noteGiven(w, t)
			}
			continue
		}
		if w.flags&opened != 0 {
			if c.deny(p.id, t.Name, number); c.metered(w, t) {
				c.usage.revoked(t.Name)
			}
		}
		c.unwatch(number)
	}
	c.denyForbidden(p, func(pattern string) bool { return message.IsReserved(pattern) || old.Forbids(pattern) })
	_, err := c.expand(p, nil)
	return err
}

// writeDenial comes before all other frames, since those may use a freed channel again.
func (w *writer) writeDenial() {
	key := w.denialOrder.pop()
	if _, known := w.subscriptions[key.subscription]; known {
		w.buffer = w.format.AppendDenied(w.buffer, key.subscription, w.denials[key], key.name)
	}
	deleteFrom(&w.denials, key)
}

// pruneDenials bounds the notices of a stalled client that subscribes and unsubscribes for ever.
func (c *Client) pruneDenials() {
	if len(c.denials) <= 2*c.denialsKept {
		return
	}
	for range c.denialOrder.len() {
		key := c.denialOrder.pop()
		if _, known := c.subscriptions[key.subscription]; known {
			c.denialOrder.push(key)
		} else {
			deleteFrom(&c.denials, key)
		}
	}
	c.denialsKept = len(c.denials)
}
