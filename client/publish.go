package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spillway/spillway/message"
)

// The errors of publishing, beside a [*ServerError] for a message that is refused.
var (
	// ErrDisconnected says that a message was not sent. None is ever kept for a later connection.
	ErrDisconnected = errors.New("not connected, so the message was not sent")
	// ErrUnconfirmed says that a message was sent and may or may not have been published.
	ErrUnconfirmed = errors.New("the message was sent but not confirmed, so it may or may not have been published")
	// ErrBusy says that the server gives no credit just now.
	ErrBusy = errors.New("the server takes no more messages just now")
	// ErrNeedsImage refuses an update whose earlier fields went with an earlier connection.
	ErrNeedsImage = errors.New("the topic was last written on an earlier connection; send an image first")
)

// Publish sends a message and waits until the server has put it on the bus. See [Author.Publish].
func (c *Client) Publish(ctx context.Context, m *message.Message) error {
	return c.author.Publish(ctx, m)
}

// Send sends a message without waiting for the server's answer. See [Author.Send].
func (c *Client) Send(ctx context.Context, m *message.Message, done func(error)) error {
	return c.author.Send(ctx, m, done)
}

// An Author publishes under an origin of its own. A client is one; a program that
// publishes for others makes one for each, so that their fields never mix.
type Author struct {
	client *Client
	id     uint64
	// Under the client's mutex:
	written map[string]*outbox // the topics that hold its state, and where that was sent
	closed  bool
}

// NewAuthor adds an author.
func (c *Client) NewAuthor() *Author { return &Author{client: c, id: c.number()} }

// Publish sends a message and waits until the server has put it on the bus. The server sets its identity and user.
// Its state goes stale when the connection ends, unless it is lasting.
func (a *Author) Publish(ctx context.Context, m *message.Message) error {
	outcome := make(chan error, 1)
	if err := a.Send(ctx, m, func(err error) { outcome <- err }); err != nil {
		return err
	}
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", ErrUnconfirmed, ctx.Err())
	}
}

// Send waits only while the server gives no credit. Unless it returns an error, done is later called with
// the outcome, in order of sending. It must be quick, and must not wait for this client.
func (a *Author) Send(ctx context.Context, m *message.Message, done func(error)) error {
	for {
		credit, err := a.offer(m, done)
		if credit == nil {
			return err
		}
		select {
		case <-credit:
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ErrBusy, ctx.Err())
		}
	}
}

// TrySend is like [Author.Send], but returns [ErrBusy] in place of waiting.
func (a *Author) TrySend(m *message.Message, done func(error)) error {
	_, err := a.offer(m, done)
	return err
}

// offer returns what to wait for if there is no credit.
func (a *Author) offer(m *message.Message, done func(error)) (credit <-chan struct{}, err error) {
	if done == nil {
		return nil, errors.New("a message needs a function for its outcome")
	}
	if err := cmp.Or(message.CheckTopic(m.Topic), m.CheckShape()); err != nil {
		return nil, err
	}
	c := a.client
	c.mutex.Lock()
	defer c.mutex.Unlock()
	conn := c.connection
	switch {
	case a.closed || c.ctx.Err() != nil:
		return nil, ErrClosed
	case conn == nil:
		return nil, ErrDisconnected
	case m.Kind == message.Update && a.written[m.Topic] != nil && a.written[m.Topic] != conn.outbox:
		return nil, ErrNeedsImage
	}
	if earlier := a.written[m.Topic]; earlier != nil && earlier != conn.outbox && m.Kind != message.Event {
		done = a.guard(m.Topic, earlier, done)
	}
	if credit, err = conn.publish(a.id, m, done); err != nil || m.Kind == message.Event {
		return credit, err
	}
	if a.written == nil {
		a.written = map[string]*outbox{}
	}
	if a.written[m.Topic] = conn.outbox; m.Kind == message.Delete {
		delete(a.written, m.Topic)
	}
	return nil, nil
}

// guard keeps a topic in need of an image if the one that is sent is refused.
func (a *Author) guard(topic string, earlier *outbox, done func(error)) func(error) {
	return func(err error) {
		a.client.mutex.Lock()
		if err != nil && a.written != nil {
			a.written[topic] = earlier
		}
		a.client.mutex.Unlock()
		done(err)
	}
}

// Close ends the author, whose state goes stale unless it is lasting.
func (a *Author) Close() {
	c := a.client
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if conn := c.connection; conn != nil && !a.closed {
		conn.queue(func(output []byte) []byte {
			conn.outbox.endings = append(conn.outbox.endings, a.id)
			return conn.outbox.appendEndings(output)
		})
	}
	a.closed, a.written = true, nil
}
