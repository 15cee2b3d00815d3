package demo

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/message"
)

const (
	marketRate    = 10_000 // messages a second: a busy desk, and little work for a laptop
	tradeOneIn    = 200
	moveOneIn     = 40 // other quotes change only a size
	marketStep    = 2 * time.Millisecond
	mostPerStep   = 1000 // so that a speed beyond the machine still notices the end
	lowestInCents = 100
)

// counts are numbers of messages: changes of state, and events.
type counts struct{ updates, trades uint64 }

// feed counts what a publisher sends.
type feed struct {
	*bus.Publisher
	updates, trades atomic.Uint64
}

func (f *feed) Publish(m *message.Message) error {
	if m.Kind == message.Event {
		f.trades.Add(1)
	} else {
		f.updates.Add(1)
	}
	return f.Publisher.Publish(m)
}

func (f *feed) counts() counts { return counts{f.updates.Load(), f.trades.Load()} }

// market is a random walk of the prices of companies that do not exist.
type market []stock

type stock struct {
	quotes, trades string // topics
	bid            int64  // in cents
	opened         bool
}

func newMarket() (m market) {
	for _, symbol := range []string{"ANVIL", "BRINE", "CEDAR", "DELTA", "EMBER", "FJORD", "GORGE", "HAVEN", "INLET", "JETTY", "KARST", "LEVEE"} {
		m = append(m, stock{quotes: "md.demo." + symbol, trades: "trades.demo." + symbol, bid: 2000 + rand.Int64N(40000)})
	}
	return m
}

func (m market) run(ctx context.Context, to *feed, speed float64) error {
	steps := time.NewTicker(marketStep)
	defer steps.Stop()
	for started, sent := time.Now(), 0; ctx.Err() == nil; <-steps.C {
		due := int(min(time.Since(started).Seconds()*marketRate*speed, float64(sent+mostPerStep)))
		for ; sent < due; sent++ {
			at := sent // each opens in turn
			if at >= len(m) {
				at = rand.IntN(len(m))
			}
			if err := to.Publish(m[at].next()); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func (s *stock) next() *message.Message {
	cents := func(name string, price int64) message.Field {
		return message.Field{Name: name, Value: message.Dec(price, -2)}
	}
	lots := func(name string) message.Field {
		return message.Field{Name: name, Value: message.Int(100 * (1 + rand.Int64N(50)))}
	}
	m := &message.Message{Topic: s.quotes, Kind: message.Update}
	switch {
	case !s.opened:
		s.opened, m.Kind = true, message.Image
		m.Fields = message.Record{cents("bid", s.bid), lots("bid_size"), cents("ask", s.bid+1), lots("ask_size")}
	case rand.IntN(tradeOneIn) == 0:
		m.Topic, m.Kind = s.trades, message.Event
		m.Fields = message.Record{cents("price", s.bid+rand.Int64N(2)), lots("size")}
	case rand.IntN(moveOneIn) == 0:
		s.bid = max(lowestInCents, s.bid+rand.Int64N(3)-1)
		m.Fields = message.Record{cents("bid", s.bid), cents("ask", s.bid+1+rand.Int64N(2))}
	case rand.IntN(2) == 0:
		m.Fields = message.Record{lots("bid_size")}
	default:
		m.Fields = message.Record{lots("ask_size")}
	}
	return m
}
