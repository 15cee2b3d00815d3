package cache_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/message"
)

type deaf struct{}

func (deaf) Added(*cache.Topic)                       {}
func (deaf) Changed(*cache.Change)                    {}
func (deaf) Lost(*cache.Topic, uint64, message.Cause) {}
func (deaf) Gap([]string, message.Cause)              {}
func (deaf) Vacated(*cache.Topic)                     {}
func (deaf) Synced()                                  {}

func BenchmarkApply(b *testing.B) {
	topics := make([][]byte, 100)
	for n := range topics {
		topics[n] = fmt.Append(nil, "md.xnas.", n)
	}
	for _, kind := range []message.Kind{message.Event, message.Image} {
		b.Run(kind.String(), func(b *testing.B) {
			c, now := cache.New(cache.Config{}, deaf{}), time.Now()
			e := message.Envelope{Kind: kind, Opaque: true, Origin: 1, Body: make([]byte, 100)}
			var payload []byte
			for n := 0; b.Loop(); n++ {
				e.Topic, e.Seq = topics[n%len(topics)], uint64(1+n/len(topics))
				payload = e.Append(payload[:0])
				if err := c.Apply(input.Input{Source: 1, Kind: input.Message, Payload: payload}, now); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
