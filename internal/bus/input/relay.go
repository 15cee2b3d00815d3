package input

import (
	"encoding/binary"

	"github.com/spillway/spillway/message"
)

// What a relay makes of its upstream server's stream, beside Message for events and updates.
const (
	// Chosen is a Message of state that replaces that of all other origins: the upstream has picked the winner.
	Chosen Kind = iota + 48
	// Evicted holds a topic whose state is no longer supplied.
	Evicted
	// Denied holds a topic that the relay may no longer have.
	Denied
	// Swept forgets the origins of events that have sent none since it last came.
	Swept
	// Supplied holds a [Supply].
	Supplied
	// Missed holds a [Loss].
	Missed
)

// Supply is news of an order for a pattern.
type Supply struct {
	Order    uint64
	Complete bool // no topic is missing
	Denied   bool
	Ended    bool
}

// Append appends the payload.
func (s Supply) Append(dst []byte) []byte {
	dst, _ = binary.Append(dst, binary.LittleEndian, s) // it has a fixed size
	return dst
}

// ReadSupply decodes what [Supply.Append] made.
func ReadSupply(payload []byte) (s Supply) {
	_, _ = binary.Decode(payload, binary.LittleEndian, &s)
	return s
}

// Loss is a gap that the upstream has reported.
type Loss struct {
	Name  string // a topic, or without a count a pattern
	Count uint64
	Cause message.Cause
	Ticks bool // they were changes of state
}

// Append appends the payload.
func (l Loss) Append(dst []byte) []byte {
	dst = append(binary.LittleEndian.AppendUint64(dst, l.Count), byte(l.Cause), 0)
	if l.Ticks {
		dst[len(dst)-1] = 1
	}
	return append(dst, l.Name...)
}

// ReadLoss decodes what [Loss.Append] made.
func ReadLoss(payload []byte) Loss {
	return Loss{string(payload[10:]), binary.LittleEndian.Uint64(payload), message.Cause(payload[8]), payload[9] != 0}
}
