package fanout

// A topic counts its own messages, and a client's share is the difference between
// the counts at the start and the end of each channel. So a delivery costs nothing.

type usage struct {
	given    func(rule, topic string)
	revoked  func(topic string)
	messages map[string]uint64 // by rule, less the counts of the channels that are in use
}

// Meter starts to record what the client gets. It calls given with each topic that is first written and the
// pattern that allows it, and revoked with each of those that is taken away. Neither may call the engine.
func (c *Client) Meter(given func(rule, topic string), revoked func(topic string)) {
	c.usage = &usage{given, revoked, map[string]uint64{}}
	c.openUsage()
}

// Usage returns, for each allowed pattern, the messages that have been
// published on the client's topics since the last call. It visits every channel.
func (c *Client) Usage() map[string]uint64 {
	if c.usage == nil {
		return nil
	}
	c.closeUsage()
	messages := c.usage.messages
	c.usage.messages = map[string]uint64{}
	c.openUsage()
	delete(messages, "") // of channels between a change of rules and their end
	return messages
}

func (c *Client) openUsage() {
	c.eachMetered(func(w *watcher, t *topic) { c.meter(w, t, -t.messages) })
}

func (c *Client) closeUsage() {
	c.eachMetered(func(w *watcher, t *topic) { c.meter(w, t, t.messages) })
}

func (c *Client) eachMetered(visit func(*watcher, *topic)) {
	if c.usage == nil {
		return
	}
	for number, ch := range c.channels {
		if ch.subscription != 0 {
			visit(c.watcher(uint32(number)))
		}
	}
}

func (c *Client) metered(w *watcher, t *topic) bool {
	return c.usage != nil && w.flags&listing == 0 && !c.ownInbox(t.Name)
}

func (c *Client) meter(w *watcher, t *topic, count uint64) {
	if c.metered(w, t) {
		c.usage.messages[c.entitlement.Rules.Grant(t.Name)] += count
	}
}

func (c *Client) noteGiven(w *watcher, t *topic) {
	if c.metered(w, t) {
		c.usage.given(c.entitlement.Rules.Grant(t.Name), t.Name)
	}
}
