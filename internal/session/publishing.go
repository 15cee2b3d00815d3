package session

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

// publishWindow is a client's credit. A client that publishes too fast just gets it back more slowly.
const publishWindow = 256 << 10

// publishing is the state of a client's own messages.
type publishing struct {
	taken, done, allowed uint64 // bytes of data frames: received, dealt with, and the credit limit
	outbox               []outgoing
	payloads             []byte // of the outbox, end to end
	rate                 *rate.Limiter

	numbered, passed, answered uint64   // the last publish received, passed on or rejected, and reported as handled
	unsettled                  []uint64 // passed on, with the outcome yet to come
	message                    message.Message
}

type outgoing struct {
	kind         stream.Type
	size, length int // of the frame and of its payload
}

func (s *Session) limitPublishing() {
	if perSecond := s.grant.PublishRate; perSecond == 0 {
		s.rate = nil
	} else if s.rate == nil || s.rate.Burst() != perSecond {
		s.rate = rate.NewLimiter(rate.Limit(perSecond), perSecond)
	}
}

// takeData checks a frame and puts it in the outbox.
func (s *Session) takeData(frame *stream.Frame, size int) (err error) {
	if s.taken >= s.allowed {
		return errors.New("it was sent without credit")
	}
	switch frame.Type {
	case stream.TypePublish:
		var e message.Envelope
		if s.numbered++; len(frame.Payload) > s.config.MaxMessage {
			err = fmt.Errorf("the message is longer than the limit of %d bytes", s.config.MaxMessage)
		} else if err = e.Decode(frame.Payload); err == nil && e.Seq != s.numbered {
			err = fmt.Errorf("publish %d has the number %d", s.numbered, e.Seq)
		}
	case stream.TypeAuthorEnd:
		_, err = stream.ReadAuthorEnd(frame.Payload)
	default:
		err = frame.Type.Unknown()
	}
	s.taken += uint64(size)
	s.outbox, s.payloads = append(s.outbox, outgoing{frame.Type, size, len(frame.Payload)}), append(s.payloads, frame.Payload...)
	return err
}

// sendOn passes on as much of the outbox as may go, and tells the client.
func (s *Session) sendOn(now time.Time) {
	for len(s.outbox) > 0 {
		next := s.outbox[0]
		payload := s.payloads[:next.length]
		if next.kind == stream.TypeAuthorEnd {
			author, _ := stream.ReadAuthorEnd(payload)
			s.host.EndAuthor(author)
		} else if next.kind == stream.TypePublish && !s.publish(payload, now) {
			s.host.Soon()
			break
		}
		s.done += uint64(next.size)
		if s.outbox, s.payloads = s.outbox[1:], s.payloads[next.length:]; len(s.outbox) == 0 {
			s.outbox, s.payloads, s.message = nil, nil, message.Message{}
		}
	}
	var answers []byte
	handled := s.passed
	if len(s.unsettled) > 0 {
		handled = s.unsettled[0] - 1
	}
	if handled > s.answered {
		s.answered, answers = handled, stream.AppendNumber(answers, stream.TypeHandled, handled)
	}
	if s.allowed <= s.done+publishWindow/2 {
		s.allowed = s.done + publishWindow
		answers = stream.AppendNumber(answers, stream.TypeCredit, s.allowed)
	}
	if answers != nil {
		s.control(answers)
	}
}

// publish reports whether the message has been dealt with.
func (s *Session) publish(payload []byte, now time.Time) bool {
	if s.rate != nil && s.rate.TokensAt(now) < 1 {
		return false
	}
	var e message.Envelope
	_ = e.Decode(payload) // takeData has checked it
	m := &s.message
	*m = message.Message{Topic: string(e.Topic), Kind: e.Kind, Stale: e.Stale, Extensions: message.Extensions(e.Extensions), Fields: m.Fields[:0]}
	if e.Opaque {
		m.Data = e.Body
	} else {
		m.Fields = message.DecodeRecord(m.Fields, e.Body)
	}
	err := s.authorize(m)
	if err == nil {
		err = s.host.Publish(uint64(e.Origin), m)
	}
	switch {
	case errors.Is(err, ErrBusy):
		return false
	case errors.Is(err, ErrLater):
		s.unsettled = append(s.unsettled, e.Seq)
	case err != nil:
		s.reject(e.Seq, err)
	}
	if s.passed = e.Seq; s.rate != nil {
		s.rate.AllowN(now, 1)
	}
	return true
}

// authorize checks a message against the grant, and signs it with its user.
func (s *Session) authorize(m *message.Message) error {
	if err := s.mayPublish(m.Topic); err != nil {
		return err
	}
	if message.IsReserved(m.Topic) && m.Kind != message.Event {
		return errors.New("a reply must be an event")
	}
	// Otherwise a client could have a service write where it may not itself.
	for tag, to := range m.Extensions.All() {
		if tag == message.TagReplyTo && (!strings.HasPrefix(to, s.grant.Inbox+".") || message.CheckTopic(to) != nil) {
			if err := s.mayPublish(to); err != nil {
				return err
			}
		}
	}
	if _, signed := m.Extensions.Get(message.TagUser); !s.grant.Relay || !signed {
		if m.Extensions = m.Extensions.Without(message.TagUser); s.grant.User != "" {
			m.Extensions = m.Extensions.With(message.TagUser, s.grant.User)
		}
	}
	return nil
}

func (s *Session) mayPublish(topic string) error {
	if err := message.CheckTopic(topic); err != nil {
		return err
	}
	if message.IsSystem(topic) || s.grant.Publish.Grant(topic) == "" {
		return Refusef(PublishDenied, stream.CodeDenied, "not entitled to publish to %s", topic)
	}
	return nil
}

// Settle gives the outcome of the oldest message for which the host returned [ErrLater].
func (s *Session) Settle(err error) {
	if s.phase != open {
		return
	}
	if err != nil {
		s.reject(s.unsettled[0], err)
	}
	s.unsettled = s.unsettled[1:]
	s.host.Soon()
}

func (s *Session) reject(number uint64, why error) {
	refusal, known := errors.AsType[*Refusal](why)
	if !known {
		refusal = Refusef("invalid", stream.CodeInvalid, "%v", why)
	}
	s.host.Refused(refusal)
	s.control(stream.AppendRefusal(nil, stream.TypeRejected, number, refusal.Reason))
}
