//go:build linux

package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/internal/table"
	"github.com/spillway/spillway/message"
)

// script is what a server of one system writes to a client with one subscription.
type script struct {
	dialect func(records bool) dialect
	opening []byte
	frame   func(*bodies, stamp) []byte
	refusal []byte
}

var scripts = map[string]script{
	nats: {
		func(records bool) dialect { return natsDialect{records} },
		[]byte("INFO {}\r\nPONG\r\nPING\r\n"),
		func(b *bodies, s stamp) []byte {
			topic, body := b.forPeer(s)
			return fmt.Appendf(nil, "MSG %s 1 %d\r\n%s\r\n", topic, len(body), body)
		},
		[]byte("-ERR 'Slow Consumer'\r\n"),
	},
	redis: {
		func(records bool) dialect { return redisDialect{records} },
		[]byte("*3\r\n$9\r\nsubscribe\r\n$10\r\nmd.x.S0010\r\n:1\r\n"),
		func(b *bodies, s stamp) []byte {
			topic, body := b.forPeer(s)
			return fmt.Appendf(nil, "*3\r\n$7\r\nmessage\r\n$%d\r\n%s\r\n$%d\r\n%s\r\n", len(topic), topic, len(body), body)
		},
		[]byte("-ERR max number of clients reached\r\n"),
	},
	centrifugo: {
		func(records bool) dialect { return centrifugoDialect{records} },
		[]byte("\x04\x08\x01\x32\x00\x00"), // a subscription's reply, and a ping
		func(b *bodies, s stamp) []byte {
			_, body := b.forPeer(s)
			push := appendField([]byte("\x08\x07"), pushPublication, appendField(nil, publicationData, body))
			return protowire.AppendBytes(nil, appendField(nil, replyPush, push))
		},
		[]byte("\x06\x08\x01\x12\x02\x08\x67"), // permission denied
	},
	spillway: {
		func(records bool) dialect { return streamDialect{records: records} },
		stream.Format{}.AppendSnapshotEnd(stream.Format{}.AppendOpen(nil, 200, 1, "md.x.S0010"), 1, true, fanout.Checkpoint{}),
		streamFrame,
		stream.Format{}.AppendGap(nil, 1, nil, 1, message.Overflow),
	},
}

func streamFrame(b *bodies, s stamp) []byte {
	var format stream.Format
	m := b.forSpillway(s)
	if m.Data != nil {
		return format.AppendDelivery(nil, 200, format.AppendEvent(nil, &message.Envelope{Opaque: true, Seq: 1, Body: m.Data}))
	}
	var state cache.State
	for _, field := range m.Fields {
		state.Slots = append(state.Slots, table.Slot{Field: field})
	}
	if s.seq() == 1 {
		return format.AppendDelivery(nil, 200, format.AppendImage(nil, &state, []int32{0, 1, 2}))
	}
	return format.AppendDelivery(nil, 200, format.AppendUpdate(nil, &state, []int32{0, 1, 2}, 0))
}

// The topic's number and the time are line ends in an opaque body, to mislead a parser that looks for one there.
const (
	scriptTopic = '\n'
	scriptDue   = time.Duration('\n'<<8 | '\r')
)

func (s script) play(fields int, sequence ...uint32) []byte {
	b := newBodies(&load{Topics: scriptTopic + 1, Fields: fields})
	data := append([]byte(nil), s.opening...)
	for _, seq := range sequence {
		data = append(data, s.frame(b, newStamp(scriptTopic, seq, scriptDue))...)
	}
	return data
}

func newScriptReader() *reader {
	return &reader{tally: &tally{now: scriptDue + 100}, ledger: newLedger([]int{scriptTopic}, scriptTopic+1), awaited: 1}
}

func TestParsersTakeInputCutAtEveryByte(t *testing.T) {
	for system, s := range scripts {
		for _, fields := range []int{0, 3, 30} {
			t.Run(fmt.Sprint(system, "/", fields), func(t *testing.T) {
				data, d := s.play(fields, 1, 2, 3), s.dialect(fields > 0)
				for cut := range len(data) + 1 {
					r := newScriptReader()
					first, err := d.parse(r, data[:cut:cut])
					require.NoError(t, err, "cut at %d", cut)
					require.LessOrEqual(t, first, cut)
					second, err := d.parse(r, data[first:])
					require.NoError(t, err, "cut at %d", cut)
					require.Equal(t, len(data), first+second)
					require.Equal(t, 3, r.deliveries)
					require.EqualValues(t, 3, r.latency.counts[100])
					require.Zero(t, r.awaited)
				}
			})
		}
	}
}

func TestParsersFailOnLossDisorderAndRefusal(t *testing.T) {
	for system, s := range scripts {
		for _, fields := range []int{0, 3} {
			for _, sequence := range [][]uint32{{2}, {1, 3}, {1, 1}, {1, 3, 2}} {
				_, err := s.dialect(fields > 0).parse(newScriptReader(), s.play(fields, sequence...))
				require.ErrorContains(t, err, "missing or out of order", "%s: %v", system, sequence)
			}
		}
		_, err := s.dialect(false).parse(newScriptReader(), s.refusal)
		require.Error(t, err, system)
	}
}

func TestStreamReaderRenewsCreditAtHalfUnlessStalled(t *testing.T) {
	var d streamDialect
	data := scripts[spillway].play(0, 1)
	half := uint64(stream.MaxWindow / 2)
	renewal := func(consumed uint64, stalled bool) []byte {
		r := newScriptReader()
		r.limit, r.consumed, r.stalled = stream.MaxWindow, consumed-uint64(len(data)), stalled
		_, err := d.parse(r, data)
		require.NoError(t, err)
		return r.out
	}
	require.Empty(t, renewal(half-1, false))
	require.Equal(t, stream.AppendNumber(nil, stream.TypeCredit, half+stream.MaxWindow), renewal(half, false))
	require.Empty(t, renewal(half, true))
}

func TestParsersDoNotAllocate(t *testing.T) {
	for system, s := range scripts {
		for _, fields := range []int{0, 3} {
			data, d, r := s.play(fields, 1, 2, 3), s.dialect(fields > 0), newScriptReader()
			require.Zero(t, testing.AllocsPerRun(10, func() {
				clear(r.ledger.last)
				_, _ = d.parse(r, data)
			}), system)
			require.Equal(t, 33, r.deliveries)
		}
	}
}
