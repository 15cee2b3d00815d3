package bus

import (
	"errors"
	"sync"
	"time"

	"github.com/spillway/spillway/internal/bus/publisher"
	"github.com/spillway/spillway/message"
)

var (
	// ErrClosed is the error of a write to a publisher that is closed or closing.
	ErrClosed = publisher.ErrClosed
	// ErrWouldBlock says that the rate limit allows no message just now.
	ErrWouldBlock = errors.New("the publisher is at its rate limit")
)

// A Publisher is one author of messages. It holds the current value of each of its state topics, so
// that a receiver that starts late or loses packets can be brought up to date. It is safe for concurrent use.
type Publisher struct {
	sendingEndpoint
	wake     chan struct{} // makes the sending goroutine tick
	closing  chan struct{}
	workers  sync.WaitGroup
	close    func() error
	closeErr error

	mu        sync.Mutex
	core      *publisher.Publisher
	busyUntil time.Duration // a write before this instant is part of a burst
	woken     bool          // a tick is on its way
	timer     *time.Timer
	timerDue  time.Duration
}

// NewPublisher starts a publisher, with an origin of its own.
func NewPublisher(c Config) (*Publisher, error) {
	e, err := openToSend(c)
	if err != nil {
		return nil, err
	}
	p := &Publisher{
		sendingEndpoint: e, wake: make(chan struct{}, 1), closing: make(chan struct{}),
		core: publisher.New(e.settings, e.conn, newRandom(), 0), timer: time.NewTimer(0),
	}
	p.close = sync.OnceValue(p.shutDown)
	if c.Source != "" {
		p.core.Epoch = e.start.UnixNano()
		p.core.JoinSource(c.Source, uint8(c.Priority), 0)
	}
	p.tick()
	p.workers.Go(p.sendLoop)
	p.workers.Go(func() { p.readRequests(p.serve) })
	return p, nil
}

// Publish sends a message, first waiting if the rate limit says so. It neither changes m nor keeps a
// reference to it, and ignores its Origin, Seq and Time. A message that is refused changes nothing.
//
// A topic carries events or state, never both. The first update of a topic goes out as an image.
// An image or a delete sets the topic's status to m.Stale; an update keeps it unless m.Stale is set.
func (p *Publisher) Publish(m *message.Message) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.publish(p.core.Author, m, p.awaitBudget())
}

// TryPublish is like [Publisher.Publish], but returns [ErrWouldBlock] in place of waiting.
func (p *Publisher) TryPublish(m *message.Message) error { return p.tryPublish(p.core.Author, m) }

func (p *Publisher) tryPublish(a *publisher.Author, m *message.Message) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	if !p.core.Live.Allows(now) && !p.isClosing() {
		return ErrWouldBlock
	}
	return p.publish(a, m, now)
}

// Event publishes something that happened, which is never merged with another.
func (p *Publisher) Event(topic string, fields message.Record) error {
	return p.Publish(&message.Message{Topic: topic, Kind: message.Event, Fields: fields})
}

// Image publishes the whole value of a topic, and so makes it live.
func (p *Publisher) Image(topic string, fields message.Record) error {
	return p.Publish(&message.Message{Topic: topic, Kind: message.Image, Fields: fields})
}

// Update publishes the fields that have changed. A null value removes its field.
func (p *Publisher) Update(topic string, fields message.Record) error {
	return p.Publish(&message.Message{Topic: topic, Kind: message.Update, Fields: fields})
}

// Delete publishes that a topic has no value any more.
func (p *Publisher) Delete(topic string) error {
	return p.Publish(&message.Message{Topic: topic, Kind: message.Delete})
}

// MarkStale tells subscribers that this publisher's values under a pattern may be out of date,
// as when it has lost the exchange. Each stays so until an image replaces it, or until MarkLive.
//
// With a [Config.Source], the pattern ">" also hands the events over to a standby, until MarkLive of ">" or of [message.Sources].
func (p *Publisher) MarkStale(pattern string) error { return p.mark(pattern, message.SourceDown) }

// MarkLive tells subscribers that this publisher's values under a pattern are right as they stand.
func (p *Publisher) MarkLive(pattern string) error { return p.mark(pattern, message.Live) }

func (p *Publisher) mark(pattern string, cause message.Cause) error {
	p.mu.Lock()
	marking, err := p.core.StartMarking(pattern, cause)
	p.mu.Unlock()
	for err == nil && !marking.Done() {
		p.mu.Lock()
		now := p.awaitBudget()
		err = p.core.Mark(marking, now)
		p.dispatch(now)
		p.mu.Unlock()
	}
	return err
}

// Close sends what is waiting, ends the publisher's sessions and stays for [Config.Linger] to repair
// losses. Receivers then mark its state stale, unless that is lasting. Further calls return what the first did.
func (p *Publisher) Close() error { return p.close() }

func (p *Publisher) shutDown() error {
	p.mu.Lock()
	close(p.closing)
	p.core.Close(p.now())
	p.wakeSender()
	p.mu.Unlock()
	p.workers.Wait()
	return p.closeErr
}

func (p *Publisher) isClosing() bool {
	select {
	case <-p.closing:
		return true
	default:
		return false
	}
}
