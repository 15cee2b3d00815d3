package transport

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
	"github.com/stretchr/testify/require"
)

// masked is a client's frame, as another encoder writes it.
func masked(op ws.OpCode, fin bool, payload []byte) []byte {
	return ws.MustCompileFrame(ws.MaskFrameWith(ws.NewFrame(op, fin, payload), [4]byte{1, 2, 3, 4}))
}

// pattern returns bytes in which any that are lost, repeated or moved show.
func pattern(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(i ^ i>>8 ^ i>>16)
	}
	return data
}

const testMaxFrame = 1 << 17

type decoded struct {
	stream, pong []byte
	end          *CloseError
}

func decodePieces(pieces ...[]byte) (got decoded) {
	d := decoder{maxFrame: testMaxFrame, state: ws.StateServerSide}
	for _, piece := range pieces {
		var stream []byte
		stream, got.end = d.decode(slices.Clone(piece))
		if got.stream, got.pong = append(got.stream, stream...), d.pong; got.end != nil {
			break
		}
	}
	return got
}

var conversation = slices.Concat(
	masked(ws.OpBinary, false, []byte("one ")), masked(ws.OpPing, true, []byte("old")), masked(ws.OpContinuation, false, nil),
	masked(ws.OpPing, true, []byte("new")), masked(ws.OpContinuation, true, []byte("two ")), masked(ws.OpPong, true, []byte("x")),
	masked(ws.OpBinary, true, pattern(300)), masked(ws.OpClose, true, ws.NewCloseFrameBody(ws.StatusGoingAway, "bye")),
	masked(ws.OpBinary, true, []byte("too late")),
)

func TestFramesCutAtEveryByte(t *testing.T) {
	want := decoded{append([]byte("one two "), pattern(300)...), []byte("new"), &CloseError{ws.StatusGoingAway, "bye", true}}
	for cut := range len(conversation) + 1 {
		require.Equal(t, want, decodePieces(conversation[:cut], conversation[cut:]), cut)
	}
	require.Equal(t, want, decodePieces(slices.Collect(slices.Chunk(conversation, 1))...))
}

func TestEachFormOfLength(t *testing.T) {
	for _, size := range []int{1, 125, 126, 127, 65535, 65536, testMaxFrame} {
		data := pattern(size)
		require.Equal(t, decoded{stream: data}, decodePieces(slices.Collect(slices.Chunk(masked(ws.OpBinary, true, data), 3))...), size)
		require.Equal(t, ws.MustCompileFrame(ws.NewBinaryFrame(data)), append(appendHeader(nil, ws.OpBinary, size, false), data...), size)
	}
}

var badFrames = map[string]struct {
	input  []byte
	code   ws.StatusCode
	reason string
}{
	"text":               {masked(ws.OpText, true, []byte("hi"))[:2], ws.StatusUnsupportedData, "binary"},
	"oversized":          {masked(ws.OpBinary, true, pattern(testMaxFrame+1))[:10], ws.StatusMessageTooBig, "131073 bytes is over the limit of 131072"},
	"negative length":    {append([]byte{0x82}, bytes.Repeat([]byte{0xff}, 9)...), ws.StatusMessageTooBig, "over the limit"},
	"unmasked":           {ws.MustCompileFrame(ws.NewBinaryFrame(nil)), ws.StatusProtocolError, "must be masked"},
	"compressed":         {[]byte{0xc2, 0x80}, ws.StatusProtocolError, "rsv"},
	"reserved code":      {[]byte{0x83, 0x80}, ws.StatusProtocolError, "reserved"},
	"long ping":          {masked(ws.OpPing, true, pattern(126))[:2], ws.StatusProtocolError, "control"},
	"fragmented ping":    {masked(ws.OpPing, false, nil), ws.StatusProtocolError, "control"},
	"stray continuation": {masked(ws.OpContinuation, true, nil), ws.StatusProtocolError, "continuation"},
	"unfinished message": {append(masked(ws.OpBinary, false, nil), masked(ws.OpBinary, true, nil)...), ws.StatusProtocolError, "continuation"},
	"half a close code":  {masked(ws.OpClose, true, []byte{3}), ws.StatusProtocolError, "close frame"},
	"close not in UTF-8": {masked(ws.OpClose, true, []byte{3, 232, 0xff}), ws.StatusProtocolError, "utf8"},
}

func TestABadFrameIsRefusedAsSoonAsItShowsAndLosesNothingBefore(t *testing.T) {
	for name, bad := range badFrames {
		got := decodePieces(append(masked(ws.OpBinary, true, []byte("good")), bad.input...))
		require.NotNil(t, got.end, name)
		require.Equal(t, bad.code, got.end.Code, name)
		require.Contains(t, got.end.Reason, bad.reason, name)
		require.Equal(t, "good", string(got.stream), name)
		require.True(t, bytes.HasSuffix(got.end.answer(), []byte(got.end.Reason)), "%s: the reason does not fit a close frame", name)
	}
}

// readAsLibrary returns the stream as far as gobwas's own blocking reader takes it.
func readAsLibrary(input []byte) []byte {
	var stream bytes.Buffer
	control := func(h ws.Header, payload io.Reader) error {
		if _, err := io.Copy(io.Discard, payload); err != nil || h.OpCode != ws.OpClose {
			return err
		}
		return io.ErrClosedPipe
	}
	reader := wsutil.Reader{Source: bytes.NewReader(input), State: ws.StateServerSide, MaxFrameSize: testMaxFrame, OnIntermediate: control}
	for {
		h, err := reader.NextFrame()
		switch {
		case err != nil:
		case h.OpCode == ws.OpText:
			err = io.ErrClosedPipe
		case h.OpCode.IsControl():
			err = control(h, &reader)
		default:
			_, err = stream.ReadFrom(&reader)
		}
		if err != nil {
			return stream.Bytes()
		}
	}
}

func FuzzDecoder(f *testing.F) {
	f.Add(conversation, uint8(3))
	f.Add(masked(ws.OpBinary, true, pattern(200)), uint8(0))
	f.Fuzz(func(t *testing.T, input []byte, piece uint8) {
		whole := decodePieces(input)
		require.Equal(t, whole, decodePieces(slices.Collect(slices.Chunk(input, int(piece)+1))...))
		require.Equal(t, string(readAsLibrary(input)), string(whole.stream))
	})
}
