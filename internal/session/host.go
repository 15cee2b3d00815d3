package session

import (
	"errors"
	"fmt"
	"time"

	"github.com/spillway/spillway/internal/auth"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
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

// Host is the server around one session. None of its methods blocks.
type Host interface {
	// LogIn is answered by [Session.Admit] or [Session.Refuse], now or later. It comes again for each new token.
	LogIn(auth.Credentials)
	// Refused is told of each connection, subscription or message that is turned away.
	Refused(*Refusal)
	// Leaving comes once, while the session still has its subscriptions, if it was admitted.
	Leaving()
	// Soon asks for [Session.Continue] within about a millisecond.
	Soon()

	// Publish sends a message on, which it must not keep. Beside a refusal it may return ErrBusy or ErrLater.
	Publish(author uint64, m *message.Message) error
	EndAuthor(author uint64)
}

var (
	// ErrBusy says that a message cannot be taken just now.
	ErrBusy = errors.New("busy")
	// ErrLater says that a message was taken, and that [Session.Settle] will follow.
	ErrLater = errors.New("later")
)

// Config is shared by the sessions of one engine.
type Config struct {
	Heartbeat   time.Duration
	Handshake   time.Duration // for the hello to arrive
	Silence     time.Duration // after which a client is taken for dead
	RequestRate int           // control frames a second from one client
	MaxFrame    int           // that the engine can write
	MaxMessage  int           // that a client may publish
}

// Grant is who a client is, and what it may do.
type Grant struct {
	User    string
	Inbox   string
	Expires time.Time // zero for never
	*auth.Rights
}

// Refusal is why a connection, a subscription or a message is turned away.
type Refusal struct {
	stream.Reason
	Label string // for counting: the name of a limit, or of a kind of fault
}

// PublishDenied is the label of a message that its user may not publish.
const PublishDenied = "publish_denied"

// Refusef makes a refusal with a formatted text.
func Refusef(label string, code stream.Code, format string, args ...any) *Refusal {
	return &Refusal{stream.Reason{Code: code, Text: fmt.Sprintf(format, args...)}, label}
}
