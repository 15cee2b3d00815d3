package tape

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/spillway/spillway/message"
)

// Publisher is the part of a bus publisher that a tape needs.
type Publisher interface {
	Publish(*message.Message) error
	MarkStale(pattern string) error
	MarkLive(pattern string) error
}

// Options say how to play a tape.
type Options struct {
	Name       string  // of the file, for errors
	Speed      float64 // times the pace of the tape's own times; 0 is flat out
	Lasting    bool    // mark all state as lasting
	MaxMessage int     // the bus's limit, from which that on a line follows; 0 is the default
}

var lasting = message.Extensions("").WithLasting()

// Play publishes each line as soon as it is whole and due, and returns the number of messages that it published.
// An error other than ctx's names a line: all those before it were published, and none from it on.
// It returns once ctx is done, even if the input is a pipe on which nothing comes.
func Play(ctx context.Context, input io.Reader, to Publisher, o Options) (published int, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r := startReader(ctx, input, cmp.Or(o.MaxMessage, message.DefaultMaxSize))
	pace := pacer{speed: o.Speed}
	for {
		var b *batch
		select {
		case b = <-r.full:
		case <-ctx.Done():
			return published, ctx.Err()
		}
		for i := range b.lines {
			l := &b.lines[i]
			if err := pace.wait(ctx, l.Time); err != nil {
				return published, err
			}
			if err := send(&l.Delivery, to, o.Lasting); err != nil {
				return published, fmt.Errorf("%s:%d: %w", o.Name, l.number, err)
			}
			if l.Notice == 0 {
				published++
			}
		}
		switch {
		case b.last && b.err == nil:
			return published, nil
		case b.err != nil:
			return published, fmt.Errorf("%s:%d: %w", o.Name, b.number, b.err)
		}
		r.played <- b
	}
}

func send(d *message.Delivery, to Publisher, makeLasting bool) error {
	switch d.Notice {
	case message.NoticeStale:
		return to.MarkStale(d.Topic)
	case message.NoticeLive:
		return to.MarkLive(d.Topic)
	case message.NoticeSnapshotEnd, message.NoticeGap, message.NoticeComplete, message.NoticeDenied:
		return nil // these spoke of the subscription that was recorded, not of the data
	}
	if makeLasting && d.Kind != message.Event && !d.Extensions.Lasting() {
		d.Extensions += lasting
	}
	return to.Publish(&d.Message)
}

// pacer measures every line from the first that has a time, so that delays do not add up.
type pacer struct {
	speed          float64
	first, started time.Time
}

func (p *pacer) wait(ctx context.Context, at time.Time) error {
	if p.speed == 0 || at.IsZero() {
		return ctx.Err()
	}
	if p.first.IsZero() {
		p.first, p.started = at, time.Now()
	}
	due := time.Duration(min(max(0, float64(at.Sub(p.first))/p.speed), math.MaxInt64/2))
	if early := due - time.Since(p.started); early > 0 {
		select {
		case <-time.After(early):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
