package demo

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/message"
)

func TestEverySymbolIsDifferent(t *testing.T) {
	seen := map[string]bool{}
	for n := range MaxInstruments {
		seen[symbol(n)] = true
	}
	assert.Equal(t, MaxInstruments, len(seen))
}

func TestABookIsNeverCrossedAndTradesAreAtItsBest(t *testing.T) {
	s := &newMarket(1)[0]
	book := map[string]message.Value{}
	for m, n := s.open(), 0; n < 5000; m, n = s.next(), n+1 {
		if m.Kind == message.Event {
			require.Contains(t, []message.Value{book["bid1"], book["ask1"]}, m.Fields.Get("price"))
			continue
		}
		for _, field := range m.Fields {
			book[field.Name] = field.Value
		}
		var below message.Decimal
		for _, name := range []string{"bid5", "bid4", "bid3", "bid2", "bid1", "ask1", "ask2", "ask3", "ask4", "ask5"} {
			price, _ := book[name].Decimal()
			require.Positive(t, price.Compare(below), name)
			below = price
		}
	}
}
