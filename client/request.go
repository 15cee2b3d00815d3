package client

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spillway/spillway/message"
)

// OwnInbox stands, at the start of a reply-to, for the inbox that only this client's connection can read.
const OwnInbox = message.Inbox + ".own"

// Request publishes an event and waits for the first reply, which reaches nobody else.
// Replies come by the handlers' goroutine, so a handler must not wait for one.
func (c *Client) Request(ctx context.Context, m *message.Message) (*message.Delivery, error) {
	if m.Kind != message.Event && m.Kind != 0 {
		return nil, errors.New("a request must be an event")
	}
	conn := c.current()
	if conn == nil {
		return nil, ErrDisconnected
	}
	topic, reply := OwnInbox+"."+strconv.FormatUint(c.number(), 10), make(chan *message.Delivery, 1)
	conn.mutex.Lock()
	conn.requests[topic] = reply
	conn.mutex.Unlock()
	defer func() {
		conn.mutex.Lock()
		defer conn.mutex.Unlock()
		delete(conn.requests, topic)
	}()

	request := *m
	request.Kind, request.Extensions = message.Event, m.Extensions.With(message.TagReplyTo, topic)
	if err := c.Publish(ctx, &request); err != nil {
		return nil, err
	}
	select {
	case d := <-reply:
		return d, nil
	case <-conn.ctx.Done():
		return nil, fmt.Errorf("the request was published, but the connection broke before a reply: %w", context.Cause(conn.ctx))
	case <-ctx.Done():
		return nil, fmt.Errorf("the request was published, but no reply came: %w", ctx.Err())
	}
}

// addressReply points a reply-to under OwnInbox at this connection's inbox, and subscribes to that the first time.
func (c *connection) addressReply(output []byte, m *message.Message) ([]byte, *message.Message) {
	to, _ := m.Extensions.Get(message.TagReplyTo)
	rest, own := strings.CutPrefix(to, OwnInbox+".")
	if !own {
		return output, m
	}
	if !c.listening {
		c.listening = true
		output = c.appendSubscribe(output, c.client.newSubscription([]string{c.welcome.Inbox + ".>"}, c.takeReply))
	}
	addressed := *m
	addressed.Extensions = m.Extensions.With(message.TagReplyTo, c.welcome.Inbox+"."+rest)
	return output, &addressed
}

func (c *connection) takeReply(d *message.Delivery) {
	handle := c.client.options.OnReply
	if d.Notice == message.NoticeGap && handle != nil {
		handle(&message.Delivery{Notice: d.Notice, Cause: d.Cause, Lost: d.Lost})
	}
	if d.Kind != message.Event {
		return
	}
	reply := d.Clone()
	reply.Topic = OwnInbox + strings.TrimPrefix(d.Topic, c.welcome.Inbox)
	c.mutex.Lock()
	awaited := c.requests[reply.Topic]
	delete(c.requests, reply.Topic)
	c.mutex.Unlock()
	if awaited != nil {
		awaited <- reply
	} else if handle != nil {
		handle(reply)
	}
}
