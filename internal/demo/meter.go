package demo

import (
	"cmp"
	"time"
)

const (
	rateFrames  = int(time.Second / frameInterval) // rates and ages are those of the last second
	trendFrames = 2                                // between the points of a trend
	mostRows    = 50
)

// frame is all that a view shows at one moment.
type frame struct {
	elapsed   time.Duration
	published counts
	feedRate  float64
	gauges    [readers]gauge
	rows      []row
}

// gauge is a reader's totals, and its figures for the last second.
type gauge struct {
	tally
	updateRate float64
	meanAge    time.Duration
}

type row struct {
	symbol string
	quotes [readers]quote
	trend  []float64 // oldest first
}

// meter turns the running totals into frames.
type meter struct {
	demo    *demo
	started time.Time
	count   int
	recent  []frame // oldest first
	trends  map[string][]float64
}

func newMeter(d *demo, now time.Time) *meter {
	return &meter{demo: d, started: now, recent: []frame{{}}, trends: map[string][]float64{}}
}

func (m *meter) measure(now time.Time) frame {
	before := m.recent[0]
	f := frame{elapsed: now.Sub(m.started), published: m.demo.feed.counts()}
	interval := f.elapsed - before.elapsed
	f.feedRate = float64(f.published.total()-before.published.total()) / interval.Seconds()
	for i, reader := range m.demo.readers {
		f.gauges[i] = measureReader(reader.tally(), before.gauges[i].tally, interval)
	}
	for _, symbol := range m.demo.readers[fast].firstSymbols(mostRows) {
		r := row{symbol: symbol}
		for i, reader := range m.demo.readers {
			r.quotes[i] = reader.quoteOf(symbol)
		}
		if price, ok := cmp.Or(r.quotes[fast].bid, r.quotes[fast].last).Decimal(); ok && m.count%trendFrames == 0 {
			m.trends[symbol] = last(append(m.trends[symbol], price.Float64()), mostTrendWidth)
		}
		r.trend = m.trends[symbol]
		f.rows = append(f.rows, r)
	}
	m.count, m.recent = m.count+1, last(append(m.recent, f), rateFrames)
	return f
}

func measureReader(now, before tally, interval time.Duration) gauge {
	return gauge{
		tally:      now,
		updateRate: float64(now.updates-before.updates) / interval.Seconds(),
		meanAge:    (now.age - before.age) / time.Duration(max(1, now.total()-before.total())),
	}
}

// backlog estimates how far behind the slow reader would be if its merged updates had been queued.
func (f frame) backlog() time.Duration {
	return time.Duration(float64(f.elapsed) * float64(f.gauges[slow].merged) / float64(max(1, f.published.total())))
}

func (c counts) total() uint64 { return c.updates + c.trades }

func last[T any](all []T, most int) []T { return all[max(0, len(all)-most):] }
