package wan_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/sim"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/message"
)

// market is a publisher of books and trades, and the record of what it has published.
type market struct {
	*sim.Publisher
	site    *site
	random  *rand.Rand
	symbols int
	books   map[string]map[string]int64
	trades  map[string]int64 // the count on each topic, which each trade also holds
	closed  bool
}

func (s *site) market(symbols int) *market {
	return &market{
		Publisher: s.Publisher(), site: s, random: rand.New(rand.NewPCG(s.world.seed, uint64(slices.Index(s.world.sites, s)))), symbols: symbols,
		books: map[string]map[string]int64{}, trades: map[string]int64{},
	}
}

func (m *market) send(topic string, kind message.Kind, fields ...message.Field) {
	require.NoError(m.site.world.t, m.Publish(&message.Message{Topic: topic, Kind: kind, Fields: fields}))
}

func number(name string, n int64) message.Field {
	return message.Field{Name: name, Value: message.Int(n)}
}

func (m *market) topic(family string) string {
	return fmt.Sprintf("%s.%s.s%d", family, m.site.name, m.random.IntN(m.symbols))
}

func (m *market) trade(topic string) {
	m.trades[topic]++
	m.send(topic, message.Event, number("n", m.trades[topic]), number("price", m.random.Int64N(1e6)))
}

func (m *market) set(topic, field string, n int64) {
	if m.books[topic] == nil {
		m.books[topic] = map[string]int64{}
	}
	m.books[topic][field] = n
	m.send(topic, message.Update, number(field, n))
}

func (m *market) quote(topic string) {
	switch field := fmt.Sprint("f", m.random.IntN(8)); {
	case m.random.IntN(40) == 0:
		delete(m.books, topic)
		m.send(topic, message.Delete)
	case m.random.IntN(10) == 0 && m.books[topic] != nil:
		delete(m.books[topic], field)
		m.send(topic, message.Update, message.Field{Name: field})
	default:
		m.set(topic, field, m.random.Int64N(1e9))
	}
}

// open trades and quotes once in some steps, until the market is closed.
func (m *market) open(every int) *market {
	w := m.site.world
	w.each = append(w.each, func() {
		if !m.closed && w.steps%every == 0 {
			m.trade(m.topic("trades"))
			m.quote(m.topic("md"))
		}
	})
	return m
}

// desk is a subscriber on a bus. It checks each trade as it comes.
type desk struct {
	*sim.Receiver
	site                 *site
	patterns             block.Patterns
	late                 bool // it is owed trades only from its first on each topic
	answered, owedNotice bool
	order                uint64
	cache                *cache.Cache
	presenter            cache.Presenter
	ticked               time.Time

	books      map[string]map[string]int64
	stale      map[string]message.Cause
	first      map[string]int64 // trade on each topic
	next       map[string]int64 // the one that is due, after those delivered or counted as lost
	delivered  int
	lost       uint64
	gaps       []message.Cause // without a count
	gapsIn     []string
	deletes    int
	onDelivery func(*message.Delivery)
}

func (s *site) desk(patterns ...string) *desk {
	d := &desk{
		site: s, patterns: patterns, ticked: s.Now(),
		books: map[string]map[string]int64{}, stale: map[string]message.Cause{}, first: map[string]int64{}, next: map[string]int64{},
	}
	wanted := func(topic string) bool {
		return len(patterns) > 100 || slices.ContainsFunc(patterns, func(pattern string) bool { return message.Match(pattern, topic) })
	}
	d.cache = cache.New(cache.Config{Wanted: wanted, Owed: func(_ string, order uint64) bool { return order >= d.order }}, d)
	d.Receiver = s.Receiver(patterns, func(in input.Input) { require.NoError(s.world.t, d.cache.Apply(in, s.Now())) })
	d.log("starts")
	for _, pattern := range patterns {
		d.order = d.Want(pattern)
	}
	s.world.each = append(s.world.each, func() {
		d.answered = d.answered || d.complete() && d.cache.Supply().Sites
		if s.Now().Sub(d.ticked) >= time.Second {
			if d.ticked = s.Now(); d.cache.Tick(s.Now()) {
				d.Refresh()
			}
		}
	})
	return d
}

func (d *desk) Added(*cache.Topic)           {}
func (d *desk) Vacated(*cache.Topic)         {}
func (d *desk) Synced()                      {}
func (d *desk) Changed(change *cache.Change) { d.presenter.Present(change, d.take) }

