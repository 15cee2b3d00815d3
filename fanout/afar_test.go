package fanout_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/message"
)

// farSite stands in for a gateway: it takes the engine's orders, and gives it a forwarder's input.
type farSite struct {
	*rig
	order    uint64
	lookBack time.Duration
	wanted   map[string]bool
}

func (s *farSite) Want(pattern string, lookBack time.Duration) uint64 {
	s.order, s.lookBack = s.order+1, lookBack
	s.wanted[pattern] = true
	return s.order
}

func (s *farSite) Release(pattern string) { delete(s.wanted, pattern) }

func newFarSite(t *testing.T) *farSite {
	s := &farSite{wanted: map[string]bool{}}
	s.rig, _ = readyRig(t, fanout.Config{Supplier: s, Bus: true})
	s.say(input.Forwarded, nil)
	s.setStatus(message.Live)
	return s
}

func (s *farSite) say(kind input.Kind, payload []byte) {
	s.inbox = append(s.inbox, input.Input{Source: 999, Kind: kind, Payload: payload})
	s.step(millisecond)
}

func (s *farSite) setStatus(status message.Cause) {
	s.say(input.Carried, block.Carriage{Site: 1, Term: 1, Status: status}.Append(nil)[1:])
}

func (s *farSite) answer() { s.say(input.Answered, block.Answer{Order: s.order}.Append(nil)[1:]) }

func (s *farSite) forward(kind message.Kind, topic string, seq uint64) {
	s.say(input.Message, (&message.Envelope{Kind: kind, Topic: []byte(topic), Origin: 7, Seq: seq}).Append(nil))
}

func TestASnapshotWaitsForOtherSitesUnlessTheyAreKnownToBeAway(t *testing.T) {
	s := newFarSite(t)
	d := s.desk()
	v := d.subscribe("x.>")
	s.forward(message.Image, "x.a", 1)
	s.run(time.Second)
	require.Empty(t, v.story())
	s.answer()
	require.Equal(t, []string{"image x.a", "snapshot-end"}, v.story())

	unanswered := d.subscribe("y.>")
	s.run(6 * time.Second)
	require.Equal(t, []string{"snapshot-end incomplete"}, unanswered.story())
	s.answer()
	s.run(time.Second)
	require.Equal(t, []string{"complete"}, unanswered.story())

	s.setStatus(message.Disconnected)
	cutOff := d.subscribe("z.>")
	s.step(millisecond)
	require.Equal(t, []string{"snapshot-end incomplete"}, cutOff.story())
	d.session.Closed()
	require.Empty(t, s.wanted)
}

func TestFarEventsAreOwedOnlyFromTheAnswerOn(t *testing.T) {
	s := newFarSite(t)
	v := s.desk().subscribe("x.>")
	s.forward(message.Event, "x.old", 500)
	s.answer()
	s.forward(message.Event, "x.new", 3)
	require.Equal(t, []string{"snapshot-end", "event x.old", "gap x.new link-loss 2", "event x.new"}, v.story())
}

func TestOnlyEveryTickIsToldOfWhatALinkHasMerged(t *testing.T) {
	s := newFarSite(t)
	d := s.desk()
	ticks, prices := d.subscribeWith(fanout.Request{Patterns: []string{"x.a"}, EveryTick: true}), d.subscribe("x.a")
	s.answer()
	s.forward(message.Image, "x.a", 10)
	s.forward(message.Image, "x.a", 14)
	require.Equal(t, []string{"snapshot-end", "image x.a", "gap x.a link-loss 3", "image x.a"}, ticks.story())
	require.Equal(t, []string{"snapshot-end", "image x.a", "image x.a"}, prices.story())
}

func TestAClientThatReturnsAfterItsPatternWasDroppedHasAGap(t *testing.T) {
	for name, c := range map[string]struct{ before, after, gap string }{
		"never":             {before: "other.>"},
		"while it was away": {before: "x.>", gap: "gap disconnected"},
		"as it came back":   {after: "x.>", gap: "gap link-loss"},
	} {
		s := newFarSite(t)
		d := s.desk()
		v := d.subscribe("x.>")
		s.answer()
		d.session.Closed()
		if c.before != "" {
			s.say(input.Dropped, []byte(c.before))
		}
		v.story()
		if d.reconnect(); c.after != "" {
			s.say(input.Dropped, []byte(c.after))
		}
		s.answer()
		require.Positive(t, s.lookBack, "it may have been at a server on another bus")
		require.ElementsMatch(t, slices.DeleteFunc([]string{c.gap, "snapshot-end"}, func(line string) bool { return line == "" }), v.story(), name)
	}
}
