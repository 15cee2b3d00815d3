package fanout

import (
	"time"

	"github.com/spillway/spillway/message"
)

// plan describes a subscription. A client may have 100,000 and a server millions, so it is
// kept only if the subscription's channel does not say it all.
type plan struct {
	client          *Client
	id              uint32
	flags           flags // of its watchers
	view            uint16
	patterns        []string // sorted, each once
	asked, interval time.Duration
	shaped          uint32 // times that its rests were all ended
	ending          bool   // it is in the engine's list
	stamp           uint64
}

// simple reports whether the plan is one topic, which is allowed, whole and at no top rate.
func (p *plan) simple() bool {
	c := p.client
	return len(p.patterns) == 1 && !message.HasWildcard(p.patterns[0]) && c.subscriptions[p.id] != 0 && p.interval == 0 && p.view == c.view
}

// plan returns a subscription's plan, which is kept from then on.
func (c *Client) plan(id uint32) *plan {
	p := c.plans[id]
	if p == nil {
		w, t := c.watcher(c.subscriptions[id])
		p = &plan{client: c, id: id, flags: w.flags&everyTick | planned, view: c.view, patterns: []string{t.Name}}
		w.flags |= planned
		c.keepPlan(p)
		c.engine.views.all[p.view].users++
	}
	return p
}

func (c *Client) patternsOf(id uint32) []string {
	if p := c.plans[id]; p != nil {
		return p.patterns
	}
	_, t := c.watcher(c.subscriptions[id])
	return []string{t.Name}
}

func (c *Client) keepPlan(p *plan) {
	setIn(&c.plans, p.id, p)
	for _, pattern := range p.patterns {
		if message.HasWildcard(pattern) {
			c.engine.addWildcard(pattern, p)
		}
	}
}

// addWildcard has a plan given each new topic that matches a pattern.
func (e *Engine) addWildcard(pattern string, p *plan) {
	plans := e.wildcards.Get(pattern)
	setIn(&plans, p, struct{}{})
	e.wildcards.Put(pattern, plans)
}

func (e *Engine) removeWildcard(pattern string, p *plan) {
	plans := e.wildcards.Get(pattern)
	if delete(plans, p); len(plans) == 0 {
		e.wildcards.Delete(pattern)
	}
}

// retire ends a plan that is not kept.
func (c *Client) retire(p *plan) {
	p.shaped++
	c.releaseView(p.view)
	for number := range c.channelsOf(p.id) {
		w, _ := c.watcher(number)
		w.flags &^= planned
	}
}

func (c *Client) dropPlan(p *plan) {
	c.retire(p)
	deleteFrom(&c.plans, p.id)
	for _, pattern := range p.patterns {
		if message.HasWildcard(pattern) {
			c.engine.removeWildcard(pattern, p)
		}
	}
}

// Modify gives a subscription a new shape, or ends it with an error. It returns the work done, in topics visited.
func (c *Client) Modify(id uint32, shape Shape) (work int, err error) {
	if _, known := c.subscriptions[id]; !known {
		return 0, nil
	}
	c.emptyLane()
	p := c.plan(id)
	if err = shape.check(p.flags&everyTick != 0, p.flags&listing != 0); err == nil {
		err = c.setInterval(p, shape.Interval)
	}
	if err == nil {
		err = c.setFields(p, shape.Fields)
	}
	for range c.channelsOf(id) {
		work++
	}
	if err != nil {
		c.unsubscribe(id)
	}
	return work + len(shape.Fields), err
}

func (c *Client) setInterval(p *plan, asked time.Duration) error {
	interval := max(asked, c.entitlement.MinInterval)
	if interval > 0 && p.flags&everyTick != 0 {
		return ErrEveryTick
	}
	if p.asked = asked; interval == p.interval {
		return nil
	}
	p.interval, c.floor.interval = interval, max(c.floor.interval, interval)
	if p.flags &^= rated; interval > 0 {
		p.flags |= rated
	}
	for number := range c.channelsOf(p.id) {
		w, _ := c.watcher(number)
		w.flags = w.flags&^rated | p.flags&rated
	}
	c.endRestsOf(p)
	return nil
}

func (c *Client) setFields(p *plan, fields []string) error {
	view, err := c.useView(fields, p.flags&listing != 0)
	if err != nil {
		return err
	}
	if c.releaseView(p.view); view == p.view {
		return nil
	}
	p.view = view
	for number := range c.channelsOf(p.id) {
		w, t := c.watcher(number)
		if w.view = view; t.State() != nil {
			c.reimage(w)
		}
	}
	return nil
}
