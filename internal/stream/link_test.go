package stream

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/message"
)

// linkFrames returns a random run of all that a link carries on its channels.
func linkFrames(random *rand.Rand) (frames []byte) {
	var f LinkFormat
	for range 1 + random.IntN(20) {
		channel, numbers := uint32(1+random.IntN(3)<<16), []int64{0, 1, -1, random.Int64(), math.MaxInt64, math.MinInt64}
		record := message.Record{
			{Name: "size", Value: message.Int(numbers[random.IntN(6)])}, {Name: "bid", Value: message.Dec(numbers[random.IntN(6)], -2)},
			{Name: "venue", Value: message.String("xnas")},
		}
		s := &cache.State{Origin: message.Origin(random.Uint64()), Seq: 1 + random.Uint64N(1000), Time: random.Int64(), Stale: message.Cause(random.IntN(2))}
		s.Extensions = []message.Extensions{"", s.Extensions.WithLasting()}[random.IntN(2)]
		s.SetRecord(record.Append(nil))
		event := &message.Envelope{Kind: message.Event, Origin: s.Origin, Seq: s.Seq + 5, Base: uint64(random.IntN(2)), Body: record.Append(nil)}
		frames = f.AppendOpen(frames, channel, 1, "md.A")
		for _, body := range [][]byte{
			f.AppendImage(nil, s, []int32{0, 1, 2}), f.AppendSame(nil, s), f.AppendEvent(nil, event), f.AppendPosition(nil, event, true), f.AppendDelete(nil, s),
		} {
			frames = AppendOnChannel(frames, channel, body)
		}
	}
	return frames
}

func TestPackingChangesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var packer Packer
	var unpacker Unpacker
	for range 300 {
		frames := linkFrames(random)
		var packed Frame
		_, err := packed.Read(packer.Pack(frames), math.MaxInt32)
		require.NoError(t, err)
		unpacked, err := unpacker.Unpack(packed.Payload, math.MaxInt32)
		require.NoError(t, err)
		require.Equal(t, frames, unpacked)
	}
}

type discarding struct{}

func (discarding) Open(string, *Tag) error                        { return nil }
func (discarding) Take(input.Kind, *message.Envelope, *Tag) error { return nil }
func (discarding) Gap([]string, message.Cause)                    {}
func (discarding) Stage(uint64, Stage, []string)                  {}
func (discarding) Checkpoint(uint64, uint64)                      {}

func FuzzLink(f *testing.F) {
	f.Add(linkFrames(rand.New(rand.NewPCG(1, 2))))
	f.Add((&Advert{Node: 1, Site: "a", Edges: []Edge{{2, 1, []string{"md.>"}}}}).Append((&Peer{Version: Version, Site: "a"}).Append(nil)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if converted, err := new(guesses).convert(data, false); err == nil {
			restored, err := new(guesses).convert(slices.Clone(converted), true)
			require.NoError(t, err)
			again, _ := new(guesses).convert(restored, false)
			require.Equal(t, converted, again)
		}
		_, _ = new(guesses).convert(data, true)
		reader := LinkReader{Taker: discarding{}}
		for frame := (Frame{}); ; {
			size, _ := frame.Read(data, len(data))
			if reader.Warm(data); size == 0 {
				return
			}
			_, _ = ReadPeer(frame.Payload)
			_, _ = ReadAdvert(frame.Payload)
			_ = reader.Apply(&frame)
			data = data[size:]
		}
	})
}
