// Package session is the server's side of one stream connection: a machine that
// takes bytes and the time, and drives one client of the delivery engine.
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
	// linger is how long a connection stays after its goodbye. Closing while the
	// client still writes would reset the connection, and could take the goodbye with it.
	linger = time.Second
	// maxUnsentControl bounds the answers to a client that asks and does not read.
	maxUnsentControl = 1 << 20
)

// Transport is the connection under a session.
type Transport interface {
	// Write sends data, and keeps a copy of what the socket does not take.
	Write(data []byte)
	// Blocked reports whether some of it is still kept.
	Blocked() bool
	// CloseWrite ends the output once all of it has been sent.
	CloseWrite()
	Close()
	// Remote returns the peer's address.
	Remote() string
}

// Config is shared by the sessions of one engine.
type Config struct {
	Heartbeat   time.Duration
	Handshake   time.Duration // for the hello to arrive
	Silence     time.Duration // after which a client is taken for dead
	RequestRate int           // frames a second from one client
	MaxFrame    int           // that the engine can write
	// Refused is told of each connection or subscription that is ended against the client's will.
	Refused func(s *Session, why *Refusal)
}

// Refusal is why a connection or a subscription is ended against the client's will.
type Refusal struct {
	stream.Reason
	Label string // for counting: the name of a limit, or of a kind of fault
}

// Refusef makes a refusal with a formatted text.
func Refusef(label string, code stream.Code, format string, args ...any) *Refusal {
	return &Refusal{stream.Reason{Code: code, Text: fmt.Sprintf(format, args...)}, label}
}

// Session is one connection. One goroutine owns it, the engine's.
type Session struct {
	Name string // what the client calls itself

	engine    *fanout.Engine
	config    *Config
	transport Transport
	client    *fanout.Client // from the hello to the goodbye

	sent, limit   uint64 // bytes of data frames, and the client's credit for them
	unsentControl int
	wrote         bool // since the last tick
	lastWrite     time.Time
	lastRead      time.Time // or the start, until the hello
	closeAt       time.Time // set by the goodbye

	inbound
}

// New starts a session on a new connection.
func New(engine *fanout.Engine, config *Config, transport Transport, now time.Time) *Session {
	s := &Session{engine: engine, config: config, transport: transport, lastRead: now}
	s.requests = rate.NewLimiter(rate.Limit(config.RequestRate), config.RequestRate)
	return s
}

// Tick keeps the timers. It should run several times in each heartbeat.
func (s *Session) Tick(now time.Time) {
	if s.wrote {
		s.wrote, s.lastWrite = false, now
	}
	switch {
	case !s.closeAt.IsZero():
		if !now.Before(s.closeAt) {
			s.transport.Close()
		}
	case s.client == nil:
		if now.Sub(s.lastRead) >= s.config.Handshake {
			s.Refuse(Refusef("handshake", stream.CodeSilent, "no hello within the handshake limit of %v", s.config.Handshake), now)
		}
	case now.Sub(s.lastRead) >= s.config.Silence:
		s.Refuse(Refusef("client_silence", stream.CodeSilent, "nothing heard for the silence limit of %v", s.config.Silence), now)
	case s.unsentControl > maxUnsentControl:
		s.Refuse(Refusef("unread_answers", stream.CodeBusy, "more than the limit of %d bytes of answers are unread", maxUnsentControl), now)
	default:
		if now.Sub(s.lastWrite) >= s.config.Heartbeat && !s.transport.Blocked() {
			s.control(stream.AppendNumber(nil, stream.TypePing, 0))
		}
		if s.deferred {
			s.process(nil, now)
		}
	}
}

// Writable says that the transport is no longer blocked.
func (s *Session) Writable() {
	s.unsentControl = 0
	if s.client != nil {
		s.client.Wake()
	}
}

// Closed says that the connection has gone.
func (s *Session) Closed() {
	if s.client != nil {
		s.client.Detach()
	}
	s.client, s.inbound = nil, inbound{}
}

// Remote returns the client's address.
func (s *Session) Remote() string { return s.transport.Remote() }

// Settled reports whether the client has been given all that it is owed.
func (s *Session) Settled() bool {
	return s.client == nil || !s.client.Owed() && !s.transport.Blocked()
}

// Dismiss says that the server is stopping, unless there has been a goodbye already.
func (s *Session) Dismiss(now time.Time) {
	if s.closeAt.IsZero() {
		s.goodbye(stream.Reason{Code: stream.CodeShutdown, Text: "the server is stopping"}, now)
	}
}

// Refuse ends the connection, and tells the client why.
func (s *Session) Refuse(why *Refusal, now time.Time) {
	s.config.Refused(s, why)
	s.goodbye(why.Reason, now)
}

func (s *Session) goodbye(reason stream.Reason, now time.Time) {
	s.Closed()
	s.closeAt = now.Add(linger)
	s.control(stream.AppendGoodbye(nil, reason))
	s.transport.CloseWrite()
}

func (s *Session) control(frame []byte) {
	if s.transport.Blocked() {
		s.unsentControl += len(frame)
	}
	s.wrote = true
	s.transport.Write(frame)
}

// output is the session as the engine sees it.
type output Session

func (o *output) Room() int {
	if o.sent >= o.limit || o.transport.Blocked() {
		return 0
	}
	return int(min(o.limit-o.sent, math.MaxInt32))
}

func (o *output) Write(frames []byte) {
	o.sent += uint64(len(frames))
	o.wrote = true
	o.transport.Write(frames)
}

func (o *output) Ended(subscription uint32, why error) {
	refusal := Refusef("invalid", stream.CodeInvalid, "%v", why)
	if limit, ok := errors.AsType[*fanout.LimitError](why); ok {
		refusal.Label, refusal.Code = limit.Setting, stream.CodeLimit
	}
	s := (*Session)(o)
	s.config.Refused(s, refusal)
	s.control(stream.AppendEnded(nil, subscription, refusal.Reason))
}
