package cli

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/message"
)

// sender publishes through a server without waiting for each answer. The first bad answer ends its context.
type sender struct {
	connection *client.Client
	ctx        context.Context
	fail       context.CancelCauseFunc

	sent      int
	awaited   sync.WaitGroup
	confirmed atomic.Int64
	refusal   atomic.Pointer[error]
}

func (s *sender) Publish(m *message.Message) error {
	number, topic := s.sent+1, m.Topic
	s.awaited.Add(1)
	err := s.connection.Send(s.ctx, m, func(err error) {
		defer s.awaited.Done()
		if err == nil {
			s.confirmed.Add(1)
			return
		}
		if number > 1 {
			err = fmt.Errorf("message %d, to %s: %w", number, topic, err)
		}
		s.refusal.CompareAndSwap(nil, &err)
		s.fail(err)
	})
	if err != nil {
		s.awaited.Done()
		return err
	}
	s.sent++
	return nil
}

var errNoMarks = errors.New(`a server takes no stale or live notice; write the image again, with or without "stale":true`)

func (*sender) MarkStale(string) error { return errNoMarks }
func (*sender) MarkLive(string) error  { return errNoMarks }

// flush waits for every answer, and returns the first bad one.
func (s *sender) flush(signalled context.Context) error {
	answered := make(chan struct{})
	go func() {
		s.awaited.Wait()
		close(answered)
	}()
	select {
	case <-answered:
	case <-after(signalled, signalGrace):
		return fmt.Errorf("signalled: %w", client.ErrUnconfirmed)
	}
	if err := s.refusal.Load(); err != nil {
		return *err
	}
	return nil
}
