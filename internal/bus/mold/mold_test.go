package mold_test

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/mold"
	"github.com/spillway/spillway/message/wire"
)

var session = mold.Session([]byte("SESSION001"))

func packet(seq uint64, count uint16, blocks ...string) []byte {
	data := mold.Header{Session: session, Seq: seq, Count: count}.Append(nil)
	for _, block := range blocks {
		data = append(mold.AppendLength(data, len(block)), block...)
	}
	return data
}

func TestAPacketHasTheExchangesLayout(t *testing.T) {
	want := strings.ReplaceAll("53455353494f4e303031 0000000000000102 0002 0001 61 0002 6263", " ", "")
	assert.Equal(t, want, hex.EncodeToString(packet(258, 2, "a", "bc")))
}

func TestAHeaderAloneIsAHeartbeatAnEndOrARequest(t *testing.T) {
	for count, isRequest := range map[uint16]bool{0: false, mold.EndOfSession: false, 1: true, mold.MaxCount: true} {
		p, err := mold.Decode(packet(9, count))
		require.NoError(t, err)
		assert.Equal(t, isRequest, p.IsRequest())
		assert.Equal(t, uint64(9), p.End())
	}
}

func TestErrorsNameThePlaceAndTheCause(t *testing.T) {
	for want, data := range map[string][]byte{
		"packet header at byte 3: cut short":                               []byte("SES"),
		"sequence number at byte 10: 0 is out of range":                    packet(0, 0),
		"sequence number at byte 10: 18446744073709551615 is out of range": packet(1<<64-1, 1, "a"),
		"block count at byte 18: says 3, but 2 follow":                     packet(1, 3, "a", "b"),
		"block count at byte 18: says 0, but 1 follow":                     packet(1, 0, "a"),
		"block 2 at byte 23: cut short":                                    packet(1, 2, "a", "bc")[:26],
	} {
		_, err := mold.Decode(data)
		assert.EqualError(t, err, want)
	}
}

func TestAPacketCutAtAnyByteYieldsNoBlocks(t *testing.T) {
	whole := packet(5, 3, "one", "", "three")
	for size := range whole {
		p, err := mold.Decode(whole[:size])
		assert.Empty(t, p.Blocks)
		if size == mold.HeaderSize {
			assert.True(t, p.IsRequest(), "which a receiver refuses")
		} else {
			assert.ErrorAs(t, err, new(*wire.Error), "cut at %d", size)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(packet(5, 3, "one", "", "three"))
	f.Add(packet(0, 1, "a"))
	f.Add(packet(7, mold.EndOfSession))
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := mold.Decode(data)
		if err != nil {
			require.ErrorAs(t, err, new(*wire.Error))
			return
		}
		again, end := p.Append(nil), p.Seq
		for rest := p.Blocks; len(rest) > 0; end++ {
			var block []byte
			block, rest = rest.Cut()
			again = append(mold.AppendLength(again, len(block)), block...)
		}
		require.Equal(t, data, again)
		require.Equal(t, end, p.End())
	})
}
