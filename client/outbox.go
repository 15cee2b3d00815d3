package client

import (
	"cmp"
	"fmt"

	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

// outbox is the state of one connection's messages, under its mutex.
type outbox struct {
	sent, limit uint64        // bytes, and the server's credit for them
	credit      chan struct{} // closed when that rises
	endings     []uint64      // of authors, waiting for credit
	answered    uint64        // the number of the message before those awaited
	awaited     []outcome
	closed      bool
}

type outcome struct {
	done func(error)
	err  error
}

func (o *outbox) appendEndings(output []byte) []byte {
	for ; len(o.endings) > 0 && o.sent < o.limit; o.endings = o.endings[1:] {
		before := len(output)
		output = stream.AppendAuthorEnd(output, o.endings[0])
		o.sent += uint64(len(output) - before)
	}
	return output
}

func (o *outbox) wake() {
	if o.credit != nil {
		close(o.credit)
		o.credit = nil
	}
}

func (c *connection) publish(author uint64, m *message.Message, done func(error)) (credit <-chan struct{}, err error) {
	c.queue(func(output []byte) []byte {
		o := c.outbox
		output, m = c.addressReply(output, m)
		switch {
		case o.closed:
			err = ErrDisconnected
			return output
		case o.sent >= o.limit:
			if o.credit == nil {
				o.credit = make(chan struct{})
			}
			credit, err = o.credit, ErrBusy
			return output
		}
		longer, envelope := stream.AppendPublish(output, author, o.answered+uint64(len(o.awaited))+1, m)
		if len(envelope) > c.welcome.MaxMessage {
			err = fmt.Errorf("the message has %d bytes in binary form; the server's limit is %d", len(envelope), c.welcome.MaxMessage)
		} else {
			err = new(message.Envelope).Decode(envelope) // the server would end the connection for a malformed one
		}
		if err != nil {
			return output
		}
		o.sent, o.awaited = o.sent+uint64(len(longer)-len(output)), append(o.awaited, outcome{done: done})
		return longer
	})
	return credit, err
}

func (c *connection) credited(limit uint64) {
	c.queue(func(output []byte) []byte {
		c.outbox.limit = limit
		c.outbox.wake()
		return c.outbox.appendEndings(output)
	})
}

func (c *connection) rejected(number uint64, why error) {
	if hasCode(why, stream.CodeUnconfirmed) {
		why = fmt.Errorf("%w: %w", ErrUnconfirmed, why)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if o := c.outbox; number > o.answered && number-o.answered <= uint64(len(o.awaited)) {
		o.awaited[number-o.answered-1].err = why
	}
}

func (c *connection) handled(number uint64) {
	c.mutex.Lock()
	o := c.outbox
	count := min(max(number, o.answered)-o.answered, uint64(len(o.awaited)))
	finished := o.awaited[:count]
	o.answered, o.awaited = o.answered+count, o.awaited[count:]
	c.mutex.Unlock()
	for _, outcome := range finished {
		outcome.done(outcome.err)
	}
}

func (c *connection) closeOutbox() {
	c.mutex.Lock()
	o := c.outbox
	awaited := o.awaited
	o.closed, o.awaited = true, nil
	o.wake()
	c.mutex.Unlock()
	for _, outcome := range awaited {
		outcome.done(cmp.Or(outcome.err, ErrUnconfirmed))
	}
}
