package sim

import (
	"math/rand/v2"
	"time"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/medium"
)

// Gateway is the machine behind a [Port].
type Gateway interface {
	Input(input.Input, time.Time)
	Request(medium.Packet, time.Time)
	Turn(time.Time)
	Deadline() time.Time
}

// Port is a gateway's two nodes: one that reads the bus, and one from which it sends.
type Port struct {
	Feed   *Receiver
	Out    *Node
	Random *rand.Rand

	gateway Gateway
	called  bool
}

// Port starts a gateway, which start makes.
func (n *Network) Port(start func(*Port) Gateway) *Port {
	p := &Port{Out: n.addNode(), Random: n.random, called: true}
	p.Out.machine = p
	p.Feed = n.Receiver([]string{">"}, func(in input.Input) {
		p.called = true
		p.gateway.Input(in, n.Now())
	})
	p.Feed.core.Gateway = true
	p.gateway = start(p)
	return p
}

// Nudge asks for a turn, after the gateway has been called from elsewhere.
func (p *Port) Nudge() { p.called = true }

func (p *Port) receive(packet medium.Packet) {
	p.called = true
	p.gateway.Request(packet, p.Out.network.Now())
}

func (p *Port) tick() {
	p.called = false
	p.gateway.Turn(p.Out.network.Now())
}

func (p *Port) due() time.Duration {
	if p.called {
		return p.Out.network.now
	}
	return p.gateway.Deadline().Sub(epoch)
}

// Want asks the gateways for a pattern, and returns the order by which they answer.
func (r *Receiver) Want(pattern string) (order uint64) {
	order = r.core.Order() + 1
	r.core.Want(pattern, order, r.network.now)
	return order
}

// Unwant undoes [Receiver.Want].
func (r *Receiver) Unwant(pattern string) { r.core.Unwant(pattern) }

// Leave says goodbye to the gateways, and stops the node.
func (r *Receiver) Leave() {
	for _, farewell := range r.core.Farewells() {
		r.SendTo(farewell.From, [][]byte{farewell.Data})
	}
	r.Kill()
}
