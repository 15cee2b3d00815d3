package publisher

import (
	"math"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/message"
)

// JoinSource makes the publisher one of those that share a name. It comes after Epoch is set, and before the first write.
func (p *Publisher) JoinSource(name string, priority uint8, now time.Duration) {
	// Of equals the lower origin wins. With the second of its start in front, one that restarts causes no switch.
	started := p.Epoch + int64(now)
	p.Origin = message.Origin(started/int64(time.Second))<<32 | p.Origin&math.MaxUint32
	p.source = message.Extensions("").WithSource(name, priority)
	p.announcement = message.Envelope{
		Kind: message.Image, Topic: []byte(message.SourceTopic(name, p.Origin)), Origin: p.Origin, Time: started, Extensions: []byte(p.source),
	}
	p.declare(message.Live, now)
}

// declare gives the whole publisher a status, on every group since a receiver may have joined any.
func (p *Publisher) declare(cause message.Cause, now time.Duration) {
	p.announcement.Seq++
	p.announcement.Stale = cause
	for _, g := range p.groups {
		p.Live.Spend(p.announce(g, now), now)
	}
}

func (p *Publisher) announce(g *group, now time.Duration) (cost int) {
	if p.source == "" {
		return 0
	}
	p.block = p.announcement.Append(append(p.block[:0], block.Message))
	return g.Append(p.block, now)
}
