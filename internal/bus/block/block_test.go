package block_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/mold"
)

// recode decodes a block and encodes it again.
func recode(data []byte) ([]byte, error) {
	switch payload := data[1:]; data[0] {
	case block.JoinRequest:
		join, err := block.DecodeJoin(payload)
		return join.Append(nil), err
	case block.JoinAnswer:
		welcome, err := block.DecodeWelcome(payload)
		return welcome.Append(nil), err
	case block.RefreshRequest:
		refresh, err := block.DecodeRefresh(payload)
		return refresh.Append(nil), err
	case block.FirstFragment:
		size, first, err := block.DecodeFirstFragment(payload)
		return append(block.AppendFirstFragment(nil, int(size)), first...), err
	}
	return data, nil
}

// Nothing can be cut from any of these and leave a valid block.
var shortest = [][]byte{
	block.Join{Listened: time.Hour}.Append(nil),
	block.Welcome{Join: block.Join{Listened: time.Second}, Start: 300}.Append(nil),
	block.Welcome{Start: 1, Gone: true}.Append(nil),
	block.Refresh{From: 1 << 40, Patterns: block.Everything()}.Append(nil),
	append(block.AppendFirstFragment(nil, 70_000), block.Message),
}

func TestBlocksSurviveEncodingAndAreRefusedIfCutAtAnyByte(t *testing.T) {
	for _, whole := range shortest {
		again, err := recode(whole)
		require.NoError(t, err)
		assert.Equal(t, whole, again)
		for size := 1; size < len(whole); size++ {
			_, err := recode(whole[:size])
			assert.Error(t, err, "%x cut at %d", whole, size)
		}
	}
}

func TestErrorsNameThePlaceAndTheCause(t *testing.T) {
	for want, data := range map[string][]byte{
		"start at byte 2: 0 is out of range":                      block.Welcome{}.Append(nil),
		"time listened at byte 10: 18446744073709551615 is out":   block.Join{Listened: -1}.Append(nil),
		`"a.>.b" has a misplaced wildcard`:                        block.Refresh{From: 1, Patterns: block.Patterns{"a", "a.>.b"}}.Append(nil),
		"size of a fragmented block at byte 1: 0 is out of range": block.AppendFirstFragment(nil, 0),
		"fragmented block at byte 1: is itself a fragment":        append(block.AppendFirstFragment(nil, 9), block.NextFragment),
		"fragmented block at byte 1: has version 2, not 1":        append(block.AppendFirstFragment(nil, 9), 0x40),
	} {
		_, err := recode(data)
		assert.ErrorContains(t, err, want)
	}
	for want, data := range map[string][]byte{"block at byte 20: is empty": nil, "block at byte 20: has version 2, not 1": {0x40}} {
		_, err := block.Decode(mold.AppendUnsequenced(nil, mold.Session{}, data))
		assert.EqualError(t, err, want)
	}
}

func FuzzBlock(f *testing.F) {
	for _, data := range shortest {
		f.Add(data[0], data[1:])
	}
	f.Fuzz(func(t *testing.T, kind byte, payload []byte) {
		if once, err := recode(append([]byte{kind}, payload...)); err == nil {
			twice, err := recode(once)
			require.NoError(t, err)
			require.Equal(t, once, twice)
		}
	})
}
