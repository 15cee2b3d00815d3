//go:build unix

package links

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"time"

	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/internal/transport"
	"github.com/spillway/spillway/wan"
)

// The pauses between attempts, each of which is then varied by a quarter.
const (
	firstPause   = 50 * time.Millisecond
	longestPause = time.Second
	refusedPause = 3 * time.Second // only an operator can mend a credential or a version
)

// dialer keeps the link of one entry that has a URL.
type dialer struct {
	links  *Links
	cancel context.CancelFunc
	retry  chan struct{} // cuts a pause short
	logged string        // the last failure, which only its goroutine uses

	// The rest is under the mutex.
	entry    entry
	last     *connection // open or ended; nil before the first
	failures uint64
}

// followDialers starts, changes and ends dialers to match the plan.
func (l *Links) followDialers(now time.Time) {
	running := l.dialers
	l.dialers = map[string]*dialer{}
	for _, e := range l.plan.entries {
		if d := running[e.URL]; d != nil {
			d.change(e, now)
			l.dialers[e.URL] = d
			delete(running, e.URL)
		} else if e.Dials() {
			ctx, cancel := context.WithCancel(context.Background())
			d = &dialer{links: l, cancel: cancel, retry: make(chan struct{}, 1), entry: e}
			l.dialers[e.URL] = d
			l.working.Go(func() { d.keep(ctx) })
		}
	}
	for _, d := range running {
		d.cancel()
		d.hangUp(&stream.Reason{Code: stream.CodeShutdown, Text: "the link has been removed from the settings"}, now)
	}
}

// change leaves new credentials for the next attempt: the peer decides whether the old ones are still good.
func (d *dialer) change(e entry, now time.Time) {
	otherSite := e.Site != d.entry.Site && e.Site != "" && d.last != nil && e.Site != d.last.site
	if otherSite || !sameTerms(e.terms(), d.entry.terms()) {
		d.hangUp(errNewTerms, now)
	}
	d.entry = e
	select {
	case d.retry <- struct{}{}:
	default:
	}
}

// hangUp ends whichever link has the entry's terms: its own, or the one from the same site that stayed in its place.
func (d *dialer) hangUp(why error, now time.Time) {
	if d.last == nil {
		return
	}
	if d.last.link.Redundant() {
		for c := range d.links.connections {
			if c.dialer == nil && c.site == d.last.link.Stats().Site {
				c.link.Close(why, now)
			}
		}
	}
	d.last.link.Close(why, now)
}

func (d *dialer) up() bool { return d.last != nil && (d.last.link.Up() || d.last.link.Redundant()) }

func (d *dialer) keep(ctx context.Context) {
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, longestPause) {
		began := time.Now()
		last := d.attempt(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case last.needsOperator():
			pause = refusedPause
		case last.wasUp && time.Since(began) > longestPause: // a link that ends as soon as it is up still backs off
			pause = firstPause
		}
		if last.wasUp {
			d.logged = ""
		} else {
			d.failed(last.err)
		}
		d.sleep(ctx, pause*3/4+rand.N(pause/2))
	}
}

// attempt returns when the link has ended, and so has any that stayed in its place.
func (d *dialer) attempt(ctx context.Context) (result outcome) {
	l := d.links
	l.mutex.Lock()
	e, limit := d.entry, time.Duration(l.plan.settings.Site.Silence)
	l.mutex.Unlock()
	c, err := l.connect(ctx, e, limit)
	if err != nil {
		return outcome{err: err}
	}
	c.run(func(now time.Time) *wan.Link {
		if ctx.Err() != nil {
			return nil
		}
		c.dialer, d.last = d, c
		return l.machine.Dial(d.entry.terms(), d.entry.secret, c.wake, now)
	})
	for ; ctx.Err() == nil && c.link != nil; d.sleep(ctx, firstPause) {
		l.mutex.Lock()
		redundant := c.link.Redundant()
		result = outcome{result.wasUp || redundant || c.site != "", c.link.Err(), c.link.Goodbye()}
		l.mutex.Unlock()
		if !redundant {
			break
		}
	}
	return result
}

func (l *Links) connect(ctx context.Context, e entry, limit time.Duration) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	dialled, err := (&net.Dialer{KeepAlive: -1}).DialContext(ctx, "tcp", e.Address())
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, fmt.Errorf("no connection within %v (gateway.silence)", limit)
	} else if err != nil {
		return nil, plain(err)
	}
	socket := dialled.(*net.TCPConn)
	stream := transport.Direct(socket)
	if e.secure != nil {
		stop := context.AfterFunc(ctx, func() { socket.Close() })
		if stream, err = transport.ClientTLS(stream, e.Host(), e.secure, "wan://"); !stop() {
			err = fmt.Errorf("no answer within %v (gateway.silence)", limit)
		}
	}
	if err != nil {
		socket.Close()
		return nil, fmt.Errorf("TLS handshake: %w", plain(err))
	}
	return l.newConnection(socket, stream), nil
}

func (d *dialer) failed(err error) {
	d.links.mutex.Lock()
	d.failures++
	url := d.entry.URL
	d.links.mutex.Unlock()
	if why := describe(err); why != d.logged {
		d.logged = why
		d.links.log.Warn("cannot link; dialling goes on", "url", url, "why", why)
	}
}

func (d *dialer) sleep(ctx context.Context, pause time.Duration) {
	select {
	case <-ctx.Done():
	case <-d.retry:
	case <-time.After(pause):
	}
}

// outcome is how an attempt ended.
type outcome struct {
	wasUp   bool
	err     error
	goodbye *stream.Reason // if this end said one
}

func (o outcome) needsOperator() bool {
	said, _ := errors.AsType[*stream.Reason](o.err)
	if reason := cmp.Or(said, o.goodbye); reason != nil {
		return reason.Final() || reason.Code == stream.CodeLogIn
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](o.err)
	op, ok := errors.AsType[*net.OpError](o.err)
	return untrusted || ok && op.Op == "remote error" // as crypto/tls reports an alert
}
