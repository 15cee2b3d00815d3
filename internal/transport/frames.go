package transport

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/gobwas/ws"
)

// DefaultMaxFrame is the longest WebSocket frame that is taken unless another limit is given.
const DefaultMaxFrame = 16 << 20

// CloseError is the end of a WebSocket: the peer's close frame, or a frame that was refused.
type CloseError struct {
	Code   ws.StatusCode
	Reason string
	ByPeer bool
}

func (e *CloseError) Error() string {
	if e.ByPeer {
		return fmt.Sprintf("the peer closed the WebSocket with code %d: %q", e.Code, e.Reason)
	}
	return "WebSocket: " + e.Reason
}

// answer returns the body of the close frame that follows.
func (e *CloseError) answer() []byte {
	if e.ByPeer {
		return normalClosure
	}
	return ws.NewCloseFrameBody(e.Code, e.Reason)
}

var normalClosure = ws.NewCloseFrameBody(ws.StatusNormalClosure, "")

func refuseFrame(code ws.StatusCode, format string, args ...any) *CloseError {
	return &CloseError{Code: code, Reason: fmt.Sprintf(format, args...)}
}

// decoder turns WebSocket frames into the byte stream that they carry. It passes data on as
// it comes, so that it holds no more than one header or one control frame.
type decoder struct {
	maxFrame int64
	state    ws.State
	header   ws.Header // of the frame whose payload is coming
	taken    int64     // of that payload
	inFrame  bool
	headSize uint8
	head     [ws.MaxHeaderSize]byte
	control  []byte
	pong     []byte // not nil while a ping is unanswered; the newest stands for all
}

// decode overwrites the start of data with the stream's next bytes, and returns them.
// They may come with an error, after which decode must not be called.
func (d *decoder) decode(data []byte) ([]byte, *CloseError) {
	stream := data[:0]
	for {
		for !d.inFrame {
			if len(data) == 0 {
				return stream, nil
			}
			d.head[d.headSize], data = data[0], data[1:]
			d.headSize++
			if err := d.readHeader(); err != nil {
				return stream, err
			}
		}
		payload := data[:min(int64(len(data)), d.header.Length-d.taken)]
		data = data[len(payload):]
		if d.header.Masked {
			ws.Cipher(payload, d.header.Mask, int(d.taken%4))
		}
		if d.header.OpCode.IsControl() {
			d.control = append(d.control, payload...)
		} else {
			stream = append(stream, payload...)
		}
		if d.taken += int64(len(payload)); d.taken < d.header.Length {
			return stream, nil
		}
		if err := d.endFrame(); err != nil {
			return stream, err
		}
	}
}

// readHeader starts a frame if its header is whole.
func (d *decoder) readHeader() *CloseError {
	head := d.head[:d.headSize]
	if len(head) < ws.MinHeaderSize {
		return nil
	}
	h := ws.Header{Fin: head[0]&0x80 != 0, Rsv: head[0] >> 4 & 7, OpCode: ws.OpCode(head[0] & 0x0f), Masked: head[1]&0x80 != 0, Length: int64(head[1] & 0x7f)}
	if err := ws.CheckHeader(h, d.state); err != nil {
		return refuseFrame(ws.StatusProtocolError, "%v", err)
	}
	if h.OpCode == ws.OpText {
		return refuseFrame(ws.StatusUnsupportedData, "text messages are not taken; send binary ones")
	}
	rest := head[ws.MinHeaderSize:]
	switch {
	case h.Length == 126 && len(rest) >= 2:
		h.Length, rest = int64(binary.BigEndian.Uint16(rest)), rest[2:]
	case h.Length == 127 && len(rest) >= 8:
		h.Length, rest = int64(min(binary.BigEndian.Uint64(rest), math.MaxInt64)), rest[8:]
	case h.Length >= 126:
		return nil
	}
	if h.Length > d.maxFrame {
		return refuseFrame(ws.StatusMessageTooBig, "a frame of %d bytes is over the limit of %d", h.Length, d.maxFrame)
	}
	if h.Masked && copy(h.Mask[:], rest) < len(h.Mask) {
		return nil
	}
	d.header, d.taken, d.inFrame, d.headSize = h, 0, true, 0
	return nil
}

func (d *decoder) endFrame() *CloseError {
	payload := d.control
	d.inFrame, d.control = false, nil
	switch d.header.OpCode {
	case ws.OpClose:
		return readClose(payload)
	case ws.OpPing:
		d.pong = append([]byte{}, payload...)
	case ws.OpPong:
	default:
		if d.state = d.state.Set(ws.StateFragmented); d.header.Fin {
			d.state = d.state.Clear(ws.StateFragmented)
		}
	}
	return nil
}

func readClose(payload []byte) *CloseError {
	if len(payload) == 0 {
		return &CloseError{Code: ws.StatusNoStatusRcvd, ByPeer: true}
	}
	code, reason := ws.ParseCloseFrameData(payload)
	if err := ws.CheckCloseFrameData(code, reason); err != nil {
		return refuseFrame(ws.StatusProtocolError, "close frame: %v", err)
	}
	return &CloseError{Code: code, Reason: reason, ByPeer: true}
}

// appendHeader appends the header of a frame that is a whole message. If it is masked, the mask must follow.
func appendHeader(to []byte, op ws.OpCode, length int, masked bool) []byte {
	var mask byte
	if to = append(to, 0x80|byte(op)); masked {
		mask = 0x80
	}
	switch {
	case length < 126:
		return append(to, mask|byte(length))
	case length <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(to, mask|126), uint16(length))
	}
	return binary.BigEndian.AppendUint64(append(to, mask|127), uint64(length))
}
