package sim

import (
	"time"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/publisher"
	"github.com/spillway/spillway/internal/bus/receiver"
	"github.com/spillway/spillway/message"
)

// Publisher is a node that publishes. Its writes take no time, so the rate limit does not hold
// them back. They share packets until the network next runs, or until Flush.
type Publisher struct {
	*Node
	core    *publisher.Publisher
	written bool
}

// Publisher starts a publisher.
func (n *Network) Publisher() *Publisher { return n.Standby("", 0) }

// Standby starts one of the publishers of a source.
func (n *Network) Standby(source string, priority uint8) *Publisher {
	p := &Publisher{Node: n.addNode()}
	p.machine, p.core = p, publisher.New(n.Settings, p.Node, n.random, n.now)
	if p.core.Epoch = epoch.UnixNano(); source != "" {
		p.core.JoinSource(source, priority, n.now)
	}
	p.tick()
	return p
}

// Origin returns the origin of the publisher's messages.
func (p *Publisher) Origin() message.Origin { return p.core.Origin }

// Publish writes a message.
func (p *Publisher) Publish(m *message.Message) error {
	p.written = true
	return p.core.Publish(p.core.Author, m, p.network.now)
}

// MarkStale marks the values that match a pattern as stale.
func (p *Publisher) MarkStale(pattern string) error { return p.mark(pattern, message.SourceDown) }

// MarkLive marks the values that match a pattern as live.
func (p *Publisher) MarkLive(pattern string) error { return p.mark(pattern, message.Live) }

func (p *Publisher) mark(pattern string, cause message.Cause) error {
	p.written = true
	marking, err := p.core.StartMarking(pattern, cause)
	for err == nil && !marking.Done() {
		err = p.core.Mark(marking, p.network.now)
	}
	return err
}

// Flush sends what has been written.
func (p *Publisher) Flush() { p.core.Flush(p.network.now) }

// Close begins to close the publisher, which lingers as the network runs.
func (p *Publisher) Close() { p.core.Close(p.network.now) }

// Closed reports whether the publisher has finished lingering.
func (p *Publisher) Closed() bool { return p.core.Closed() }

// Stats returns the publisher's counts.
func (p *Publisher) Stats() publisher.Stats { return p.core.Stats() }

func (p *Publisher) receive(packet medium.Packet) {
	if err := p.core.Receive(packet, p.network.now); err != nil {
		p.Errors = append(p.Errors, err)
	}
}

func (p *Publisher) tick() {
	p.written = false
	if p.core.Tick(p.network.now); p.core.Closed() {
		p.Kill()
	}
}

func (p *Publisher) due() time.Duration {
	if p.written {
		return p.network.now
	}
	return p.core.Deadline(p.network.now)
}

// Receiver is a node that receives.
type Receiver struct {
	*Node
	core *receiver.Receiver
	read bool
}

// Receiver starts a receiver of the groups that the patterns need. It passes its input to yield.
func (n *Network) Receiver(patterns []string, yield func(input.Input)) *Receiver {
	r := &Receiver{Node: n.addNode()}
	report := func(err error) { r.Errors = append(r.Errors, err) }
	r.core = receiver.New(n.Settings, patterns, receiver.Ports{Out: r.Node, Yield: yield, Report: report, Random: n.random}, n.now)
	r.machine, r.groups = r, n.Settings.Groups.Needed(patterns)
	return r
}

// Refresh asks every source for a refresh.
func (r *Receiver) Refresh() { r.core.Refresh() }

// Stats returns the receiver's counts.
func (r *Receiver) Stats() receiver.Stats { return r.core.Stats() }

func (r *Receiver) receive(packet medium.Packet) {
	r.read = true
	r.core.Receive(packet, r.network.now)
}

func (r *Receiver) tick() {
	r.read = false
	r.core.Tick(r.network.now)
}

func (r *Receiver) due() time.Duration {
	if r.read {
		return r.network.now
	}
	return r.core.Deadline()
}
