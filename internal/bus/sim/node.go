package sim

import (
	"slices"
	"time"

	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/pace"
)

// What the real medium asks of the kernel.
const defaultBuffer = 4 << 20

// machine is what runs on a node.
type machine interface {
	receive(medium.Packet)
	tick()
	due() time.Duration
}

// Node is one process on the network, and the medium of its machine.
type Node struct {
	Address medium.Address
	// Drop, if set, sees each packet that reaches the node, and says whether to lose it.
	Drop func(medium.Packet) bool
	// Buffer is the bytes that may wait to be read, as they do during a pause. More are lost.
	Buffer int
	// Errors holds what the machine has found wrong with its packets.
	Errors []error

	network        *Network
	machine        machine
	groups         []int
	paused, killed bool
	waiting        []medium.Packet
	waitingBytes   int
}

// Pause stops the node as a signal would: it neither reads nor runs its timers.
func (n *Node) Pause() { n.paused = true }

// Resume ends a pause.
func (n *Node) Resume() { n.paused = false }

// Kill stops the node for good, without a word to the others. What it has not sent yet is lost.
func (n *Node) Kill() {
	n.killed = true
	// The network may be in the middle of its list.
	n.network.nodes = slices.DeleteFunc(slices.Clone(n.network.nodes), func(other *Node) bool { return other == n })
}

// SendAll sends packets to the nodes that have joined a group.
func (n *Node) SendAll(group int, packets [][]byte) {
	if !n.killed {
		n.network.send(n, group, packets, func(to *Node) bool { return slices.Contains(to.groups, group) })
	}
}

// SendTo sends packets to one node.
func (n *Node) SendTo(address medium.Address, packets [][]byte) {
	if !n.killed {
		n.network.send(n, medium.Unicast, packets, func(to *Node) bool { return to.Address == address })
	}
}

func (n *Node) running() bool { return !n.paused && !n.killed }

func (n *Node) arrive(packet medium.Packet) {
	switch {
	case n.killed || n.Drop != nil && n.Drop(packet):
	case n.running() && len(n.waiting) == 0:
		n.machine.receive(packet)
	case n.waitingBytes+len(packet.Data) <= n.Buffer:
		n.waiting, n.waitingBytes = append(n.waiting, packet), n.waitingBytes+len(packet.Data)
	}
}

func (n *Node) deadline() time.Duration {
	switch {
	case !n.running():
		return pace.Never
	case len(n.waiting) > 0:
		return n.network.now
	}
	return n.machine.due()
}

func (n *Node) turn() {
	for n.running() && len(n.waiting) > 0 {
		packet := n.waiting[0]
		n.waiting[0] = medium.Packet{}
		n.waiting, n.waitingBytes = n.waiting[1:], n.waitingBytes-len(packet.Data)
		n.machine.receive(packet)
	}
	if n.deadline() <= n.network.now {
		n.machine.tick()
	}
}
