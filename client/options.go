package client

import (
	"context"
	"crypto/tls"
	"log/slog"
	"time"

	"github.com/spillway/spillway/message"
)

// DefaultMaxLag is the default of [Options.MaxLag].
const DefaultMaxLag = 2 * time.Second

// Options are the optional settings of a client.
type Options struct {
	// Name is what the server's log calls this client.
	Name string

	// TLS is for tls:// and wss:// servers, and may hold a client certificate. Nil trusts the system's roots.
	TLS *tls.Config
	// User and Password are one way to log in.
	User, Password string
	// Token is another. It is called for each connection, and for a new token before the last expires.
	Token func(context.Context) (string, error)
	// PlainPasswords allows a password or token to leave this host without TLS.
	PlainPasswords bool

	// Bandwidth is the most bytes a second that the server may send, or 0 for no limit.
	Bandwidth int64
	// MaxLag is how far the handlers may be behind the server, beyond any top rate, before state is stale.
	MaxLag time.Duration
	// Background makes [Dial] return at once, and the client try for ever, whatever the error.
	Background bool

	// Logger is told when the connection breaks and returns. By default nothing is logged.
	Logger *slog.Logger

	// These run on the handlers' goroutine.

	// OnConnection gets the cause when the connection breaks or cannot be made, and nil when it is back.
	OnConnection func(err error)
	// OnReply gets the replies to messages whose reply-to is under [OwnInbox], except those that [Client.Request] awaits.
	// It also gets a gap notice if some may have been lost.
	OnReply message.Handler
	// AfterBatch follows the deliveries that arrived together, which is the moment to redraw or flush.
	AfterBatch func()
}
