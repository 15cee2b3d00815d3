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
}

// Config is shared by the sessions of one engine.
type Config struct {
	Heartbeat   time.Duration
	Handshake   time.Duration // for the hello to arrive
	Silence     time.Duration // after which a client is taken for dead
	RequestRate int           // frames a second from one client
	MaxFrame    int           // that the engine can write
	// Refused is told of each connection or subscription that is ended against the client's will.
	Refused func(s *Session, reason stream.Reason)
}

// Session is one connection. One goroutine owns it, and calls it only between the engine's turns.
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
			s.Refuse(stream.CodeSilent, fmt.Sprintf("no hello within the handshake limit of %v", s.config.Handshake), now)
		}
	case now.Sub(s.lastRead) >= s.config.Silence:
		s.Refuse(stream.CodeSilent, fmt.Sprintf("nothing heard for the silence limit of %v", s.config.Silence), now)
	case s.unsentControl > maxUnsentControl:
		s.Refuse(stream.CodeBusy, fmt.Sprintf("more than %d bytes of answers are unread", maxUnsentControl), now)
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

// Drain says goodbye if the client has been given all that it is owed.
func (s *Session) Drain(now time.Time) {
	if s.closeAt.IsZero() && (s.client == nil || s.client.Account().Pending == 0 && !s.transport.Blocked()) {
		s.goodbye(stream.Reason{Code: stream.CodeShutdown, Text: "the server is stopping"}, now)
	}
}

// Refuse ends the connection, and tells the client why.
func (s *Session) Refuse(code stream.Code, text string, now time.Time) {
	reason := stream.Reason{Code: code, Text: text}
	s.config.Refused(s, reason)
	s.goodbye(reason, now)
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
	reason := stream.Reason{Code: stream.CodeInvalid, Text: why.Error()}
	if errors.Is(why, fanout.ErrLimit) {
		reason.Code = stream.CodeLimit
	}
	s := (*Session)(o)
	s.config.Refused(s, reason)
	s.control(stream.AppendEnded(nil, subscription, reason))
}
