//go:build linux

package main

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestHistogramAgreesWithSorting(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var h histogram
	require.Zero(t, h.percentile(50))
	samples := make([]time.Duration, 10_000)
	for i := range samples {
		samples[i] = time.Duration(random.Int64N(1 << random.IntN(40)))
		h.add(samples[i])
	}
	slices.Sort(samples)
	for _, percent := range []float64{1, 10, 25, 50, 99, 99.9, 100} {
		exact := samples[int(math.Ceil(float64(len(samples))*percent/100))-1]
		require.GreaterOrEqual(t, h.percentile(percent), exact)
		require.LessOrEqual(t, h.percentile(percent), exact+exact>>precisionBits)
	}
}

func TestEveryTopicHasTheSameClientsAndEachItsOwnSequence(t *testing.T) {
	l := load{Clients: 100, Topics: 500, TopicsEach: 100}
	accepted := make([]int, l.Topics)
	for _, topics := range l.interests() {
		expected := newLedger(topics, l.Topics)
		for topic := range l.Topics {
			if expected.follow(newStamp(topic, 1, 0)) == nil {
				require.Contains(t, topics, topic)
				accepted[topic]++
			}
		}
	}
	require.Equal(t, slices.Repeat([]int{l.fanOut()}, l.Topics), accepted)
}

func TestMergedStateMustMoveForward(t *testing.T) {
	expected := newLedger([]int{0}, 1)
	covered, err := expected.advance(newStamp(0, 5, 0))
	require.NoError(t, err)
	require.Equal(t, 5, covered)
	_, err = expected.advance(newStamp(0, 5, 0))
	require.Error(t, err)
}

// pipe is a system with one client, which can lose one message.
type pipe struct {
	publisher
	tally
	lose, published, queued, mostQueued int
}

func (p *pipe) publish(stamp) error {
	if p.published++; p.published != p.lose {
		p.queued++
	}
	return nil
}

func (*pipe) flush() (bool, error) { return true, nil }

func (p *pipe) wait(time.Duration) error {
	p.deliveries, p.mostQueued, p.queued = p.deliveries+p.queued, max(p.mostQueued, p.queued), 0
	return nil
}

// No later message shows that the last was lost: only the count can.
func TestPumpFailsWhenTheLastMessageIsMissing(t *testing.T) {
	const messages = 5
	system := &pipe{lose: messages}
	p := newPump(&load{Clients: 1, Topics: 1, TopicsEach: 1, Pace: 1e9}, system, system)
	p.patience = time.Millisecond
	_, err := p.run(messages * time.Nanosecond)
	require.EqualError(t, err, "missing: 1 of 5 deliveries never came")
}

func TestPumpBoundsWhatIsInFlight(t *testing.T) {
	system := &pipe{}
	p := newPump(&load{Clients: 1, Topics: 1, TopicsEach: 1, InFlight: 7}, system, system)
	for system.published == 0 {
		_, err := p.run(time.Millisecond)
		require.NoError(t, err)
	}
	require.Equal(t, 7, system.mostQueued)
	require.Equal(t, system.published, system.deliveries)
}

func TestTargetIsJudgedOnMediansAgainstTheBetterPeer(t *testing.T) {
	verdict := func(ours ...result) string {
		_, verdict := targets[0].decide(results{
			{"desk", spillway}: median(ours), {"desk", nats}: {Rate: 1}, {"desk", redis}: {Rate: 2},
		})
		return verdict
	}
	require.Equal(t, "met", verdict(result{Rate: 1}, result{Rate: 21}, result{Rate: 20}))
	require.Equal(t, "missed", verdict(result{Rate: 100}, result{Rate: 19}, result{Rate: 19}))
	require.Equal(t, "missed", verdict(result{Rate: 100}, result{Rate: 100}, result{Failure: "missing"}))
	_, unmeasured := targets[0].decide(results{{"desk", spillway}: {Rate: 100}, {"desk", nats}: {Rate: 1}})
	require.Equal(t, "not run", unmeasured)
}
