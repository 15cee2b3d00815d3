// Package auth decides who a client is, and what it may do.
package auth

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/auth/token"
)

// The ways of logging in.
const (
	Anonymous   = "anonymous"
	Password    = "password"
	Token       = "token"
	Certificate = "certificate"
)

// ErrBusy is in the error for a log-in that could not be checked now, and may succeed later.
var ErrBusy = errors.New("the server cannot check this log-in now; try again")

// Credentials are what a client presents. A token or a password counts before a certificate.
type Credentials struct {
	User, Password, Token string
	Certificate           *x509.Certificate // verified, or nil
	Listener              int               // its index in the settings
}

// Identity is who a client has proved to be.
type Identity struct {
	User    string // "" if anonymous
	Method  string
	Expires time.Time // zero if never

	// What the proof rests on, which a reload may take away.
	listener int
	hash     string
	token    *tokenProof
}

type tokenProof struct {
	source tokenSource
	key    token.Key
	groups []string
}

// Rights are what an identity may do. They are shared, and never change.
type Rights struct {
	Subscribe, Publish  *fanout.Rules // nil allows everything
	MaxRate             float64       // this limit and the next three are 0 for none
	PublishRate, Logins int
	Bandwidth           int64
	Relay               bool // may publish in other users' names
}

// Authority applies a server's settings for access. It is safe for concurrent use.
type Authority struct {
	log       *slog.Logger
	logRate   *rate.Limiter
	hasher    *hasher
	verifying *semaphore.Weighted // signatures, so that a rush of tokens leaves processors to the loops

	reloading sync.Mutex
	policy    atomic.Pointer[policy]
}

// New makes an authority from checked settings, and reads the files that they name.
func New(settings *config.Fanout, log *slog.Logger) (*Authority, error) {
	cores := min(runtime.NumCPU(), runtime.GOMAXPROCS(0))
	a := &Authority{
		log: log, logRate: rate.NewLimiter(1, 20),
		hasher: newHasher(cores), verifying: semaphore.NewWeighted(int64(max(cores/2, 1))),
	}
	a.policy.Store(&policy{rights: &rightsCache{}})
	if err := a.Reload(settings); err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

// Reload applies all of the new settings, or none. Afterwards ask again for the Rights of each connection.
func (a *Authority) Reload(settings *config.Fanout) error {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	old := a.policy.Load()
	p, err := newPolicy(settings, old.rights)
	if err != nil {
		return err
	}
	if p.source.url == old.source.url {
		p.remote = old.remote
	} else if p.source.url != "" {
		p.remote = token.Follow(p.source.url, a.trustAt(p), a.log)
	}
	a.policy.Store(p)
	if old.remote != nil && old.remote != p.remote {
		old.remote.Close()
	}
	a.hasher.forget(func(user string) bool { return p.accounts[user] == nil })
	return nil
}

// trustAt follows the CA for p's key set through later reloads.
func (a *Authority) trustAt(p *policy) func() *tls.Config {
	url, first := p.source.url, p.trust
	return func() *tls.Config {
		if current := a.policy.Load(); current.source.url == url {
			return current.trust
		}
		return first
	}
}

// Close ends the background work. Log-ins that wait for it get ErrBusy.
func (a *Authority) Close() {
	a.hasher.close()
	if remote := a.policy.Load().remote; remote != nil {
		remote.Close()
	}
}

// Rights returns what an identity may do now, without blocking. The same rules give the same pointer,
// across reloads too. An error means that the log-in is revoked, and its text is for the client.
// It does not look at Expires.
func (a *Authority) Rights(id Identity) (*Rights, error) { return a.policy.Load().rightsOf(id) }
