package wan

import (
	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

// pending is the inputs that a feed has yet to apply. Most of a message's cost is
// waiting for its topic's memory, so they go to the engine in runs, which wait together.
type pending struct {
	inputs []input.Input
	bytes  []byte // their payloads
	topics [fanout.RunLength]*cache.Topic
	tags   [fanout.RunLength]*stream.Tag // of those that a link has brought, which remember their topics
}

// A run ends early at this size, so that it stays in the processor's cache.
const pendingBytes = 32 << 10

// add takes an input whose payload has been appended to the feed's pending bytes.
func (f *feed) add(source input.Source, kind input.Kind, bytes []byte, tag *stream.Tag) {
	p, at := &f.pending, len(f.pending.inputs)
	if p.tags[at], p.topics[at] = tag, nil; tag != nil {
		p.topics[at] = tag.Topic
	}
	p.inputs, p.bytes = append(p.inputs, input.Input{Source: source, Kind: kind, Payload: bytes[len(p.bytes):]}), bytes
	if len(p.inputs) == fanout.RunLength || len(bytes) >= pendingBytes {
		f.catchUp()
	}
}

// catchUp applies what is pending. It comes before anything else that touches the engine.
func (f *feed) catchUp() {
	p := &f.pending
	f.engine.ApplyRun(p.inputs, p.topics[:len(p.inputs)], f.g.now, f.refused)
	for at, tag := range p.tags[:len(p.inputs)] {
		if tag != nil && tag.Topic != p.topics[at] {
			tag.Topic = p.topics[at]
		}
	}
	if p.inputs, p.bytes = p.inputs[:0], p.bytes[:0]; cap(p.bytes) > 4*pendingBytes {
		*p = pending{}
	}
}

func (f *feed) refused(in input.Input, err error) {
	if malformed := new(message.Envelope).Decode(in.Payload); malformed != nil && f.intake != nil {
		f.intake.fault = malformed
	} else {
		f.g.warn("a message was not taken", "site", f.site, "error", err)
	}
}

// apply gives the engine an input of the feed's own making, at once.
func (f *feed) apply(kind input.Kind, payload []byte) {
	f.add(farSource, kind, append(f.pending.bytes, payload...), nil)
	f.catchUp()
}
