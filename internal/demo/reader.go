package demo

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/message"
)

// slowBurst makes up for a sleep that overshoots, as most do at a millisecond.
const slowBurst = 10

// reader is one client of the server, and what it has been given.
type reader struct {
	name string
	pace *rate.Limiter

	mu      sync.Mutex
	total   tally
	state   map[string]*held // by topic
	quotes  map[string]*quote
	symbols []string // in the order of their first message
}

type tally struct {
	counts
	merged, lost      uint64
	age               time.Duration // of all messages together, each from its publishing to its handling
	subscribed, ended bool
}

type held struct {
	seq    uint64
	fields message.Record
	data   string
}

// quote is one row of the board. A symbol is the last segment of a topic, so its book and its trades share a row.
type quote struct {
	bid, ask, last message.Value
	stale          bool
}

func newReader(name string) *reader {
	return &reader{name: name, pace: rate.NewLimiter(rate.Inf, slowBurst), state: map[string]*held{}, quotes: map[string]*quote{}}
}

func (r *reader) limit(perSecond float64) { r.pace.SetLimit(rate.Limit(perSecond)) }

func (r *reader) unlimit() { r.pace.SetLimit(rate.Inf) }

func (r *reader) connect(url string, request client.Request, logger *slog.Logger) (*client.Client, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	connection, err := client.Dial(ctx, url, client.Options{Name: "demo " + r.name, Logger: logger})
	if err != nil {
		return nil, err
	}
	if _, err = connection.Subscribe(request, r.handle); err != nil {
		connection.Close()
		return nil, err
	}
	return connection, nil
}

func (r *reader) handle(d *message.Delivery) {
	time.Sleep(r.pace.Reserve().Delay())
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case d.Notice == message.NoticeSnapshotEnd:
		r.total.subscribed = true
	case d.Notice == message.NoticeGap:
		r.total.lost += d.Lost
	case d.Notice != 0:
		r.quote(d.Topic).stale = d.Notice == message.NoticeStale
	case d.Topic == endTopic:
		r.total.ended = true
	case d.Kind == message.Event:
		r.total.trades++
		r.total.age += time.Since(d.Time)
		r.quote(d.Topic).last = d.Fields.Get("price")
	default:
		r.hold(d)
	}
}

func (r *reader) hold(d *message.Delivery) {
	h := r.state[d.Topic]
	if h == nil {
		h = new(held)
		r.state[d.Topic] = h
	}
	if d.Seq > h.seq {
		r.total.updates++
		r.total.merged += d.Seq - h.seq - 1
		r.total.age += time.Since(d.Time)
		h.seq = d.Seq
	}
	h.fields, h.data = append(h.fields[:0], d.Fields...), string(d.Data)
	q, get := r.quote(d.Topic), d.Fields.Get
	q.bid, q.ask = cmp.Or(get("bid"), get("bid1")), cmp.Or(get("ask"), get("ask1"))
	q.last, q.stale = cmp.Or(get("last"), get("price"), q.last), d.Stale != message.Live
}

func (r *reader) quote(topic string) *quote {
	symbol := topic[strings.LastIndexByte(topic, '.')+1:]
	if r.quotes[symbol] == nil {
		r.quotes[symbol], r.symbols = new(quote), append(r.symbols, symbol)
	}
	return r.quotes[symbol]
}

func (r *reader) tally() tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.total
}

func (r *reader) firstSymbols(most int) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.symbols[:min(most, len(r.symbols))])
}

func (r *reader) quoteOf(symbol string) quote {
	r.mu.Lock()
	defer r.mu.Unlock()
	return *cmp.Or(r.quotes[symbol], new(quote))
}

// values returns the value of each topic that has one, in binary form.
func (r *reader) values() map[string]string {
	r.mu.Lock()
	defer r.mu.Unlock()
	values := map[string]string{}
	for topic, h := range r.state {
		// Merged changes can leave the same fields in another order.
		slices.SortFunc(h.fields, func(a, b message.Field) int { return strings.Compare(a.Name, b.Name) })
		if value := string(h.fields.Append(nil)) + h.data; value != "" {
			values[topic] = value
		}
	}
	return values
}

func (r *reader) holdsSameAs(other *reader) bool { return maps.Equal(r.values(), other.values()) }
