package bus

import (
	"sync/atomic"
	"unsafe"

	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/message"
)

// snapshot puts a subscription's first deliveries in order. An image that is the
// first news of its topic passes at once, and all else waits for the end of the snapshot.
type snapshot struct {
	handler  message.Handler
	closed   *atomic.Bool
	ended    bool
	caughtUp chan struct{}
	shown    map[string]bool // the topics of which there has been news
	held     []*message.Delivery
	room     int // bytes that may yet be held

	// The first value of a source's topic may be a standby's, so it is read from the cache at the end.
	cache    *cache.Cache
	deferred map[string]*cache.Topic // pinned
}

// defers reports whether a change of state is left to the end of the snapshot.
func (s *snapshot) defers(change *cache.Change) bool {
	t := change.Topic
	if change.Kind == message.Image && !s.shown[t.Name] && s.deferred[t.Name] == nil {
		if _, _, sourced := t.State().Extensions.Source(); sourced {
			s.deferred[t.Name] = s.cache.Pin(t.Name)
		}
	}
	return change.Kind != message.Event && s.deferred[t.Name] != nil
}

func (s *snapshot) deliver(d *message.Delivery) {
	if s.ended {
		s.handle(d)
		return
	}
	first := !s.shown[d.Topic]
	if s.shown[d.Topic] = true; first && d.Kind == message.Image {
		s.handle(d)
		return
	}
	s.held = append(s.held, d.Clone())
	if s.room -= memory(d); s.room < 0 {
		s.end(true)
	}
}

func (s *snapshot) end(incomplete bool) {
	if s.ended {
		return
	}
	var presenter cache.Presenter
	for _, t := range s.deferred {
		if t.State() != nil {
			presenter.Present(&cache.Change{Topic: t, Kind: message.Image}, s.handle)
		}
		s.cache.Unpin(t)
	}
	held := s.held
	s.ended, s.shown, s.held, s.deferred = true, nil, nil, nil
	s.handle(&message.Delivery{Notice: message.NoticeSnapshotEnd, Incomplete: incomplete})
	for _, d := range held {
		s.handle(d)
	}
	close(s.caughtUp)
}

func (s *snapshot) handle(d *message.Delivery) {
	if !s.closed.Load() {
		s.handler(d)
	}
}

// memory estimates what a clone of d holds. The text of a field that has not changed is shared.
func memory(d *message.Delivery) int {
	size := int(unsafe.Sizeof(*d)) + len(d.Data) + len(d.Extensions) + (len(d.Fields)+len(d.Changed))*int(unsafe.Sizeof(message.Field{}))
	for i := range d.Changed {
		size += d.Changed[i].Value.MaxSize()
	}
	return size
}
