package cache_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/message"
)

// recorder is a synced cache that keeps the bytes of each event, as an engine's history does.
type recorder struct {
	deaf
	*cache.Cache
	t       *testing.T
	input   []byte
	history []message.Origin
}

func newRecorder(t *testing.T, config cache.Config) *recorder {
	r := &recorder{t: t}
	r.Cache = cache.New(config, r)
	r.apply(input.Input{Kind: input.Synced})
	return r
}

func (r *recorder) apply(in input.Input) {
	r.input = in.Payload
	require.NoError(r.t, r.Apply(in, time.Time{}))
}

func (r *recorder) take(e message.Envelope) {
	r.apply(input.Input{Source: input.Source(e.Origin), Kind: input.Message, Payload: e.Append(nil)})
}

func (r *recorder) Changed(change *cache.Change) {
	if change.Kind == message.Event {
		if change.Encoded != nil {
			r.input = change.Encoded
		}
		require.Equal(r.t, change.Event.Append(nil), r.input)
		r.history = append(r.history, change.Event.Origin)
	}
}

// sourced returns a message of the publisher whose priority is its origin.
func sourced(kind message.Kind, topic string, origin message.Origin, seq uint64) message.Envelope {
	source := message.Extensions("").WithSource("xnas", uint8(origin))
	return message.Envelope{Kind: kind, Topic: []byte(topic), Origin: origin, Seq: seq, Time: int64(seq), Extensions: []byte(source)}
}

func TestOnlyTheLastCacheChoosesAmongEvents(t *testing.T) {
	for name, c := range map[string]struct {
		config cache.Config
		want   []message.Origin
	}{
		"last":    {cache.Config{}, []message.Origin{2, 1, 1}},
		"narrow":  {cache.Config{Wanted: func(topic string) bool { return topic == "trades" }}, []message.Origin{2, 1, 1}},
		"gateway": {cache.Config{Transit: true}, []message.Origin{2, 1, 1, 1}},
		"relay":   {cache.Config{Relay: true}, []message.Origin{2, 1, 1, 1}},
	} {
		r := newRecorder(t, c.config)
		for _, origin := range []message.Origin{1, 2} {
			r.take(sourced(message.Image, message.SourceTopic("xnas", origin), origin, 1))
		}
		r.take(sourced(message.Event, "trades", 2, 1))
		r.take(sourced(message.Event, "trades", 1, 1))
		r.take(sourced(message.Event, "trades", 1, 2))
		r.apply(input.Input{Source: 2, Kind: input.Silent})
		r.take(sourced(message.Event, "trades", 1, 3))
		require.Equal(t, c.want, r.history, name)
	}
}

func TestAFullCacheStillHearsAnnouncements(t *testing.T) {
	r := newRecorder(t, cache.Config{Topics: 1})
	r.take(sourced(message.Image, "md", 1, 1))
	r.take(sourced(message.Image, message.SourceTopic("xnas", 1), 1, 1))
	require.Equal(t, 2, r.Stats().Topics)
}

func TestTheWinnerAmongEachSitesWinnersIsTheWinnerAmongAll(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	winner := func(images []message.Envelope) message.Origin {
		r := newRecorder(t, cache.Config{})
		for _, at := range random.Perm(len(images)) {
			r.take(images[at])
		}
		return r.Pin("md").State().Origin
	}
	for range 500 {
		images := make([]message.Envelope, 6)
		for n := range images {
			images[n] = message.Envelope{Kind: message.Image, Topic: []byte("md"), Origin: message.Origin(n), Seq: 1, Time: random.Int64N(4), Stale: message.Cause(random.IntN(2))}
			if source := random.IntN(3); source > 0 {
				images[n].Extensions = []byte(message.Extensions("").WithSource(fmt.Sprint(source), uint8(random.IntN(3))))
			}
		}
		require.Equal(t, winner(images), winner([]message.Envelope{images[winner(images[:3])], images[winner(images[3:])]}))
	}
}
