package sim_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/mold"
	"github.com/spillway/spillway/internal/bus/sim"
	"github.com/spillway/spillway/message"
)

// conversation has a receiver join late, lose a packet and get a fragmented refresh. It returns every packet of that.
func conversation(t testing.TB, network *sim.Network) (*sim.Publisher, *sim.Receiver, []medium.Packet) {
	var packets []medium.Packet
	network.Settings.PacketSize = 512
	network.Tap = func(packet medium.Packet) { packets = append(packets, packet) }
	p := network.Publisher()
	require.NoError(t, p.Publish(&message.Message{Topic: "large", Kind: message.Image, Data: make([]byte, 600)}))
	require.NoError(t, p.Publish(&message.Message{Topic: "trades", Kind: message.Event}))
	network.Run(20 * time.Millisecond)
	r := network.Receiver([]string{">"}, func(input.Input) {})
	r.Drop = dropFirst(1, isData)
	network.Run(50 * time.Millisecond)
	require.NotZero(t, p.Stats().Repaired.Packets)
	network.Tap = nil
	return p, r, packets
}

func TestEveryPacketCutAtEveryByteIsCountedAndHarmsNothing(t *testing.T) {
	network := sim.New(1)
	p, r, packets := conversation(t, network)
	w := watch(t, network, "trades")
	network.Run(time.Second)
	toReceiver, toPublisher := 0, 0
	for _, packet := range packets {
		for size := range packet.Data {
			if cut := [][]byte{packet.Data[:size]}; packet.From == p.Address {
				p.SendTo(w.Address, cut)
				toReceiver++
			} else {
				r.SendTo(p.Address, cut)
				toPublisher++
			}
		}
	}
	sendEvents(t, p, 0, 10)
	network.Run(time.Second)
	assert.Equal(t, []int{toReceiver, toPublisher}, []int{int(w.Stats().Malformed), int(p.Stats().Malformed)})
	assert.Equal(t, []int{toReceiver, toPublisher}, []int{len(w.Errors), len(p.Errors)})
	assert.EqualError(t, w.Errors[3], "packet from 10.0.0.1:7000: packet header at byte 3: cut short")
	assert.Equal(t, upTo(10), w.events)
	assert.Equal(t, []string{synced}, w.news())
}

func stream(seq uint64, blocks ...[]byte) [][]byte {
	data := mold.Header{Session: mold.Session([]byte("SESSION001")), Seq: seq, Count: uint16(len(blocks))}.Append(nil)
	for _, b := range blocks {
		data = append(mold.AppendLength(data, len(b)), b...)
	}
	return [][]byte{data}
}

func TestABlockThatCannotBeReadIsAGap(t *testing.T) {
	first := func(size int) []byte { return append(block.AppendFirstFragment(nil, size), block.Message) }
	for want, blocks := range map[string][][]byte{
		"a message has 2000000 bytes; the limit (MaxMessage) is 1048576": {first(2_000_000), {block.NextFragment, 0}},
		"a fragmented block starts before the last is whole":             {first(9), first(9)},
		"the fragments of a block pass its size of 2 bytes":              {first(2), {block.NextFragment, 1, 2}},
		"has an empty segment": {{block.RefreshStart, '.'}},
	} {
		network := sim.New(2)
		var kinds []input.Kind
		r := network.Receiver([]string{">"}, func(in input.Input) { kinds = append(kinds, in.Kind) })
		unknownType := []byte{block.Padding + 1, 0}
		network.Receiver(nil, nil).SendAll(0, stream(1, append(blocks, unknownType, []byte{block.Message})...))
		network.Run(time.Millisecond)
		require.Len(t, r.Errors, 1)
		assert.ErrorContains(t, r.Errors[0], `of session "SESSION001" from 10.0.0.2:7000: `)
		assert.ErrorContains(t, r.Errors[0], want)
		assert.Equal(t, []input.Kind{input.Opened, input.Gap, input.Message}, kinds)
	}
}

// fuzzPackets offers the packets of a conversation in pairs.
func fuzzPackets(f *testing.F, test func(t *testing.T, first, second []byte)) {
	_, _, packets := conversation(f, sim.New(1))
	for at := range packets[1:] {
		f.Add(packets[at].Data, packets[at+1].Data)
	}
	f.Fuzz(test)
}

func FuzzRequests(f *testing.F) {
	fuzzPackets(f, func(t *testing.T, first, second []byte) {
		network := sim.New(1)
		p, r, _ := conversation(t, network)
		w := watch(t, network, "trades")
		r.SendTo(p.Address, [][]byte{first, second})
		w.Drop = dropFirst(1, isData)
		sendEvents(t, p, 0, 3)
		network.Run(time.Second)
		require.Equal(t, upTo(3), w.events)
		require.Equal(t, []string{synced}, w.news())
	})
}

// Whatever one publisher sends, another's messages arrive, and what was kept of the first is released.
func FuzzStream(f *testing.F) {
	fuzzPackets(f, func(t *testing.T, first, second []byte) {
		network := sim.New(99)
		sources := map[input.Source][]input.Kind{}
		r := network.Receiver([]string{">"}, func(in input.Input) { sources[in.Source] = append(sources[in.Source], in.Kind) })
		good := network.Publisher()
		network.Run(time.Millisecond)
		bad := network.Receiver(nil, func(input.Input) {})
		bad.SendAll(0, [][]byte{first, second})
		bad.SendTo(r.Address, [][]byte{first, second})
		sendEvents(t, good, 0, 2)
		good.Close()
		network.Run(70 * time.Second)
		require.Equal(t, []input.Kind{input.Opened, input.Message, input.Message, input.Ended}, sources[1])
		require.Zero(t, r.Stats().Sessions)
		require.Zero(t, r.Stats().Buffered)
		for source, kinds := range sources {
			last := kinds[len(kinds)-1]
			require.True(t, source == 0 || slices.Contains([]input.Kind{input.Ended, input.Abandoned}, last), "%v", kinds)
		}
	})
}

func TestAForwarderWithoutASteadyTermIsMalformed(t *testing.T) {
	for _, terms := range [][]uint64{{0}, {1, 2}} {
		network := sim.New(1)
		w, sender := watch(t, network, ">"), network.Receiver([]string{">"}, func(input.Input) {})
		header := mold.Header{Session: mold.Session([]byte("+forwarder")), Seq: mold.First, Count: uint16(len(terms))}
		packet := header.Append(nil)
		for _, term := range terms {
			carrier := block.Carriage{Site: 1, Term: term}.Append(nil)
			packet = append(mold.AppendLength(packet, len(carrier)), carrier...)
		}
		header.Seq, header.Count = header.Seq+uint64(len(terms)), mold.EndOfSession
		sender.SendAll(0, [][]byte{packet, header.Append(nil)})
		network.Run(time.Second)
		w.cache.Tick(network.Now())
		require.Len(t, w.Errors, 1)
		require.ErrorContains(t, w.Errors[0], "term")
	}
}
