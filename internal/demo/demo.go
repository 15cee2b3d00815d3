// Package demo shows a fast and a slow client reading one market, through the real bus and server.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"time"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/tape"
)

const (
	group = "239.255.77.254" // not the default bus's, and its port is a free one too
	// endTopic carries the feed's last message, by which the readers know that they have all of it.
	endTopic      = "demo.end"
	frameInterval = 100 * time.Millisecond
	patience      = 15 * time.Second // for steps that take milliseconds unless something is wrong
)

// Options say what to show.
type Options struct {
	Tape        io.Reader // JSON lines; nil is a made-up market
	TapeName    string
	Instruments int           // of the made-up market
	Speed       float64       // times the feed's own pace
	Duration    time.Duration // 0 runs until ctx is done or the tape ends
	Logger      *slog.Logger
}

type demo struct {
	Options
	feed       feed
	fast, slow *reader
	urls       []string // of the server: for the readers, and for browsers
}

// Run shows the demonstration on out, live if that is a terminal, and then writes a summary.
func Run(ctx context.Context, out io.Writer, o Options) error {
	settings, err := privateSettings()
	if err != nil {
		return err
	}
	urls, shutdown, err := startServer(settings, o.Logger)
	if err != nil {
		return err
	}
	defer shutdown()

	busConfig := settings.Bus.Config()
	busConfig.Logger = o.Logger
	publisher, err := bus.NewPublisher(busConfig)
	if err != nil {
		return err
	}
	defer publisher.Close()

	d := &demo{Options: o, feed: feed{Publisher: publisher}, fast: newReader("fast"), slow: newReader("slow"), urls: urls}
	d.slow.limit(slowRate(0))
	for _, r := range []*reader{d.fast, d.slow} {
		connection, err := r.connect(urls[0], client.Request{Patterns: []string{">"}, EveryTick: r == d.fast}, o.Logger)
		if err != nil {
			return err
		}
		defer connection.Close()
	}
	if !await(func() bool { return d.fast.tally().subscribed && d.slow.tally().subscribed }) {
		return errors.New("the readers got no snapshot from the server")
	}
	return d.run(ctx, out)
}

// privateSettings configures a bus and a server that no other program is using.
func privateSettings() (*config.Fanout, error) {
	probe, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	defer probe.Close()
	settings := config.DefaultFanout()
	settings.Bus.URL = fmt.Sprintf("udp://%s:%d", group, probe.LocalAddr().(*net.UDPAddr).Port)
	settings.Admin.Listen = "127.0.0.1:0"
	settings.Listeners = []config.Listener{{URL: "tcp://127.0.0.1:0"}, {URL: "ws://127.0.0.1:0"}}
	settings.Server.Loops, settings.Server.Drain = 1, config.Duration(frameInterval)
	return settings, nil
}

func (d *demo) run(ctx context.Context, out io.Writer) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if d.Duration > 0 {
		defer time.AfterFunc(d.Duration, stop).Stop()
	}
	played := make(chan error, 1)
	go func() { played <- d.play(ctx) }()
	meter := newMeter(d, time.Now())
	err := d.watch(meter, newView(out, d.title(), d.urls[0], strings.Replace(d.urls[1], "ws", "http", 1)+"/"), played)
	elapsed := time.Since(meter.started)

	d.slow.unlimit()
	if err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	if err := d.feed.Event(endTopic, nil); err != nil {
		return err
	}
	agree := await(func() bool { return d.fast.tally().ended && d.slow.tally().ended && d.fast.holdsSameAs(d.slow) })
	text := summary(elapsed, d.feed.counts(), d.fast.tally(), d.slow.tally())
	if agree && len(d.fast.values()) > 0 {
		text += "Both readers ended on the same prices.\n"
	}
	if _, err = io.WriteString(out, text); !agree {
		return errors.New("the readers did not end on the same prices")
	}
	return err
}

func (d *demo) title() string {
	if d.Tape == nil {
		return "a made-up market"
	}
	return fmt.Sprintf("%q at %gx", filepath.Base(d.TapeName), d.Speed)
}

func (d *demo) play(ctx context.Context) error {
	if d.Tape == nil {
		return newMarket(d.Instruments).run(ctx, &d.feed, d.Speed)
	}
	_, err := tape.Play(ctx, d.Tape, &d.feed, tape.Options{Name: d.TapeName, Speed: d.Speed})
	return err
}

// watch draws frames until the feed ends.
func (d *demo) watch(meter *meter, view view, played <-chan error) error {
	defer view.close()
	frames := time.NewTicker(frameInterval)
	defer frames.Stop()
	for {
		select {
		case err := <-played:
			return err
		case now := <-frames.C:
			frame := meter.measure(now)
			d.slow.limit(slowRate(frame.feedRate))
			view.show(frame)
		}
	}
}

// slowRate is what the slow reader manages: a tenth of the feed, but enough to see it move.
func slowRate(feedRate float64) float64 { return max(feedRate/10, 25) }

func await(condition func() bool) bool {
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
