package tape

import (
	"context"
	"errors"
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
	Speed   float64 // times the pace of the tape's own times; 0 is flat out
	Lasting bool    // mark all state as lasting
}

var lasting = message.Extensions("").WithLasting()

// Play publishes every line, and returns the number of messages that it published.
// An error names a line: all those before it were published, and none from it on.
func Play(ctx context.Context, r *Reader, to Publisher, o Options) (published int, err error) {
	var d message.Delivery
	pace := pacer{speed: o.Speed}
	for {
		if err := r.Read(&d); errors.Is(err, io.EOF) {
			return published, nil
		} else if err != nil {
			return published, err
		}
		if err := pace.wait(ctx, d.Time); err != nil {
			return published, r.place(err)
		}
		if err := send(&d, to, o.Lasting); err != nil {
			return published, r.place(err)
		}
		if d.Notice == 0 {
			published++
		}
	}
}

func send(d *message.Delivery, to Publisher, makeLasting bool) error {
	switch d.Notice {
	case message.NoticeStale:
		return to.MarkStale(d.Topic)
	case message.NoticeLive:
		return to.MarkLive(d.Topic)
	case message.NoticeSnapshotEnd, message.NoticeGap:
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
