package publisher

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spillway/spillway/message"
)

// topicOverhead is the heap that a topic takes beside its name and its value.
const topicOverhead = 400

// Author is one origin within a publisher, which may carry those of many clients.
type Author struct {
	Origin message.Origin
	topics map[string]*topic
	ended  bool
	source message.Extensions // of a publisher that has a source name
	*account
}

// account is the heap that some authors' topics take. With no limit it is not counted.
type account struct{ bytes, limit int64 }

// ErrAuthorFull is in the error of a write that would take an author past its limit.
var ErrAuthorFull = errors.New("the author's topics would pass the limit")

// NewAuthor adds an origin whose topics may take up to limit bytes.
func (p *Publisher) NewAuthor(limit int64) *Author {
	return &Author{Origin: message.Origin(p.random.Uint64()), topics: map[string]*topic{}, account: &account{limit: limit}}
}

// NewSibling adds an origin that shares the limit of another.
func (p *Publisher) NewSibling(of *Author) *Author {
	a := p.NewAuthor(0)
	a.account = of.account
	return a
}

// EndAuthor begins to release an author's topics. Receivers mark its state stale for the cause, unless that is lasting.
func (p *Publisher) EndAuthor(a *Author, cause message.Cause) {
	if a.ended {
		return
	}
	a.ended = true
	for _, t := range a.topics {
		if t.last.Kind == message.Image {
			t.parting = cause
		}
	}
	p.parting = slices.AppendSeq(p.parting, maps.Values(a.topics))
}

// releaseParting releases one topic of an author that has ended.
func (p *Publisher) releaseParting(now time.Duration) (cost int) {
	t := p.parting[0]
	if p.parting[0], p.parting = nil, p.parting[1:]; t.last.Kind == 0 {
		return 0
	}
	if t.last.Kind == message.Image {
		t.last.Stale, t.last.Opaque = t.parting, false
	}
	return p.release(t, now)
}

// checkRoom refuses a write that adds to an author that is full.
func (a *Author) checkRoom(t *topic, e *message.Envelope) error {
	grows := t.last.Kind == 0 || e.Kind != message.Event && len(e.Body) > t.value.MaxSize() ||
		e.Kind == message.Update && a.bytes > a.limit && t.value.Exceeds(e.Body, t.value.MaxSize())
	if grows && a.bytes+int64(len(e.Body)) > a.limit && !message.IsReserved(t.name) {
		return fmt.Errorf("%w of %d bytes", ErrAuthorFull, a.limit)
	}
	return nil
}

func (a *Author) recount(t *topic) {
	if a.limit == 0 {
		return
	}
	memory := 0
	if t.last.Kind != 0 {
		memory = topicOverhead + 2*len(t.name) + cap(t.last.Extensions) + t.value.Memory()
	}
	a.bytes += int64(memory - t.memory)
	t.memory = memory
}
