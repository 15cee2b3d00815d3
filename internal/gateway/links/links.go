//go:build unix

// Package links drives package wan's machine with a bus, sockets and a clock.
//
// One mutex guards the machine. Whoever has work for it (the bus's goroutine, each link's reader, the alarm)
// takes the mutex once for a batch and ends with a turn, so nothing is queued on the way. Each link's
// writer takes its bytes under the mutex, and compresses and writes them outside it.
package links

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/internal/transport"
	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/wan"
)

// handOverTime bounds a stop, apart from the goodbyes.
const handOverTime = 3 * time.Second

// Links is a gateway's place on its bus, and its links to other sites.
type Links struct {
	site    string
	log     *slog.Logger
	refused func(remote string, why *transport.Refusal)
	port    *bus.Port
	feed    feed

	working        sync.WaitGroup // the dialers, the alarm and the bus's requests
	ready, stopped chan struct{}
	finished       chan struct{}

	mutex       sync.Mutex
	machine     *wan.Gateway
	plan        *Plan
	connections map[*connection]struct{}
	dialers     map[string]*dialer // by URL
	ledger      ledger
	woken       []*connection // since the mutex was taken
	alarm       *time.Timer
	alarmAt     time.Time // zero once it has rung
	stage       stage
}

type stage int

const (
	starting stage = iota
	serving
	stopping
	stopped
)

// Start joins the bus and begins to dial. Refused is told of each connection that this end gives up for a fault of its peer.
func Start(plan *Plan, log *slog.Logger, refused func(remote string, why *transport.Refusal)) (*Links, error) {
	l := &Links{
		log: log, refused: refused, plan: plan, connections: map[*connection]struct{}{}, dialers: map[string]*dialer{}, ledger: ledger{},
		ready: make(chan struct{}), stopped: make(chan struct{}), finished: make(chan struct{}), alarm: time.NewTimer(0),
	}
	if err := l.join(); err != nil {
		return nil, err
	}
	log.Info("joined the bus", "site", l.site)
	l.working.Go(l.ring)
	l.working.Go(func() { l.port.Serve(l.takeRequests) })
	l.Follow(plan)
	return l, nil
}

func (l *Links) join() (err error) {
	l.mutex.Lock() // the bus's first input waits for the machine
	defer l.mutex.Unlock()
	settings := l.plan.settings
	if l.site, err = siteName(settings); err != nil {
		return err
	}
	busConfig := settings.Bus.Config()
	busConfig.Logger, l.feed.links, l.feed.started = l.log, l, time.Now()
	if l.port, err = bus.OpenPort(busConfig, append([]string{message.Inbox + ".>"}, settings.Site.Topics...), &l.feed); err != nil {
		return err
	}
	var seed [32]byte
	_, _ = cryptorand.Read(seed[:]) // it cannot fail
	l.machine = wan.New(l.plan.machine(l.site), wan.Ports{
		Bus: l.port.Settings, Out: l.port.Out, Refresh: l.port.Refresh, Random: rand.New(rand.NewChaCha8(seed)), Log: l.log,
	}, time.Now())
	return nil
}

// Site returns the name of this site.
func (l *Links) Site() string { return l.site }

// Ready is closed once the cache has had its first refresh.
func (l *Links) Ready() <-chan struct{} { return l.ready }

// Follow applies a new plan. It ends only the links that the plan refuses, or gives other terms.
func (l *Links) Follow(plan *Plan) {
	now := l.enter()
	defer l.leave(now)
	if l.stage >= stopping {
		return
	}
	l.plan = plan
	l.machine.Configure(plan.machine(l.site))
	for c := range l.connections {
		c.review(now)
	}
	l.followDialers(now)
}

// Stop hands over, says goodbye on each link and leaves the bus.
func (l *Links) Stop() error {
	now := l.enter()
	l.stage = stopping
	for _, d := range l.dialers {
		d.cancel()
	}
	l.machine.Stop(now)
	l.leave(now)

	var late error
	ctx, cancel := context.WithTimeout(context.Background(), handOverTime)
	defer cancel()
	select {
	case <-l.stopped:
	case <-ctx.Done():
		late = errors.New("the time for handing over is up")
	}
	now = l.enter()
	for c := range l.connections {
		c.link.Close(wan.ErrStopping, now)
	}
	l.leave(now)
	close(l.finished)
	err := l.port.Close()
	l.working.Wait()
	return errors.Join(late, err)
}
