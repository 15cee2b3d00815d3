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
	marketRate  = 10_000 // messages a second: a busy desk, and little work for a laptop
	marketStep  = 2 * time.Millisecond
	mostPerStep = 1000 // so that a speed beyond the machine still notices the end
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

// market is a random walk of the books of companies that do not exist.
type market []stock

// DefaultInstruments fills a small terminal.
const DefaultInstruments = 11

func newMarket(instruments int) (m market) {
	for n := range instruments {
		m = append(m, stock{quotes: "md.demo." + symbol(n), trades: "trades.demo." + symbol(n), bid: 2000 + rand.Int64N(40000), spread: 1})
	}
	return m
}

// MaxInstruments is well within the number of symbols that there are.
const MaxInstruments = 100_000

// symbol gives each number a word of its own.
func symbol(n int) string {
	first := [DefaultInstruments]string{"ANVIL", "BRINE", "CEDAR", "DELTA", "EMBER", "FJORD", "GORGE", "HAVEN", "INLET", "JETTY", "KARST"}
	if n < len(first) {
		return first[n]
	}
	const consonants, vowels = "BCDFGHJKLMNPRSTVWXYZ", "AEIOU"
	const stride = 7919 // a prime, so that neighbours do not look alike and no two numbers meet
	n *= stride
	var word []byte
	for _, letters := range []string{consonants, vowels, consonants, consonants[10:], vowels, "LMNRS"} {
		word, n = append(word, letters[n%len(letters)]), n/len(letters)
	}
	return string(word)
}

func (m market) run(ctx context.Context, to *feed, speed float64) error {
	for i := range m {
		if err := to.Publish(m[i].open()); err != nil {
			return err
		}
	}
	steps := time.NewTicker(marketStep)
	defer steps.Stop()
	for started, sent := time.Now(), 0; ctx.Err() == nil; <-steps.C {
		due := int(min(time.Since(started).Seconds()*marketRate*speed, float64(sent+mostPerStep)))
		for ; sent < due; sent++ {
			// As in a real market, a few are busy and most are quiet.
			at := int(float64(len(m)) * rand.Float64() * rand.Float64())
			if err := to.Publish(m[at].next()); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}
