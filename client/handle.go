package client

import (
	"context"
	"fmt"
	"math"

	"github.com/spillway/spillway/internal/stream"
)

// serve calls the handlers until the connection breaks or the context ends.
func (c *connection) serve(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { c.fail(context.Cause(ctx)) })()
	context.AfterFunc(c.ctx, func() { c.socket.Close() })
	c.renew(c.welcome.Life)
	go c.write()
	go func() {
		c.fail(c.read())
		c.closeOutbox()
	}()
	defer c.lag.stop()

	var input []byte
	for last := false; !last; {
		select {
		case <-c.toHandle:
		case <-c.ctx.Done():
			last = true
		}
		input = c.takeInput(reusable(input))
		c.pacer.begin()
		err := c.handleFrames(input)
		c.client.afterBatch()
		c.pacer.end()
		if err != nil {
			c.malformed = true
			c.fail(err)
			return err
		}
	}
	return context.Cause(c.ctx)
}

// takeInput also brings the mirror up to date, so that it knows every subscription that the frames can name.
func (c *connection) takeInput(spare []byte) (input []byte) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, id := range c.changed {
		if s := c.subscriptions[id]; s != nil {
			c.mirror.Follow(id, &s.follower)
		} else {
			c.mirror.Forget(id)
		}
	}
	input, c.input, c.changed = c.input, spare, nil
	return input
}

func (c *connection) handleFrames(input []byte) error {
	var frame stream.Frame
	for {
		c.mirror.SetLagging(c.lag.over.Load())
		size, err := frame.Read(input, math.MaxInt32)
		switch input = input[size:]; {
		case size == 0:
			return err
		case frame.Type.UsesCredit():
			err = c.mirror.Apply(&frame)
			c.pacer.consumed.Add(uint64(size))
		case frame.Type == stream.TypeEnded:
			err = c.ended(frame.Payload)
		}
		if err != nil {
			return fmt.Errorf("malformed frame after %d bytes of data: %w", c.pacer.consumed.Load()-uint64(size), err)
		}
	}
}

func (c *connection) ended(payload []byte) error {
	id, reason, err := stream.ReadRefusal(payload)
	c.mutex.Lock()
	s := c.subscriptions[uint32(id)]
	c.mutex.Unlock()
	if s != nil && err == nil {
		s.end(reason)
	}
	return err
}

// abandon tells the subscriptions that the connection has gone.
func (c *connection) abandon(why error) {
	c.takeInput(nil)
	c.mutex.Lock()
	for _, s := range c.subscriptions {
		if s.follower.Marked {
			s.moved = hasCode(why, stream.CodeMove)
		}
		if c.malformed || !s.follower.Marked { // its values may be part one server's and part another's
			s.follower.Place.State = 0
		}
	}
	c.mutex.Unlock()
	c.mirror.Disconnect()
	c.client.afterBatch()
}
