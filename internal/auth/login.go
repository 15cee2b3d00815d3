package auth

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/auth/token"
)

var (
	errWrongPassword = errors.New("the user name or the password is wrong")
	errLogInNeeded   = errors.New("this server needs a log-in: a password, a token or a client certificate")
)

// LogIn checks credentials, which may take a while. The error's text is for the client.
func (a *Authority) LogIn(ctx context.Context, c Credentials) (Identity, error) {
	id, err := a.identify(ctx, a.policy.Load(), c)
	if err != nil {
		return Identity{}, err
	}
	if c.User != "" && c.User != id.User {
		return Identity{}, fmt.Errorf("the %s is for '%.80s', not for '%.80s'", id.Method, id.User, c.User)
	}
	id.listener = c.Listener
	// This sees any reload meanwhile, and builds the rights away from the loops.
	if _, err := a.Rights(id); err != nil {
		return Identity{}, err
	}
	return id, nil
}

func (a *Authority) identify(ctx context.Context, p *policy, c Credentials) (Identity, error) {
	door := p.door(c.Listener)
	switch {
	case c.Token != "" && c.Password != "":
		return Identity{}, errors.New("give a password or a token, not both")
	case c.Token+c.Password != "" && !door.secrets:
		return Identity{}, errors.New("this address takes no passwords or tokens, since it is not encrypted; use tls or wss")
	case c.Token != "":
		return a.byToken(ctx, p, c.Token)
	case c.Password != "":
		return a.byPassword(ctx, p, c.User, c.Password)
	case c.Certificate != nil && door.certificates:
		name := c.Certificate.Subject.CommonName
		if p.accounts[name] == nil {
			return Identity{}, fmt.Errorf("the certificate is for '%.80s', who is not a user here", name)
		}
		return Identity{User: name, Method: Certificate, Expires: c.Certificate.NotAfter}, nil
	case c.User != "":
		return Identity{}, errors.New("a user name needs a password, a token or a client certificate")
	}
	return Identity{Method: Anonymous}, nil
}

func (a *Authority) byPassword(ctx context.Context, p *policy, user, password string) (Identity, error) {
	if p.decoy == nil {
		return Identity{}, errors.New("this server does not take passwords")
	}
	against, fault := p.accounts[user], "the password is wrong"
	if against == nil || against.hashText == "" {
		against, fault = p.decoy, "there is no such user with a password"
	}
	right, err := a.hasher.check(ctx, user, password, against)
	if err != nil {
		return Identity{}, err
	}
	if !right {
		if a.logRate.Allow() {
			a.log.Warn("password refused", "user", fmt.Sprintf("%.80s", user), "reason", fault)
		}
		return Identity{}, errWrongPassword
	}
	return Identity{User: user, Method: Password, hash: against.hashText}, nil
}

func (a *Authority) byToken(ctx context.Context, p *policy, text string) (Identity, error) {
	if p.keys == nil && p.remote == nil {
		return Identity{}, errors.New("this server does not take tokens")
	}
	parsed, err := token.Parse(text)
	if err != nil {
		return Identity{}, err
	}
	keys := p.keys
	if p.remote != nil {
		if keys, err = p.remote.KeysFor(ctx, parsed); err != nil {
			return Identity{}, fmt.Errorf("%w: %w", err, ErrBusy)
		}
	}
	if err := a.verifying.Acquire(ctx, 1); err != nil {
		return Identity{}, err
	}
	defer a.verifying.Release(1)
	claims, err := parsed.Verify(keys, p.source.terms, time.Now())
	if err != nil {
		return Identity{}, err
	}
	if err := config.CheckName(claims.User); err != nil {
		return Identity{}, fmt.Errorf("the token's user: %w", err)
	}
	return Identity{User: claims.User, Method: Token, Expires: claims.Expires, token: &tokenProof{p.source, claims.Key, claims.Groups}}, nil
}
