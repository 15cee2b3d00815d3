package publisher_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/publisher"
	"github.com/spillway/spillway/internal/bus/settings"
	"github.com/spillway/spillway/message"
)

// recorder is a medium that keeps all it is given, unless it is nil.
type recorder struct{ packets []string }

func (r *recorder) SendTo(medium.Address, [][]byte) {}

func (r *recorder) SendAll(_ int, packets [][]byte) {
	for _, packet := range packets {
		if r != nil {
			r.packets = append(r.packets, string(packet))
		}
	}
}

func newPublisher(out *recorder, maxMessage int) *publisher.Publisher {
	s := settings.Default()
	s.MaxMessage = maxMessage
	return publisher.New(s, out, rand.New(rand.NewPCG(1, 1)), 0)
}

func field(name string, value message.Value) message.Field {
	return message.Field{Name: name, Value: value}
}

func update(topic string, fields ...message.Field) *message.Message {
	return &message.Message{Topic: topic, Kind: message.Update, Fields: fields}
}

func TestARefusedMessageChangesNothing(t *testing.T) {
	one, text := message.Int(1), message.String(strings.Repeat("x", 600))
	bid, ask := field("bid", one), field("ask", one)
	usual := []*message.Message{
		update("quote", bid, ask, field("text", text)),
		{Topic: "trade", Kind: message.Event},
		{Topic: "blob", Kind: message.Image, Data: []byte{}},
	}
	history := func(between func(*publisher.Publisher)) []string {
		var out recorder
		p := newPublisher(&out, 1000)
		for range 2 {
			for _, m := range usual {
				require.NoError(t, p.Publish(p.Author, m, 0))
			}
			between(p)
		}
		p.Flush(0)
		return append(out.packets, fmt.Sprint(p.Stats()))
	}
	want := history(func(*publisher.Publisher) {})
	for cause, m := range map[string]*message.Message{
		"wildcard":                    update("md.*"),
		"keeps for itself":            update("_sys.a"),
		"needs a kind":                {Topic: "new"},
		"cannot carry an event":       {Topic: "quote", Kind: message.Event},
		"cannot carry state":          update("trade"),
		"only an image can replace":   update("blob", bid),
		"a delete has no body":        {Topic: "quote", Kind: message.Delete, Fields: message.Record{bid}},
		"not both":                    {Topic: "quote", Kind: message.Image, Fields: message.Record{bid}, Data: []byte{1}},
		`field "bid" appears twice`:   update("quote", bid, ask, bid),
		`field "ask" appears twice`:   update("quote", ask, ask),
		`in list "ask"`:               update("quote", bid, field("ask", message.List(message.Record{bid, bid}))),
		"1 to 255 bytes":              update("quote", bid, field("", one)),
		"not UTF-8":                   update("quote", bid, field("ask", message.String("\xff"))),
		"outside the years":           update("quote", bid, field("ask", message.Time(time.Unix(1<<40, 0)))),
		"the limit (MaxMessage) is":   {Topic: "new", Kind: message.Event, Data: make([]byte, 990)},
		"the whole record would pass": update("quote", field("ask", text)),
		"cut short":                   {Topic: "new", Kind: message.Event, Extensions: "\x03\x09"},
	} {
		got := history(func(p *publisher.Publisher) {
			err := p.Publish(p.Author, m, 0)
			assert.ErrorContains(t, err, cause)
			assert.ErrorContains(t, err, m.Topic)
		})
		assert.Equal(t, want, got, cause)
	}
}

func BenchmarkPublish(b *testing.B) {
	messages := map[string]*message.Message{"opaque": {Kind: message.Event, Data: make([]byte, 100)}}
	for _, size := range []int{3, 30, 300} {
		m := update("")
		for n := range size {
			m.Fields = append(m.Fields, field(fmt.Sprint("bid", n), message.Dec(18_000+int64(n), -2)))
		}
		messages[fmt.Sprint(size, "-fields")] = m
	}
	topics := make([]string, 100)
	for n := range topics {
		topics[n] = fmt.Sprint("md.xnas.", n)
	}
	for name, m := range messages {
		b.Run(name, func(b *testing.B) {
			p := newPublisher(nil, message.DefaultMaxSize)
			for n := 0; b.Loop(); n++ {
				m.Topic = topics[n%len(topics)]
				if err := p.Publish(p.Author, m, 0); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
