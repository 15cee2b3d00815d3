package wan_test

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/sim"
	"github.com/spillway/spillway/message"
)

// viewer keeps every part of what a desk gets, to be held against one at the source.
type viewer struct {
	*desk
	values map[string]string
	events map[string]string
}

func view(s *site, patterns ...string) *viewer {
	v, last := &viewer{s.desk(patterns...), map[string]string{}, map[string]string{}}, map[string]uint64{}
	v.onDelivery = func(d *message.Delivery) {
		fields := map[string]string{}
		for _, field := range d.Fields {
			fields[field.Name] = fmt.Sprint(field.Value)
		}
		whole := fmt.Sprint(d.Origin, d.Seq, d.Time.UnixNano(), strconv.Quote(string(d.Extensions)), d.Data == nil, crc32.ChecksumIEEE(d.Data), fields)
		switch strand := fmt.Sprint(d.Topic, " ", d.Origin); {
		case d.Notice != 0:
		case d.Kind == message.Event:
			require.Greater(s.world.t, d.Seq, last[strand], "seed %d: %s", s.world.seed, strand)
			last[strand], v.events[fmt.Sprint(strand, " ", d.Seq)], v.next[d.Topic] = d.Seq, whole, 0
		case d.Kind == message.Delete:
			delete(v.values, d.Topic)
		default:
			v.values[d.Topic] = whole
		}
	}
	return v
}

// vary does one random thing with a publisher, and returns the one to go on with. Some of its messages are refused.
func vary(s *site, p *sim.Publisher, random *rand.Rand) *sim.Publisher {
	m := &message.Message{Topic: fmt.Sprint("md.", random.IntN(5)), Kind: message.Update, Fields: message.Record{number(fmt.Sprint("f", random.IntN(6)), random.Int64N(1000))}}
	m.Extensions = []message.Extensions{m.Extensions.WithLasting(), m.Extensions.WithHeader("h", "v"), "", ""}[random.IntN(4)]
	data := bytes.Repeat([]byte{byte(random.IntN(256))}, []int{0, 1, 50, 50, 5000, 70_000}[random.IntN(6)])
	switch n := random.IntN(200); {
	case n < 2:
		p.Close()
		return s.Publisher()
	case n < 5:
		_ = p.MarkStale("md.>")
	case n < 10:
		_ = p.MarkLive("md.>")
	case n < 20:
		m.Kind, m.Fields = message.Delete, nil
	case n < 30:
		m.Kind, m.Fields, m.Data = message.Image, nil, data
	case n < 45:
		m.Kind = message.Image
	case n < 60:
		m.Fields[0].Value = message.Value{}
	case n < 70:
		m.Kind, m.Fields, m.Data, m.Topic = message.Event, nil, data, "news"
	case n < 90:
		m.Kind, m.Topic = message.Event, fmt.Sprint("orders.", random.Uint32())
	case n < 130:
		m.Kind, m.Topic = message.Event, "trades."+m.Topic
	}
	_ = p.Publish(m)
	return p
}

// diamond has two gateways at a, and two ways from there to c.
func diamond(t *testing.T, seed uint64) (w *world, sites []*site, mortal []*gateway, random *rand.Rand, publishing *bool) {
	w, sites = newWorld(t, seed, "a", "b", "c")
	random, publishing = rand.New(rand.NewPCG(seed, 7)), new(bool)
	mortal = []*gateway{sites[0].gateway(), sites[0].gateway(), sites[1].gateway()}
	source := sites[2].gateway()
	w.link(mortal[0], mortal[2])
	w.link(mortal[1], mortal[2])
	w.link(mortal[2], source)
	w.link(mortal[0], source).ends[0].terms.Cost = 5
	for _, wire := range w.wires {
		wire.ends[0].terms.EveryTick, wire.rate = random.IntN(3) == 0, []int{0, 0, 30_000}[random.IntN(3)]
	}
	publishers := []*sim.Publisher{sites[2].Publisher(), sites[2].Publisher(), sites[2].Publisher()}
	w.each = append(w.each, func() {
		if at := random.IntN(len(publishers)); *publishing && w.steps%8 == 0 {
			publishers[at] = vary(sites[2], publishers[at], random)
		}
	})
	return w, sites, mortal, random, publishing
}

func TestEveryKindOfMessageAndPublisherLooksTheSameFromAfar(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		w, sites, mortal, random, publishing := diamond(t, seed)
		home, afar := view(sites[2], ">"), []*viewer{view(sites[1], "*", "*.>"), view(sites[0], ">")}
		w.linked()
		*publishing = true
		for range 10 {
			switch wire, g := w.wires[random.IntN(4)], mortal[random.IntN(3)]; random.IntN(5) {
			case 0:
				wire.reset()
			case 1:
				wire.cut = !wire.cut
			case 2:
				wire.stall(!wire.ends[0].stalled)
			case 3:
				g.kill()
				g.start()
			default:
				visitor := view(sites[random.IntN(2)], []string{">", "trades.>", "md.1"}[random.IntN(3)])
				w.run(time.Duration(random.IntN(1000)) * time.Millisecond)
				visitor.Leave()
			}
			w.run(time.Duration(random.IntN(4000)) * time.Millisecond)
		}
		*publishing = false
		for _, wire := range w.wires {
			wire.cut = false
			wire.stall(false)
		}
		w.run(20 * time.Second)
		for _, v := range afar {
			require.Equal(t, home.values, v.values, "seed %d", seed)
			require.Equal(t, home.stale, v.stale, "seed %d", seed)
			require.Equal(t, home.events, v.events, "seed %d", seed)
			require.Zero(t, v.lost, "seed %d", seed)
			// The other two sites lose their windows in a restart, so a notice for all that is wanted of them is right.
			require.Subset(t, []string{">", "*", "*.>", "trades.>", "md.1"}, v.gapsIn, "seed %d", seed)
		}
	})
}
