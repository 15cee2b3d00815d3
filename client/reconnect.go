package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/spillway/spillway/internal/stream"
)

// Each wait before dialling again is random up to a ceiling that doubles, so that
// the clients of a server that has gone do not all come back at once.
const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = 5 * time.Second
	// After this long away, subscriptions hear of a gap without waiting to learn whether there is one.
	longAbsence = 30 * time.Second
)

// run serves one connection after another. It starts with none only in the background.
func (c *Client) run(conn *connection) {
	var err error
	var warnAt time.Time // if no server has answered by then
	next, ceiling := 0, firstRetry
	for {
		if conn != nil {
			err = conn.serve(c.ctx)
			c.use(nil)
			conn.abandon(err)
			// Only the same server can resume exactly, so it comes first unless it is known to have gone.
			next, warnAt = conn.server, time.Now().Add(longAbsence)
			if hasCode(err, stream.CodeMove) || hasCode(err, stream.CodeShutdown) {
				next, warnAt = next+1, time.Now()
			} else if errors.Is(err, errSilent) {
				next++
			}
			if time.Since(conn.started) > lastRetry {
				ceiling = firstRetry
			}
		}
		if err != nil {
			if !c.worthRetrying(err) {
				return
			}
			if !hasCode(err, stream.CodeMove) { // the server spreads those itself
				c.sleep(rand.N(ceiling))
				ceiling = min(2*ceiling, lastRetry)
			}
		}
		if conn, err = c.connectAny(c.ctx, next); err == nil {
			c.use(conn)
			c.options.Logger.Info("connected", "server", c.servers[conn.server])
			c.report(nil)
		} else if !warnAt.IsZero() && time.Now().After(warnAt) {
			warnAt = time.Time{}
			c.warnOfGap()
		}
	}
}

func (c *Client) warnOfGap() {
	c.mutex.Lock()
	subscriptions := c.inOrder()
	c.mutex.Unlock()
	for _, s := range subscriptions {
		s.follower.WarnOfGap()
	}
	c.afterBatch()
}

func hasCode(err error, code stream.Code) bool {
	reason, ok := errors.AsType[*ServerError](err)
	return ok && reason.Code == code
}

func (c *Client) sleep(duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-c.ctx.Done():
	}
}

// connectAny tries each server once.
func (c *Client) connectAny(ctx context.Context, first int) (*connection, error) {
	var failures []error
	for i := range c.servers {
		server := (first + i) % len(c.servers)
		conn, err := c.connect(ctx, server)
		if err == nil {
			return conn, nil
		}
		failures = append(failures, fmt.Errorf("connecting to %s: %w", c.servers[server], err))
	}
	return nil, errors.Join(failures...)
}

func (c *Client) worthRetrying(err error) bool {
	if c.ctx.Err() != nil {
		return false
	}
	c.options.Logger.Warn("not connected", "error", err)
	c.report(err)
	if reason, ok := errors.AsType[*ServerError](err); ok && reason.Final() && !c.options.Background {
		c.end(err)
		return false
	}
	return true
}

func (c *Client) report(err error) {
	if c.options.OnConnection != nil {
		c.options.OnConnection(err)
	}
}
