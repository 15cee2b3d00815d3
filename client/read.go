package client

import (
	"errors"
	"fmt"
	"time"

	"github.com/spillway/spillway/internal/stream"
)

// read runs until the connection breaks, and returns why.
func (c *connection) read() error {
	for {
		if err := c.sortFrames(); err != nil {
			return err
		}
		if err := c.frames.fill(); err != nil {
			return err
		}
		c.path.received.Store(c.frames.total)
	}
}

// sortFrames deals with the control frames at hand, and passes on all whole frames in one piece.
func (c *connection) sortFrames() (err error) {
	var frame stream.Frame
	whole, size, forHandlers := c.frames.unread, 0, false
	for err == nil {
		var raw []byte
		if raw, err = c.frames.next(&frame); err == nil && len(raw) == 0 {
			break
		}
		switch {
		case err != nil:
		case frame.Type.UsesCredit() || frame.Type == stream.TypeEnded:
			forHandlers = true
		case frame.Type == stream.TypeGoodbye:
			return errors.Join(stream.ReadGoodbye(frame.Payload), c.pass(whole[:size], forHandlers))
		default:
			err = c.handleControl(&frame)
		}
		if err != nil {
			err = fmt.Errorf("malformed frame at byte %d of the stream: %w", c.frames.offset()-uint64(len(raw)), err)
		} else {
			size += len(raw)
		}
	}
	return errors.Join(err, c.pass(whole[:size], forHandlers))
}

func (c *connection) pass(frames []byte, forHandlers bool) error {
	if !forHandlers {
		return nil
	}
	c.mutex.Lock()
	c.input = append(c.input, frames...)
	waiting := len(c.input)
	c.mutex.Unlock()
	if c.toHandle.raise(); waiting > 4*stream.MaxWindow+c.welcome.MaxFrame {
		return errors.New("the server sends without credit")
	}
	return nil
}

func (c *connection) handleControl(frame *stream.Frame) error {
	switch frame.Type {
	case stream.TypeRejected:
		number, reason, err := stream.ReadRefusal(frame.Payload)
		if err == nil {
			c.rejected(number, reason)
		}
		return err
	case stream.TypePing, stream.TypePong, stream.TypeCredit, stream.TypeHandled, stream.TypeRenewed:
		number, err := stream.ReadNumber(frame.Payload)
		if err == nil {
			c.handleNumber(frame.Type, number)
		}
		return err
	default:
		return frame.Type.Unknown()
	}
}

func (c *connection) handleNumber(t stream.Type, number uint64) {
	switch {
	case t == stream.TypePing && number != 0:
		c.send(stream.TypePong, number)
	case t == stream.TypePong:
		c.path.ponged(number, c.client.since(number))
	case t == stream.TypeCredit:
		c.credited(number)
	case t == stream.TypeHandled:
		c.handled(number)
	case t == stream.TypeRenewed:
		c.renew(time.Duration(number) * time.Microsecond)
	}
}
