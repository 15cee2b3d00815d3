package stream

import (
	"encoding/binary"
	"errors"

	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

// The tables have a fixed size. Channels or slots that share an entry only guess worse.
const guessBits = 16

// guesses replaces the numbers in message frames by their differences from the last like them. A compressor
// finds repeated bytes, and a price that moves by a tick or a time that moves at all has few of those.
type guesses struct {
	time     uint64
	channels []struct{ origin, seq uint64 }
	values   []uint64
	out      []byte
}

// convert returns whole frames with differences for numbers, or the reverse. They are valid until the next call.
func (g *guesses) convert(frames []byte, restore bool) ([]byte, error) {
	if g.values == nil {
		g.channels, g.values = make([]struct{ origin, seq uint64 }, 1<<guessBits), make([]uint64, 1<<guessBits)
	}
	out := g.out[:0]
	for frame := (Frame{}); len(frames) > 0; {
		size, err := frame.Read(frames, len(frames))
		if size == 0 {
			return nil, errors.Join(errors.New("a packed frame ends within another"), err)
		}
		if !frame.Type.IsMessage() {
			out = append(out, frames[:size]...)
		} else if out, err = g.convertMessage(out, &frame, restore); err != nil {
			return nil, err
		}
		frames = frames[size:]
	}
	g.out = out
	return out, nil
}

func (g *guesses) convertMessage(dst []byte, frame *Frame, restore bool) ([]byte, error) {
	r, t := wire.NewReader(frame.Payload), frame.Type
	kind, last := message.Kind(t&kindMask), &g.channels[frame.Channel%(1<<guessBits)]
	dst, start := begin(dst, frame.Channel, t)
	if kind != message.Update {
		dst = convertFixed(dst, &r, &last.origin, restore)
	}
	dst = convertFixed(dst, &r, &g.time, restore)
	if restore {
		last.seq += uint64(r.Varint("sequence"))
		dst = binary.AppendUvarint(dst, last.seq)
	} else {
		seq := r.Uvarint("sequence")
		dst, last.seq = binary.AppendVarint(dst, int64(seq-last.seq)), seq
	}
	if t&flagStale != 0 {
		dst = append(dst, r.Byte("cause"))
	}
	if t&flagExtensions != 0 {
		dst = wire.AppendBytes(dst, r.Bytes("extensions"))
	}
	if kind != message.Event && t&flagOpaque == 0 {
		dst = g.convertSlots(dst, &r, frame.Channel, restore)
	}
	return end(append(dst, r.Rest()...), start), r.Err()
}

func convertFixed(dst []byte, r *wire.Reader, last *uint64, restore bool) []byte {
	if restore {
		*last += uint64(r.Varint("difference"))
		return binary.BigEndian.AppendUint64(dst, *last)
	}
	number := r.Uint64("number")
	dst, *last = binary.AppendVarint(dst, int64(number-*last)), number
	return dst
}

func (g *guesses) convertSlots(dst []byte, r *wire.Reader, channel uint32, restore bool) []byte {
	const spread = 97 // more than the slots of most records
	for previous := uint64(0); r.More(); {
		var key uint64
		if restore {
			key = previous + uint64(r.Varint("slot"))
			dst = binary.AppendUvarint(dst, key)
		} else {
			key = r.Uvarint("slot")
			dst = binary.AppendVarint(dst, int64(key-previous))
		}
		if previous = key; key&1 != 0 {
			dst = wire.AppendBytes(dst, r.Bytes("field name"))
		}
		if !r.More() || !message.IsVarint(r.Peek()[0]) {
			dst = append(dst, message.SkipValue(r)...)
			continue
		}
		dst = append(dst, r.Byte("value"))
		last, number := &g.values[(uint64(channel)*spread+key>>1)%(1<<guessBits)], uint64(r.Varint("number"))
		if restore {
			*last += number
			number = *last
		} else {
			number, *last = number-*last, number
		}
		dst = binary.AppendVarint(dst, int64(number))
	}
	return dst
}
