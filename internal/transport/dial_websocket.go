package transport

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gobwas/ws"
)

const (
	// A client masks a copy of what it writes, this much at a time.
	clientFrame = 32 << 10
	// maxResponse bounds a server's answer to the upgrade.
	maxResponse = 64 << 10
)

// webSocketClient is the byte stream inside a WebSocket's binary messages.
type webSocketClient struct {
	net.Conn

	decoder decoder
	early   []byte // frames that came with the server's answer
	end     error

	writing sync.Mutex
	frame   []byte
	pong    atomic.Pointer[[]byte]
}

func dialWebSocket(conn net.Conn, u *url.URL) (net.Conn, error) {
	var refusal error
	dialer := ws.Dialer{Protocols: []string{Subprotocol}, OnStatusError: func(status int, _ []byte, response io.Reader) {
		refusal = fmt.Errorf("refused with status %d: %.200q", status, readRefusal(response))
	}}
	buffered, _, err := dialer.Upgrade(readWriter{io.LimitReader(conn, maxResponse), conn}, u)
	switch {
	case refusal != nil:
		return nil, refusal
	case errors.Is(err, ws.ErrMalformedResponse), errors.Is(err, io.EOF):
		return nil, fmt.Errorf("the server does not seem to speak WebSocket on this port: %w", err)
	case err != nil:
		return nil, err
	}
	c := &webSocketClient{Conn: conn, decoder: decoder{maxFrame: math.MaxInt64, state: ws.StateClientSide}}
	if buffered != nil {
		c.early = peekBuffered(buffered)
		ws.PutReader(buffered)
	}
	return c, nil
}

func (c *webSocketClient) Read(into []byte) (int, error) {
	for c.end == nil && len(into) > 0 {
		n, err := c.readFrames(into)
		stream, end := c.decoder.decode(into[:n])
		c.answerPing()
		if end != nil {
			if c.end = end; end.ByPeer && (end.Code == ws.StatusNormalClosure || end.Code == ws.StatusNoStatusRcvd) {
				c.end = io.EOF
			}
		} else if len(stream) == 0 && err != nil {
			return 0, err
		}
		if len(stream) > 0 {
			return len(stream), nil
		}
	}
	return 0, c.end
}

func (c *webSocketClient) readFrames(into []byte) (int, error) {
	if len(c.early) == 0 {
		return c.Conn.Read(into)
	}
	n := copy(into, c.early)
	c.early = c.early[n:]
	return n, nil
}

// answerPing does not wait, since a reader must go on while the writer is stuck.
func (c *webSocketClient) answerPing() {
	if c.decoder.pong == nil {
		return
	}
	if c.pong.Swap(new(c.decoder.pong)) == nil {
		go func() {
			c.writing.Lock()
			defer c.writing.Unlock()
			_ = c.writeFrame(ws.OpPong, *c.pong.Swap(nil)) // the next read or write fails too
		}()
	}
	c.decoder.pong = nil
}

func (c *webSocketClient) Write(data []byte) (written int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	for part := range slices.Chunk(data, clientFrame) {
		if err := c.writeFrame(ws.OpBinary, part); err != nil {
			return written, err
		}
		written += len(part)
	}
	return written, nil
}

// CloseWrite sends a close frame, after which the server reads no more.
func (c *webSocketClient) CloseWrite() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	return c.writeFrame(ws.OpClose, normalClosure)
}

func (c *webSocketClient) writeFrame(op ws.OpCode, payload []byte) error {
	var mask [4]byte
	_, _ = rand.Read(mask[:]) // it never fails
	c.frame = append(append(appendHeader(c.frame[:0], op, len(payload), true), mask[:]...), payload...)
	ws.Cipher(c.frame[len(c.frame)-len(payload):], mask, 0)
	_, err := c.Conn.Write(c.frame)
	return err
}

// readRefusal returns the text of an HTTP response, or as much of it as there is.
func readRefusal(from io.Reader) string {
	response, err := http.ReadResponse(bufio.NewReader(from), nil)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return strings.TrimSpace(string(text))
}

// peekBuffered returns a copy of what a reader has read ahead.
func peekBuffered(reader *bufio.Reader) []byte {
	ahead, _ := reader.Peek(reader.Buffered()) // that much is there
	return slices.Clone(ahead)
}
