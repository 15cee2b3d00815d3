package demo

import (
	"fmt"
	"math/rand/v2"

	"github.com/spillway/spillway/message"
)

const (
	depth         = 5  // levels on each side of a book
	tradeOneIn    = 50 // few enough for the slow reader, since trades are never merged
	moveOneIn     = 10 // other quotes change only a size
	lowestInCents = 100
)

// level names the fields of one price in a book.
type level struct{ price, size string }

// levels are the bids from the best down, then the asks from the best up.
var levels = func() (all []level) {
	for _, side := range []string{"bid", "ask"} {
		for n := 1; n <= depth; n++ {
			all = append(all, level{fmt.Sprint(side, n), fmt.Sprint(side, n, "_size")})
		}
	}
	return all
}()

type stock struct {
	quotes, trades string // topics
	bid, spread    int64  // in cents
}

func (s *stock) price(level int) message.Value {
	if level < depth {
		return message.Dec(s.bid-int64(level), -2)
	}
	return message.Dec(s.bid+s.spread+int64(level-depth), -2)
}

func lots(name string) message.Field {
	return message.Field{Name: name, Value: message.Int(100 * (1 + rand.Int64N(50)))}
}

func (s *stock) open() *message.Message {
	m := &message.Message{Topic: s.quotes, Kind: message.Image}
	for i, level := range levels {
		m.Fields = append(m.Fields, message.Field{Name: level.price, Value: s.price(i)}, lots(level.size))
	}
	return m
}

func (s *stock) next() *message.Message {
	m := &message.Message{Topic: s.quotes, Kind: message.Update}
	switch {
	case rand.IntN(tradeOneIn) == 0:
		buy := rand.IntN(2)
		m.Topic, m.Kind = s.trades, message.Event
		m.Fields = message.Record{{Name: "side", Value: message.String([]string{"S", "B"}[buy])}, {Name: "price", Value: s.price(buy * depth)}, lots("size")}
	case rand.IntN(moveOneIn) == 0:
		s.bid, s.spread = max(lowestInCents, s.bid+rand.Int64N(3)-1), 1+rand.Int64N(2)
		for i, level := range levels {
			m.Fields = append(m.Fields, message.Field{Name: level.price, Value: s.price(i)})
		}
	default:
		m.Fields = message.Record{lots(levels[rand.IntN(len(levels))].size)}
	}
	return m
}
