package session

import (
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/auth"
	"github.com/spillway/spillway/internal/stream"
)

const (
	// These keep a connection that has not been admitted from holding memory.
	maxHello       = 16 << 10
	maxBeforeLogIn = stream.MaxRequest + maxHello
	// maxWaiting bounds the requests that wait behind a client's own costly ones.
	maxWaiting = 32 << 20

	// maxLookBack is beyond any history, and far from overflowing.
	maxLookBack = 100_000 * time.Hour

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
	if s.phase == ended {
		return
	}
	if s.phase == open {
		s.since = now
	}
	if s.process(data, now); s.phase == open {
		s.sendOn(now)
	}
}

func (s *Session) process(data []byte, now time.Time) {
	copied := len(s.waiting) > 0
	if copied {
		data = append(s.waiting, data...)
	}
	used, err := s.readFrames(data, now)
	rest, most := data[used:], maxBeforeLogIn
	if s.phase == open {
		most = maxWaiting + s.config.MaxMessage
	}
	switch refusal, refused := errors.AsType[*Refusal](err); {
	case s.phase == ended:
	case refused:
		s.Refuse(refusal, now)
	case err != nil:
		s.Refuse(Refusef("malformed", stream.CodeMalformed, "malformed frame at byte %d of the stream: %v", s.offset, err), now)
	case len(rest) > most:
		s.Refuse(Refusef("waiting_requests", stream.CodeBusy, "more than the limit of %d bytes of requests are waiting", most), now)
	case copied && len(rest) > 0:
		s.waiting = rest
	default:
		s.waiting = append([]byte(nil), rest...)
	}
}

func (s *Session) readFrames(data []byte, now time.Time) (used int, err error) {
	var frame stream.Frame
	for s.phase != ended {
		limit := max(stream.MaxRequest, s.config.MaxMessage+1)
		if s.phase == greeting {
			if limit = maxHello; len(data) > 0 && data[0] != 0 {
				return used, errors.New("not the stream protocol, which starts with a hello on channel 0")
			}
		}
		size, err := frame.Read(data[used:], limit)
		costly := frame.Type == stream.TypeSubscribe || frame.Type == stream.TypeModify
		s.deferred = size > 0 && (s.phase == loggingIn || costly && s.paidAt.Sub(now) > allowance)
		if size == 0 || s.deferred {
			return used, err
		}
		if err := s.handle(&frame, size, now); err != nil {
			return used, err
		}
		used += size
		s.offset += uint64(size)
	}
	return used, nil
}

func (s *Session) handle(frame *stream.Frame, size int, now time.Time) error {
	switch {
	case s.phase == greeting:
		return s.hello(frame, now)
	case frame.Type.UsesCredit():
		return s.takeData(frame, size)
	case !s.requests.AllowN(now, 1):
		return Refusef("request_rate", stream.CodeBusy, "over the request rate limit of %d a second", s.requests.Burst())
	case frame.Channel != 0:
		return frame.Type.Unknown()
	}
	switch frame.Type {
	case stream.TypeSubscribe:
		return s.subscribe(frame.Payload, now)
	case stream.TypeModify:
		return s.modify(frame.Payload, now)
	case stream.TypeRenew:
		return s.renew(frame.Payload)
	case stream.TypeCredit, stream.TypePing, stream.TypePong, stream.TypeUnsubscribe, stream.TypeProbe, stream.TypeBandwidth:
		number, err := stream.ReadNumber(frame.Payload)
		if err == nil {
			s.handleNumber(frame.Type, number)
		}
		return err
	case stream.TypeGoodbye:
		s.Closed()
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
		s.Client.Wake()
	case t == stream.TypeProbe:
		s.Client.Probe(number)
	case t == stream.TypeBandwidth:
		s.askedBandwidth = int64(min(number, math.MaxInt64))
		s.limitBandwidth()
	case t == stream.TypePing && number != 0 && !s.transport.Blocked():
		s.control(stream.AppendNumber(nil, stream.TypePong, number))
	case t == stream.TypeUnsubscribe && number <= math.MaxUint32:
		s.Client.Unsubscribe(uint32(number))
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
	s.Name, s.limit, s.phase, s.since = fmt.Sprintf("%.100s", hello.Name), hello.Credit, loggingIn, now
	s.host.LogIn(auth.Credentials{User: hello.User, Password: hello.Password, Token: hello.Token})
	return nil
}

func (s *Session) renew(payload []byte) error {
	token, err := stream.ReadRenew(payload)
	switch {
	case err != nil:
		return fmt.Errorf("renew: %w", err)
	case token == "" || len(token) > maxHello:
		return fmt.Errorf("renew: a token has from 1 to %d bytes", maxHello)
	case !s.renewing:
		s.renewing = true
		s.host.LogIn(auth.Credentials{Token: token})
	}
	return nil
}

func (s *Session) subscribe(payload []byte, now time.Time) error {
	id, request, err := stream.ReadSubscribe(payload)
	if err != nil {
		return fmt.Errorf("subscribe: %w", err)
	}
	if request.Resume != nil { // the client measured it after the welcome, however long ago that now is
		request.Resume.LookBack = min(request.Resume.LookBack, maxLookBack) + now.Sub(s.welcomed)
	}
	work, err := s.Client.Subscribe(id, request)
	if errors.Is(err, fanout.ErrOrder) { // an answer would seem to end the earlier subscription of that number
		return err
	}
	s.charge(id, work, err, now)
	return nil
}

func (s *Session) modify(payload []byte, now time.Time) error {
	id, shape, err := stream.ReadModify(payload)
	if err != nil {
		return fmt.Errorf("modify: %w", err)
	}
	work, err := s.Client.Modify(id, shape)
	s.charge(id, work, err, now)
	return nil
}

// charge concludes a request about a subscription.
func (s *Session) charge(id uint32, work int, err error, now time.Time) {
	if err != nil {
		(*output)(s).Ended(id, err)
	}
	if s.paidAt.Before(now) {
		s.paidAt = now
	}
	s.paidAt = s.paidAt.Add(time.Duration(work) * chargePerTopic)
}
