// Package sim runs publishers and receivers on a simulated network, on one goroutine and in
// virtual time. They are the machines that run in production, and one seed always gives one history.
//
//	network := sim.New(seed)
//	network.Faults.Loss = 0.1
//	network.Receiver([]string{">"}, func(in input.Input) { ... })
//	publisher := network.Publisher()
//	err := publisher.Publish(&message.Message{...})
//	network.Run(time.Second)
package sim

import (
	"container/heap"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/pace"
	"github.com/spillway/spillway/internal/bus/settings"
)

// Faults befall each packet on its way to each node, independently.
type Faults struct {
	Loss, Duplication float64       // probabilities
	Delay             time.Duration // the least that a packet takes
	Jitter            time.Duration // the most that is added at random, which reorders packets
}

// Network is a LAN and its clock. Its fields may be changed at any time.
type Network struct {
	Faults   Faults
	Settings settings.Settings // of the nodes added from now on
	// Tap, if set, sees each packet once, as it is sent.
	Tap func(medium.Packet)

	random  *rand.Rand
	now     time.Duration
	nodes   []*Node
	added   uint32
	flights flights
	sent    uint64
}

var epoch = time.Date(2027, time.January, 4, 14, 30, 0, 0, time.UTC)

// New returns a network with the default settings, a delay of 50 µs and no other fault.
func New(seed uint64) *Network {
	return &Network{
		Faults: Faults{Delay: 50 * time.Microsecond}, Settings: settings.Default(),
		random: rand.New(rand.NewPCG(seed, 0)),
	}
}

// Now returns the virtual time of day.
func (n *Network) Now() time.Time { return epoch.Add(n.now) }

// Run sends what has been published and lets time pass. It must not be called from a receiver's function.
func (n *Network) Run(duration time.Duration) {
	end := n.now + duration
	for {
		next := pace.Never
		if len(n.flights) > 0 {
			next = n.flights[0].arrival
		}
		for _, node := range n.nodes {
			next = min(next, node.deadline())
		}
		if next > end {
			n.now = end
			return
		}
		n.now = max(n.now, next)
		for len(n.flights) > 0 && n.flights[0].arrival <= n.now {
			f := heap.Pop(&n.flights).(*flight)
			f.to.arrive(f.packet)
		}
		for _, node := range n.nodes {
			node.turn()
		}
	}
}

// RunUntil runs a millisecond at a time until a condition holds, and reports whether it did within a limit.
func (n *Network) RunUntil(condition func() bool, limit time.Duration) bool {
	for end := n.now + limit; !condition(); n.Run(time.Millisecond) {
		if n.now >= end {
			return false
		}
	}
	return true
}

func (n *Network) addNode() *Node {
	n.added++
	host := netip.AddrFrom4([4]byte{10, byte(n.added >> 16), byte(n.added >> 8), byte(n.added)})
	node := &Node{Address: netip.AddrPortFrom(host, 7000), Buffer: defaultBuffer, network: n}
	n.nodes = append(n.nodes, node)
	return node
}

// send puts a copy of each packet on its way to the nodes that it is for.
func (n *Network) send(from *Node, group int, packets [][]byte, isFor func(*Node) bool) {
	for _, data := range packets {
		packet := medium.Packet{Data: slices.Clone(data), From: from.Address, Group: group}
		if n.Tap != nil {
			n.Tap(packet)
		}
		for _, to := range n.nodes {
			if !isFor(to) || n.random.Float64() < n.Faults.Loss {
				continue
			}
			if n.launch(packet, to); n.random.Float64() < n.Faults.Duplication {
				n.launch(packet, to)
			}
		}
	}
}

func (n *Network) launch(packet medium.Packet, to *Node) {
	n.sent++
	arrival := n.now + n.Faults.Delay + time.Duration(n.random.Int64N(int64(n.Faults.Jitter)+1))
	heap.Push(&n.flights, &flight{arrival, n.sent, to, packet})
}

type flight struct {
	arrival time.Duration
	order   uint64
	to      *Node
	packet  medium.Packet
}

// flights is a heap, with the first to arrive on top.
type flights []*flight

func (f flights) Len() int      { return len(f) }
func (f flights) Swap(i, j int) { f[i], f[j] = f[j], f[i] }
func (f *flights) Push(x any)   { *f = append(*f, x.(*flight)) }

func (f flights) Less(i, j int) bool {
	return f[i].arrival < f[j].arrival || f[i].arrival == f[j].arrival && f[i].order < f[j].order
}

func (f *flights) Pop() any {
	last := (*f)[len(*f)-1]
	*f = slices.Delete(*f, len(*f)-1, len(*f)) // which lets go of the packet
	return last
}