func (d *desk) Lost(topic *cache.Topic, count uint64, _ message.Cause) {
	d.lost += count
	d.log("lost %d on %s", count, topic.Name)
	if d.next[topic.Name] == 0 && !d.late {
		d.first[topic.Name], d.next[topic.Name] = 1, 1
	}
	if d.next[topic.Name] != 0 {
		d.next[topic.Name] += int64(count)
	}
}

func (d *desk) Gap(patterns []string, cause message.Cause) {
	if d.patterns.Overlap(patterns) {
		d.gaps, d.gapsIn = append(d.gaps, cause), append(d.gapsIn, patterns...)
		d.log("gap in %v", patterns)
	}
}

func (d *desk) log(format string, args ...any) {
	d.site.world.log("desk %s%s %v: %s", d.site.name, d.Address.Addr(), d.patterns, fmt.Sprintf(format, args...))
}

func (d *desk) take(delivery *message.Delivery) {
	if d.onDelivery != nil {
		d.onDelivery(delivery)
	}
	switch topic := delivery.Topic; {
	case delivery.Notice != 0:
		d.setStale(topic, delivery.Cause)
	case delivery.Kind == message.Event:
		n, _ := delivery.Fields.Get("n").Int()
		if d.next[topic] == 0 {
			d.first[topic] = n
		} else if n > d.next[topic] && d.late && !d.answered { // before its snapshot has ended, a notice need not count
			d.owedNotice = true
		} else if w := d.site.world; n != d.next[topic] {
			d.log("fails")
			w.t.Fatalf("seed %d: %s gets trade %d on %s when %d is due", w.seed, d.site.name, n, topic, d.next[topic])
		}
		d.next[topic] = n + 1
		d.delivered++
	case delivery.Kind == message.Delete:
		d.deletes++
		delete(d.books, topic)
		delete(d.stale, topic)
	default:
		d.books[topic] = map[string]int64{}
		for _, field := range delivery.Fields {
			d.books[topic][field.Name], _ = field.Value.Int()
		}
		d.setStale(topic, delivery.Stale)
	}
}

func (d *desk) setStale(topic string, cause message.Cause) {
	if d.stale[topic] = cause; cause == message.Live {
		delete(d.stale, topic)
	}
}

// complete reports whether a snapshot would end now, and not as incomplete.
func (d *desk) complete() bool {
	supply := d.cache.Supply()
	return d.cache.Complete() && supply.Complete && supply.Answered >= d.order
}

// differs says how the desk's view is not that of some markets.
func (d *desk) differs(markets ...*market) string {
	books := map[string]map[string]int64{}
	for _, m := range markets {
		for topic, book := range m.books {
			if d.patterns.Match(topic) {
				books[topic] = book
			}
		}
		for topic, count := range m.trades {
			if d.patterns.Match(topic) && (!d.late || d.next[topic] != 0) && (d.next[topic] != count+1 || !d.late && d.first[topic] != 1) {
				return fmt.Sprintf("%s has trades %d to %d of %d on %s", d.site.name, d.first[topic], d.next[topic]-1, count, topic)
			}
		}
	}
	for _, topic := range slices.Concat(slices.Collect(maps.Keys(books)), slices.Collect(maps.Keys(d.books))) {
		if (books[topic] == nil) != (d.books[topic] == nil) || !maps.Equal(books[topic], d.books[topic]) {
			return fmt.Sprintf("%s has %v for %s, not %v", d.site.name, d.books[topic], topic, books[topic])
		}
	}
	if d.owedNotice && len(d.gaps) == 0 {
		return d.site.name + " has missed trades without a notice"
	}
	if len(d.stale) > 0 || !d.complete() {
		return fmt.Sprintf("%s has stale topics %v, and supply %+v", d.site.name, d.stale, d.cache.Supply())
	}
	return ""
}

// settle closes the markets, and waits for a desk to have their books and to account for all their trades.
func (d *desk) settle(markets ...*market) {
	w := d.site.world
	w.t.Helper()
	for _, m := range markets {
		m.closed = true
	}
	for end := w.now().Add(20 * time.Second); d.differs(markets...) != "" && w.now().Before(end); {
		w.run(20 * step)
	}
	require.Empty(w.t, d.differs(markets...), "seed %d", w.seed)
}

func (d *desk) requireNoGap() {
	w := d.site.world
	w.t.Helper()
	require.Empty(w.t, d.gaps, "seed %d: gap notices at %s", w.seed, d.site.name)
	require.Zero(w.t, d.lost, "seed %d: trades lost at %s", w.seed, d.site.name)
}
