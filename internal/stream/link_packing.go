package stream

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/spillway/spillway/message/wire"
)

// All the packed frames of one direction are one zstd stream, so a short one gains from those before it.
const packingWindow = 1 << 20

// Packer compresses runs of whole frames. The zero value is ready for use.
type Packer struct {
	encoder *zstd.Encoder
	packed  bytes.Buffer
	frame   []byte
	guesses guesses
}

// Pack returns one frame, which is valid until the next call.
func (p *Packer) Pack(frames []byte) []byte {
	if p.encoder == nil { // the options are constant, and a buffer takes every write
		p.encoder, _ = zstd.NewWriter(&p.packed, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(packingWindow),
			zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false))
	}
	p.packed.Reset()
	frames, _ = p.guesses.convert(frames, false) // this gateway wrote them
	_, _ = p.encoder.Write(frames)
	_ = p.encoder.Flush()
	frame, start := begin(p.frame[:0], 0, TypePacked)
	p.frame = end(append(wire.AppendUvarints(frame, uint64(len(frames))), p.packed.Bytes()...), start)
	return p.frame
}

// Unpacker reverses a [Packer]. The zero value is ready for use.
type Unpacker struct {
	decoder *zstd.Decoder
	packed  bytes.Reader
	frames  []byte
	guesses guesses
}

// Unpack returns the frames in a payload, which are valid until the next call.
func (u *Unpacker) Unpack(payload []byte, limit int) ([]byte, error) {
	r := wire.NewReader(payload)
	size := int(readBelow(&r, "unpacked size", uint64(limit)+1))
	if u.packed.Reset(r.Rest()); r.Err() != nil {
		return nil, r.Err()
	}
	if u.decoder == nil { // with a concurrency of 1 it starts no goroutine, and reads no further than it must
		u.decoder, _ = zstd.NewReader(&u.packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(packingWindow), zstd.WithDecoderLowmem(false))
	}
	u.frames = slices.Grow(u.frames[:0], size)[:size]
	if _, err := io.ReadFull(u.decoder, u.frames); err != nil {
		return nil, fmt.Errorf("packed frame: %w", err)
	}
	if u.packed.Len() > 0 {
		return nil, errors.New("packed frame holds more than it says")
	}
	return u.guesses.convert(u.frames, true)
}
