package fanout

import (
	"math"
	"slices"
)

// Client is one connection's subscriptions and backlog.
type Client struct {
	engine  *Engine
	conn    Conn
	format  Format
	account Account
	slot    uint32
	backlog

	formatIndex uint8
	// subscriptions holds the first channel of each, or 0. A client may have 100,000 and a
	// server millions, so one that names a single topic has no other memory of its own.
	subscriptions map[uint32]uint32
	plans         map[uint32]*plan
	lastID        uint32
	patterns      int

	channels    []channel // by number; 0 is not used
	freeChannel uint32
	inUse       int
}

// Attach adds a client with no subscriptions.
func (e *Engine) Attach(conn Conn, format Format) *Client {
	index := slices.Index(e.formats, format)
	if index < 0 {
		if index = len(e.formats); index > math.MaxUint8 {
			panic("fanout: too many formats")
		}
		e.formats = append(e.formats, format)
		e.current = append(e.current, 0)
	}
	c := &Client{
		engine: e, conn: conn, format: format, formatIndex: uint8(index), slot: uint32(len(e.clients)),
		subscriptions: map[uint32]uint32{}, channels: make([]channel, 1),
	}
	if last := len(e.free) - 1; last >= 0 {
		c.slot, e.free = e.free[last], e.free[:last]
		e.clients[c.slot] = c
	} else {
		e.clients, e.lanes.bySlot = append(e.clients, c), append(e.lanes.bySlot, lane{})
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
	e.departed.Add(c.account)
	e.clients[c.slot], e.free = nil, append(e.free, c.slot)
	c.conn, c.backlog, c.channels = nil, backlog{}, nil
}

// Wake says that the connection has room again.
func (c *Client) Wake() {
	if c.Behind() {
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

// Owed reports whether any message waits for the client.
func (c *Client) Owed() bool { return c.account.Pending > 0 || c.hasLane() }

// Account returns what became of the messages that matched the client's subscriptions.
func (c *Client) Account() Account { return c.account }
