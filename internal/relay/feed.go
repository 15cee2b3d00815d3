package relay

import (
	"slices"
	"strings"
	"sync"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/trie"
	"github.com/spillway/spillway/message"
)

// feed merges the deliveries of all orders, which may overlap, into one input.
type feed struct {
	mutex   sync.Mutex
	sink    bus.Sink // nil once closed
	orders  trie.Trie[*order]
	opened  map[*order]struct{}
	topics  map[string]*held
	byName  trie.Trie[*held]
	orphans bool // some topic has outlived the orders that brought it
	scratch []byte
}

// held is the identity of the state that the cache has been given.
type held struct {
	topic    string
	origin   message.Origin
	seq      uint64
	events   bool     // the topic has had some too
	carriers []*order // that have brought it
	// spare is a later image, from a snapshot that overtook the ticks of an older order.
	spare *message.Delivery
}

func (f *feed) init(sink bus.Sink) {
	f.sink, f.opened, f.topics = sink, map[*order]struct{}{}, map[string]*held{}
	f.emit(input.Opened, nil)
	f.emit(input.Synced, nil) // each subscription waits for its own patterns
	sink.Flush()
}

func (f *feed) emit(kind input.Kind, payload []byte) {
	if f.sink != nil {
		f.sink.Receive(input.Input{Source: 1, Kind: kind, Payload: payload})
	}
}

// batch runs a function under the lock, and sends what it has made.
func (f *feed) batch(work func()) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.sink != nil {
		work()
		f.sink.Flush()
	}
}

func (f *feed) flush() { f.batch(func() {}) }
func (f *feed) sweep() { f.batch(func() { f.emit(input.Swept, nil) }) }

func (f *feed) close() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.sink = nil
}

func (f *feed) open(o *order) {
	f.batch(func() {
		f.orders.Put(o.pattern, o)
		f.opened[o], o.supply = struct{}{}, input.Supply{Order: o.number}
	})
}

func (f *feed) cancel(o *order) {
	f.batch(func() {
		f.withdraw(o)
		f.emit(input.Supplied, input.Supply{Order: o.number, Ended: true}.Append(nil))
	})
}

// lose tells the clients of an order that the upstream has ended it, and reports whether anybody is listening.
func (f *feed) lose(o *order) (told bool) {
	f.batch(func() {
		if _, told = f.opened[o]; told {
			f.emit(input.Missed, input.Loss{Name: o.pattern, Cause: message.OverLimit}.Append(nil))
			f.withdraw(o)
			f.supply(o, false)
		}
	})
	return told
}

// withdraw evicts the state that only this order brought: otherwise an old price would look live.
func (f *feed) withdraw(o *order) {
	f.orders.Delete(o.pattern)
	delete(f.opened, o)
	f.settle(o)
	o.marked = false
}

// conclude follows an order's snapshot.
func (f *feed) conclude(o *order, complete bool) {
	if o.supply.Complete = complete; complete && f.orphans {
		f.settle(o)
	}
	f.supply(o, complete)
}

// settle evicts the topics under an order that no open one carries or may yet bring.
func (f *feed) settle(o *order) {
	_, open := f.opened[o]
	var topics []*held
	f.byName.Under(o.pattern, func(h *held) { topics = append(topics, h) })
	for _, h := range topics {
		h.carriers = slices.DeleteFunc(h.carriers, func(carrier *order) bool { return carrier == o && !open })
		awaited := false
		f.orders.Matching(h.topic, func(other *order) { awaited = awaited || !other.supply.Complete })
		switch {
		case len(h.carriers) == 0 && !awaited:
			f.evict(h.topic)
		case len(h.carriers) == 0: // nothing keeps it up to date meanwhile
			f.orphans = true
			f.setStatus(h, message.Disconnected)
		case h.spare != nil && !open:
			f.takeState(h.spare)
		}
	}
}

// oldest returns the first of the orders that match a topic and have had their mark.
func (f *feed) oldest(topic string) (oldest *order) {
	f.orders.Matching(topic, func(o *order) {
		if o.marked && (oldest == nil || o.number < oldest.number) {
			oldest = o
		}
	})
	return oldest
}

func (f *feed) supply(o *order, complete bool) {
	o.supply.Complete = complete
	f.emit(input.Supplied, o.supply.Append(nil))
}

func (f *feed) connection(err error) {
	f.batch(func() {
		for o := range f.opened {
			if err != nil && o.marked {
				o.marked, o.supply.Denied = false, false
				f.supply(o, false)
			}
		}
	})
}

func (f *feed) reply(d *message.Delivery) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if d.Notice != 0 {
		f.emit(input.Missed, input.Loss{Name: message.Inbox + ".>", Cause: d.Cause}.Append(nil))
		return
	}
	d.Topic = message.Inbox + strings.TrimPrefix(d.Topic, client.OwnInbox)
	f.forward(input.Message, d, d.Kind, d.Fields)
}

// Address readies a client's message for the upstream, so that a reply comes back through this relay.
func Address(m *message.Message) {
	if to, _ := m.Extensions.Get(message.TagReplyTo); strings.HasPrefix(to, message.Inbox+".") {
		m.Extensions = m.Extensions.With(message.TagReplyTo, client.OwnInbox+strings.TrimPrefix(to, message.Inbox))
	}
}
