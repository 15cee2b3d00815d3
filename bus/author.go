package bus

import (
	"github.com/spillway/spillway/internal/bus/publisher"
	"github.com/spillway/spillway/message"
)

// ErrAuthorFull is in the error of a write that would take an author past its limit.
var ErrAuthorFull = publisher.ErrAuthorFull

// An Author is an origin of its own within a [Publisher]. A program that publishes
// for others makes one for each, so that their fields never mix. It is no part of
// the publisher's [Config.Source]. It is safe for concurrent use.
type Author struct {
	publisher *Publisher
	core      *publisher.Author
}

// NewAuthor adds an author, whose topics may take up to limit bytes of the publisher's memory, or any if that is 0.
func (p *Publisher) NewAuthor(limit int64) *Author {
	p.mu.Lock()
	defer p.mu.Unlock()
	return &Author{p, p.core.NewAuthor(limit)}
}

// Sibling adds another author, which shares this one's limit.
func (a *Author) Sibling() *Author {
	p := a.publisher
	p.mu.Lock()
	defer p.mu.Unlock()
	return &Author{p, p.core.NewSibling(a.core)}
}

// TryPublish is like [Publisher.TryPublish].
func (a *Author) TryPublish(m *message.Message) error { return a.publisher.tryPublish(a.core, m) }

// End makes the author's state stale for a cause, unless it is lasting, and frees it. It does not wait.
func (a *Author) End(cause message.Cause) {
	p := a.publisher
	p.mu.Lock()
	defer p.mu.Unlock()
	if cause == message.Live {
		cause = message.PublisherEnded
	}
	p.core.EndAuthor(a.core, cause)
	p.wakeSender()
}
