// Package demo shows a fast, a slow and a far client reading one market, through real buses, servers and gateways.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/tape"
)

const (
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
	Bandwidth   config.Size   // of the link to the second site, a second
	Logger      *slog.Logger
}

// The readers.
const (
	fast = iota
	slow
	far // at the second site
	readers
)

var readerNames = [readers]string{"fast", "slow", "far"}

type demo struct {
	Options
	feed    feed
	sites   *sites
	readers [readers]*reader
}

// Run shows the demonstration on out, live if that is a terminal, and then writes a summary.
func Run(ctx context.Context, out io.Writer, o Options) error {
	sites, err := startSites(o.Bandwidth, o.Logger)
	if err != nil {
		return err
	}
	defer sites.shutdown()

	busConfig := sites.bus.Config()
	busConfig.Logger = o.Logger
	publisher, err := bus.NewPublisher(busConfig)
	if err != nil {
		return err
	}
	defer publisher.Close()

	d := &demo{Options: o, feed: feed{Publisher: publisher}, sites: sites}
	for i, url := range [readers]string{sites.url, sites.url, sites.farURL} {
		d.readers[i] = newReader(readerNames[i])
		connection, err := d.readers[i].connect(url, client.Request{Patterns: []string{">"}, EveryTick: i == fast}, o.Logger)
		if err != nil {
			return err
		}
		defer connection.Close()
	}
	d.readers[slow].limit(slowRate(0))
	if !d.awaitAll(func(r *reader) bool { return r.tally().subscribed }) {
		return errors.New("the readers got no snapshot from the servers")
	}
	return d.run(ctx, out)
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
	err := d.watch(meter, newView(out, d.caption()), played)
	elapsed := time.Since(meter.started)

	d.readers[slow].unlimit()
	if err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	return d.finish(out, elapsed)
}

// finish lets every reader catch up, and writes the summary.
func (d *demo) finish(out io.Writer, elapsed time.Duration) error {
	if err := errors.Join(d.feed.Event(endTopic, nil), d.sites.widen()); err != nil {
		return err
	}
	agree := d.awaitAll(func(r *reader) bool { return r.tally().ended }) && d.awaitAll(d.readers[fast].holdsSameAs)
	var tallies [readers]tally
	for i, r := range d.readers {
		tallies[i] = r.tally()
	}
	text := summary(elapsed, d.feed.counts(), tallies)
	if agree && len(d.readers[fast].values()) > 0 {
		text += "All readers ended on the same prices.\n"
	}
	_, err := io.WriteString(out, text)
	if !agree {
		return errors.New("the readers did not end on the same prices")
	}
	return err
}

func (d *demo) caption() caption {
	return caption{
		title: d.title(), link: humanize.Bytes(uint64(d.Bandwidth)) + "/s", page: d.sites.page,
		attach: fmt.Sprintf("spillway sub --server %s --max-rate 1 '>'", d.sites.url),
	}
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
			d.readers[slow].limit(slowRate(frame.feedRate))
			view.show(frame)
		}
	}
}

// slowRate is what the slow reader manages: a tenth of the feed, but enough to see it move.
func slowRate(feedRate float64) float64 { return max(feedRate/10, 25) }

func (d *demo) awaitAll(condition func(*reader) bool) bool {
	return await(func() bool { return !slices.ContainsFunc(d.readers[:], func(r *reader) bool { return !condition(r) }) })
}

func await(condition func() bool) bool {
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
