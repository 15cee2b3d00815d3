package session

import (
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/stream"
)

const (
	// maxHello keeps a connection that has not said who it is from holding memory.
	maxHello = 4 << 10
	// maxWaiting bounds the requests that wait behind a client's own costly ones.
	maxWaiting = 32 << 20

	// A wildcard can cost a visit to every topic. Each visit is charged several times what it
	// takes, and a client in debt beyond the allowance waits, so that it cannot hog the loop.
	chargePerTopic = time.Microsecond
	allowance      = 125 * time.Millisecond
)

// inbound is the state of reading requests.
type inbound struct {
	waiting  []byte // the start of a frame, or frames that are deferred
	offset   uint64 // of waiting, in all that the client has sent
	requests *rate.Limiter
	paidAt   time.Time // when the work done so far will have been paid for
	deferred bool
}

// Receive takes bytes from the client, and copies what it cannot use yet.
func (s *Session) Receive(data []byte, now time.Time) {
	if !s.closeAt.IsZero() {
		return
	}
	if s.client != nil {
		s.lastRead = now
	}
	s.process(data, now)
}

func (s *Session) process(data []byte, now time.Time) {
	copied := len(s.waiting) > 0
	if copied {
		data = append(s.waiting, data...)
	}
	used, err := s.readFrames(data, now)
	rest := data[used:]
	switch refusal, refused := errors.AsType[*Refusal](err); {
	case refused:
		s.Refuse(refusal, now)
	case err != nil:
		s.Refuse(Refusef("malformed", stream.CodeMalformed, "malformed frame at byte %d of the stream: %v", s.offset, err), now)
	case len(rest) > maxWaiting:
		s.Refuse(Refusef("waiting_requests", stream.CodeBusy, "more than the limit of %d bytes of requests are waiting", maxWaiting), now)
	case copied && len(rest) > 0:
		s.waiting = rest
	default:
		s.waiting = append([]byte(nil), rest...)
	}
}

func (s *Session) readFrames(data []byte, now time.Time) (used int, err error) {
	var frame stream.Frame
	for {
		limit := stream.MaxRequest
		if s.client == nil {
			if limit = maxHello; len(data) > 0 && data[0] != 0 {
				return used, errors.New("not the stream protocol, which starts with a hello on channel 0")
			}
		}
		size, err := frame.Read(data[used:], limit)
		s.deferred = size > 0 && frame.Type == stream.TypeSubscribe && s.paidAt.Sub(now) > allowance
		if size == 0 || s.deferred {
			return used, err
		}
		if !s.requests.AllowN(now, 1) {
			return used, Refusef("request_rate", stream.CodeBusy, "over the request rate limit of %d a second", s.requests.Burst())
		}
		if err := s.handle(&frame, now); err != nil {
			return used, err
		}
		used += size
		s.offset += uint64(size)
	}
}

func (s *Session) handle(frame *stream.Frame, now time.Time) error {
	switch {
	case s.client == nil:
		return s.hello(frame, now)
	case frame.Channel != 0:
		return frame.Type.Unknown()
	}
	switch frame.Type {
	case stream.TypeSubscribe:
		return s.subscribe(frame.Payload, now)
	case stream.TypeCredit, stream.TypePing, stream.TypePong, stream.TypeUnsubscribe:
		number, err := stream.ReadNumber(frame.Payload)
		if err == nil {
			s.handleNumber(frame.Type, number)
		}
		return err
	case stream.TypeGoodbye:
		s.transport.Close()
		return nil
	default:
		return frame.Type.Unknown()
	}
}

func (s *Session) handleNumber(t stream.Type, number uint64) {
	switch {
	case t == stream.TypeCredit:
		s.limit = number
		s.client.Wake()
	case t == stream.TypePing && number != 0 && !s.transport.Blocked():
		s.control(stream.AppendNumber(nil, stream.TypePong, number))
	case t == stream.TypeUnsubscribe && number <= math.MaxUint32:
		s.client.Unsubscribe(uint32(number))
	}
}

func (s *Session) hello(frame *stream.Frame, now time.Time) error {
	if frame.Type != stream.TypeHello {
		return errors.New("the first frame must be a hello")
	}
	hello, err := stream.ReadHello(frame.Payload)
	if err != nil {
		return fmt.Errorf("hello: %w", err)
	}
	if hello.Version < stream.Version {
		return Refusef("version", stream.CodeVersion, "the client speaks version %d, and this server only %d", hello.Version, stream.Version)
	}
	s.Name, s.limit, s.lastRead = hello.Name, hello.Credit, now
	s.client = s.engine.Attach((*output)(s), stream.Format{})
	s.control(stream.Welcome{Version: stream.Version, Heartbeat: s.config.Heartbeat, MaxFrame: s.config.MaxFrame}.Append(nil))
	return nil
}

func (s *Session) subscribe(payload []byte, now time.Time) error {
	request, err := stream.ReadSubscribe(payload)
	if err != nil {
		return fmt.Errorf("subscribe: %w", err)
	}
	work, err := s.client.Subscribe(request.ID, fanout.Request{Patterns: request.Patterns, Interval: request.Interval, EveryTick: request.EveryTick})
	if errors.Is(err, fanout.ErrOrder) { // an answer would seem to end the earlier subscription of that number
		return err
	}
	if err != nil {
		(*output)(s).Ended(request.ID, err)
	}
	if s.paidAt.Before(now) {
		s.paidAt = now
	}
	s.paidAt = s.paidAt.Add(time.Duration(work) * chargePerTopic)
	return nil
}
