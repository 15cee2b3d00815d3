package demo

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/spillway/spillway/message"
)

func TestReadersAgreeOnValuesHoweverTheyCameByThem(t *testing.T) {
	bid, ask := message.Field{Name: "bid", Value: message.Int(1)}, message.Field{Name: "ask", Value: message.Int(2)}
	give := func(r *reader, seq uint64, fields ...message.Field) {
		r.handle(&message.Delivery{Message: message.Message{Topic: "md.A", Kind: message.Image, Seq: seq, Fields: fields}})
	}
	fast, slow := newReader("fast"), newReader("slow")
	give(fast, 1, bid)
	give(slow, 1, bid)
	give(fast, 2, ask)
	give(fast, 3, ask, bid)
	assert.False(t, fast.holdsSameAs(slow))
	give(slow, 3, bid, ask)
	assert.True(t, fast.holdsSameAs(slow))
	assert.Equal(t, []uint64{3, 0, 2, 1}, []uint64{fast.total.updates, fast.total.merged, slow.total.updates, slow.total.merged})
}
