package fanout

// Client is one connection's subscriptions and backlog.
type Client struct {
	engine  *Engine
	conn    Conn
	format  Format
	account Account
	slot    uint32
	backlog

	entitlement Entitlement
	usage       *usage
	floor       floor
	replica     *Replica // nil unless it is one

	view          uint16            // of its format with all fields
	selections    map[uint16]int    // the other views that it has, and how often
	subscriptions map[uint32]uint32 // the first channel of each, or 0
	plans         map[uint32]*plan
	lastID        uint32
	patterns      int

	channels    []channel // by number; 0 is not used
	freeChannel uint32
	inUse       int
}

// Attach adds a client with no subscriptions.
func (e *Engine) Attach(conn Conn, format Format, entitlement Entitlement) *Client {
	view, _ := e.views.use(format, nil, false) // only a selection can be refused
	c := &Client{
		engine: e, conn: conn, format: format, view: view, entitlement: entitlement, slot: uint32(len(e.clients)),
		subscriptions: map[uint32]uint32{}, channels: make([]channel, 1),
	}
	if last := len(e.free) - 1; last >= 0 {
		c.slot, e.free = e.free[last], e.free[:last]
		e.clients[c.slot] = c
	} else {
		e.clients = append(e.clients, c)
		e.lanes.add()
	}
	return c
}

// Detach ends all the client's subscriptions and frees what was held for it.
func (c *Client) Detach() {
	e := c.engine
	c.emptyLane()
	for id := range c.subscriptions {
		c.unsubscribe(id)
	}
	for c.queue.len() > 0 {
		c.dequeue()
	}
	if e.repeatTo == c.replica {
		e.repeatTo = nil
	}
	e.departed.Add(c.account)
	e.views.release(c.view)
	deleteFrom(&e.gated, c)
	e.clients[c.slot], e.free = nil, append(e.free, c.slot)
	c.conn, c.backlog, c.channels, c.replica = nil, backlog{}, nil, nil
}

// Wake says that the connection has room again.
func (c *Client) Wake() {
	if c.Behind() || c.probe.stage != noProbe {
		c.schedule()
	}
}

func (c *Client) schedule() { c.engine.lanes.join(c.slot) }

func (c *Client) hasLane() bool { return c.engine.lanes.bySlot[c.slot].first != 0 }

// emptyLane comes before a channel is freed, since a lane knows channels by number.
func (c *Client) emptyLane() {
	if c.hasLane() {
		c.visit()
	}
}

// shelveLane moves the lane into the backlog, and writes nothing.
func (c *Client) shelveLane() {
	(&writer{Client: c}).writeLane(false)
}

// Settle writes what it can, and reports whether no message or notice is left waiting.
func (c *Client) Settle() bool {
	c.emptyLane()
	return c.account.Pending == 0 && c.queue.len() == 0 && c.denials == nil && !c.owesNotice()
}

// Account returns what became of the messages that matched the client's subscriptions.
func (c *Client) Account() Account { return c.account }
