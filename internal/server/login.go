//go:build unix

package server

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/spillway/spillway/internal/audit"
	"github.com/spillway/spillway/internal/auth"
	"github.com/spillway/spillway/internal/session"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

// LogIn checks credentials away from the loop.
func (c *connection) LogIn(credentials auth.Credentials) {
	credentials.Certificate, credentials.Listener = c.conn.Certificate(), c.conn.Listener()
	ctx, cancel := context.WithCancel(context.Background())
	c.cancelLogIn = cancel
	go func() {
		identity, err := c.shard.server.authority.LogIn(ctx, credentials)
		cancel()
		c.shard.loop.Post(func() {
			if c.cancelLogIn = nil; c.Ended() {
				return
			}
			if refusal := c.admit(identity, err); refusal != nil {
				c.recordRefusal(credentials.User, refusal.Text)
				c.Refuse(refusal, time.Now())
			}
		})
	}()
}

func (c *connection) admit(identity auth.Identity, err error) *session.Refusal {
	server, renewal := c.shard.server, c.grant.Rights != nil
	var rights *auth.Rights
	if err == nil {
		rights, err = server.authority.Rights(identity) // on the loop, so that no reload can come between
	}
	switch {
	case errors.Is(err, auth.ErrBusy):
		return session.Refusef("login_busy", stream.CodeBusy, "%v", err)
	case err != nil:
		return session.Refusef("login", stream.CodeLogIn, "%v", err)
	case renewal && identity.User != c.identity.User:
		return session.Refusef("login", stream.CodeLogIn, "the new token is for another user")
	case renewal:
	case server.audit.Failing() != nil:
		return session.Refusef("audit", stream.CodeInternal, "the server cannot write its audit log")
	case !server.logins.enter(identity.User, rights.Logins):
		c.identity = identity
		return tooManyLogins(rights)
	default:
		c.grant.User, c.grant.Inbox = identity.User, message.Inbox+"."+rand.Text()
	}
	c.identity, c.grant.Expires, c.grant.Rights = identity, identity.Expires, rights
	c.Admit(c.grant, time.Now())
	if !renewal {
		c.openLedger()
	}
	return nil
}

func tooManyLogins(rights *auth.Rights) *session.Refusal {
	return session.Refusef("logins", stream.CodeBusy, "the user is at the limit of %d log-ins at once", rights.Logins)
}

// reviewRights applies reloaded rules.
func (c *connection) reviewRights(now time.Time) {
	if c.Client == nil {
		return
	}
	server := c.shard.server
	rights, err := server.authority.Rights(c.identity)
	var refusal *session.Refusal
	switch {
	case err != nil:
		refusal = session.Refusef("login_revoked", stream.CodeLogIn, "the log-in has been revoked: %v", err)
	case rights.Logins > 0 && server.logins.count(c.identity.User) > rights.Logins:
		refusal = tooManyLogins(rights)
	default:
		c.grant.Rights = rights
		c.Regrant(c.grant)
		return
	}
	c.record(audit.Record{Event: audit.Revoked, Text: refusal.Text})
	c.Refuse(refusal, now)
}

// makeWay ends a connection that has probably died, if its user is waiting to log in again.
func (c *connection) makeWay(now time.Time) {
	const lately = 10 * time.Second // above the longest wait of a client between attempts
	if c.Unheard(now) && c.grant.Logins > 0 && now.Sub(c.shard.server.logins.lastKnock(c.identity.User)) < lately {
		c.Refuse(session.Refusef("logins", stream.CodeSilent, "nothing heard for three heartbeats, and the user has logged in elsewhere"), now)
	}
}

// logins counts each user's connections, on all loops.
type logins struct {
	mutex   sync.Mutex
	byUser  map[string]int
	knocked map[string]time.Time // when a user who is there was last turned away
}

func (l *logins) enter(user string, limit int) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if limit > 0 && l.byUser[user] >= limit {
		l.knocked[user] = time.Now()
		return false
	}
	l.byUser[user]++
	return true
}

func (l *logins) leave(user string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.byUser[user]--; l.byUser[user] == 0 {
		delete(l.byUser, user)
		delete(l.knocked, user)
	}
}

func (l *logins) lastKnock(user string) time.Time {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.knocked[user]
}

func (l *logins) count(user string) int {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.byUser[user]
}
