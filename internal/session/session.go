// Package session is the server's side of one stream connection: a machine that
// takes bytes and the time, and drives one client of the delivery engine.
package session

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/stream"
)

const (
	// linger is how long a connection stays after its goodbye. Closing while the
	// client still writes would reset the connection, and could take the goodbye with it.
	linger = time.Second
	// logInPatience is below the time that clients wait for a welcome, so that they hear why there is none.
	logInPatience = 8 * time.Second
	// maxUnsentControl bounds the answers to a client that asks and does not read.
	maxUnsentControl = 1 << 20
)

type phase uint8

const (
	greeting phase = iota
	loggingIn
	open
	ended
)

// Session is one connection. One goroutine owns it, the engine's.
type Session struct {
	Name   string         // what the client calls itself
	Client *fanout.Client // from the welcome to the goodbye

	engine    *fanout.Engine
	config    *Config
	transport Transport
	host      Host
	phase     phase
	grant     Grant
	renewing  bool
	welcomed  time.Time
	since     time.Time // the start of the phase, or while open the last read

	outbound
	inbound
	publishing
}

// New starts a session on a new connection.
func New(engine *fanout.Engine, config *Config, transport Transport, host Host, now time.Time) *Session {
	s := &Session{engine: engine, config: config, transport: transport, host: host, since: now}
	s.requests = rate.NewLimiter(rate.Limit(config.RequestRate), config.RequestRate)
	return s
}

// Admit answers a log-in or a renewal.
func (s *Session) Admit(grant Grant, now time.Time) {
	var life time.Duration
	if !grant.Expires.IsZero() {
		life = max(grant.Expires.Sub(now), time.Microsecond)
	}
	switch s.phase {
	case open:
		s.renewing = false
		s.Regrant(grant)
		s.control(stream.AppendNumber(nil, stream.TypeRenewed, stream.Micros(life)))
	case loggingIn:
		s.phase, s.since, s.welcomed, s.allowed = open, now, now, publishWindow
		s.Client = s.engine.Attach((*output)(s), stream.Format{}, fanout.Entitlement{})
		s.Regrant(grant)
		s.control(stream.Welcome{
			Version: stream.Version, Credit: s.allowed, Heartbeat: s.config.Heartbeat, MaxFrame: s.config.MaxFrame,
			MaxMessage: s.config.MaxMessage, User: grant.User, Inbox: grant.Inbox, Life: life,
		}.Append(nil))
		s.host.Soon() // requests may have come behind the hello
	}
}

// Regrant changes what an admitted client may do, at once.
func (s *Session) Regrant(grant Grant) {
	if s.phase != open {
		return
	}
	s.grant = grant
	entitlement := fanout.Entitlement{Rules: grant.Subscribe, Inbox: grant.Inbox}
	if grant.MaxRate > 0 {
		entitlement.MinInterval = time.Duration(min(1/grant.MaxRate, fanout.MaxInterval.Seconds()) * float64(time.Second))
	}
	s.Client.Entitle(entitlement)
	s.limitBandwidth()
	s.limitPublishing()
}

// Tick keeps the timers. It should run several times in each heartbeat.
func (s *Session) Tick(now time.Time) {
	switch waited := now.Sub(s.since); {
	case s.phase == ended:
		if waited >= linger {
			s.transport.Close()
		}
	case s.phase == greeting:
		if waited >= s.config.Handshake {
			s.Refuse(Refusef("handshake", stream.CodeSilent, "no hello within the handshake limit of %v", s.config.Handshake), now)
		}
	case s.phase == loggingIn:
		if waited >= logInPatience {
			s.Refuse(Refusef("login_busy", stream.CodeBusy, "the log-in could not be checked within %v", logInPatience), now)
		}
	case waited >= s.config.Silence:
		s.Refuse(Refusef("client_silence", stream.CodeSilent, "nothing heard for the silence limit of %v", s.config.Silence), now)
	case !s.grant.Expires.IsZero() && !now.Before(s.grant.Expires):
		s.Refuse(Refusef("login_expired", stream.CodeLogIn, "the log-in has expired"), now)
	case s.unsentControl > maxUnsentControl:
		s.Refuse(Refusef("unread_answers", stream.CodeBusy, "more than the limit of %d bytes of answers are unread", maxUnsentControl), now)
	default:
		s.tickOutput(now)
		s.Continue(now)
	}
}

// Continue goes on with the requests and messages that had to wait.
func (s *Session) Continue(now time.Time) {
	if s.phase == open && s.deferred {
		s.process(nil, now)
	}
	if s.phase == open {
		s.sendOn(now)
	}
}

// Closed says that the connection has gone.
func (s *Session) Closed() {
	if s.phase == open {
		s.host.Leaving()
		s.Client.Detach()
	}
	s.phase, s.Client, s.inbound, s.publishing = ended, nil, inbound{}, publishing{}
}

// Unheard reports whether an admitted client has sent nothing for three heartbeats.
func (s *Session) Unheard(now time.Time) bool {
	return s.phase == open && now.Sub(s.since) >= 3*s.config.Heartbeat
}

// Ended reports whether the session has said goodbye, or lost its connection.
func (s *Session) Ended() bool { return s.phase == ended }

// Settled reports whether the client can be given at once all that it is owed.
func (s *Session) Settled() bool {
	return s.phase != open || s.Client.Settle() && !s.transport.Blocked() && s.answered == s.numbered
}

// Dismiss says that the server is stopping, unless there has been a goodbye already.
// If whole, no event that has been published is still on its way to the server.
func (s *Session) Dismiss(whole bool, now time.Time) {
	reason := stream.Reason{Code: stream.CodeShutdown, Text: "the server is stopping"}
	if whole && s.phase == open && s.Settled() {
		reason.Code = stream.CodeMove
	}
	s.goodbye(reason, now)
}

// Refuse ends the connection, and tells the client why. No more data is written.
func (s *Session) Refuse(why *Refusal, now time.Time) {
	if s.phase != ended {
		s.limit = 0
		s.host.Refused(why)
		s.goodbye(why.Reason, now)
	}
}

func (s *Session) goodbye(reason stream.Reason, now time.Time) {
	if s.phase == ended {
		return
	}
	s.Closed()
	s.since = now
	s.control(stream.AppendGoodbye(nil, reason))
	s.transport.CloseWrite()
}
