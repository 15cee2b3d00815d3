package stream

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/message"
)

var format Format

func state(origin message.Origin, seq uint64) *cache.State {
	s := &cache.State{Origin: origin, Seq: seq, Time: 1}
	s.SetRecord(message.Record{{Name: "n", Value: message.Int(int64(seq))}, {Name: "s", Value: message.String("x")}}.Append(nil))
	return s
}

func onChannel(body []byte) []byte { return format.AppendDelivery(nil, 1, body) }

func image(seq uint64) []byte {
	return onChannel(format.AppendImage(nil, state(7, seq), []int32{0, 1}))
}

func update(seq uint64) []byte {
	return onChannel(format.AppendUpdate(nil, state(0, seq), []int32{0}, 0))
}

func event(origin message.Origin, seq uint64) []byte {
	return onChannel(format.AppendEvent(nil, &message.Envelope{Origin: origin, Seq: seq, Body: state(0, seq).AppendBody(nil)}))
}

var (
	open = format.AppendOpen(nil, 1, 1, "a")
	mark = format.AppendSnapshotEnd(nil, 1, true, fanout.Checkpoint{Epoch: 1})
)

type reader struct {
	Mirror
	follower Follower
	lines    []string
}

func newReader() *reader {
	r := new(reader)
	r.follower.Patterns, r.follower.Handler = []string{">"}, func(d *message.Delivery) {
		line := fmt.Sprint(d.Notice, d.Kind, " ", d.Cause, " ", d.Changed)
		r.lines = append(r.lines, strings.Join(strings.Fields(strings.TrimSuffix(line, "{}")), " "))
	}
	r.Follow(1, &r.follower)
	return r
}

func (r *reader) feed(frames ...[]byte) error {
	var frame Frame
	for data := slices.Concat(frames...); ; {
		size, err := frame.Read(data, MaxRequest)
		if size == 0 {
			return err
		}
		if err := r.Apply(&frame); err != nil {
			return err
		}
		data = data[size:]
	}
}

func (r *reader) move() {
	r.Disconnect()
	r.Follow(1, &r.follower)
	r.lines = nil
}

func TestAServerThatIsBehindTheLastDoesNotTakeStateBackwards(t *testing.T) {
	r := newReader()
	require.NoError(t, r.feed(open, image(5), mark))
	r.move()
	require.NoError(t, r.feed(open, image(2), mark, update(3)))
	require.Equal(t, []string{"snapshot-end"}, r.lines)
	r.move()
	require.NoError(t, r.feed(open, image(4), mark, update(6)))
	require.Equal(t, []string{"snapshot-end", `image {"n":6,"s":"x"}`, "live"}, r.lines)
}

func TestAServerThatIsBehindTheLastDoesNotRepeatEvents(t *testing.T) {
	r := newReader()
	require.NoError(t, r.feed(mark, open, event(7, 1), event(8, 4), event(7, 2)))
	r.move()
	require.NoError(t, r.feed(mark, open, event(7, 2), event(8, 4), event(8, 5), event(9, 1)))
	require.Equal(t, []string{"snapshot-end", `event {"n":5,"s":"x"}`, `event {"n":1,"s":"x"}`}, r.lines)
}

func TestLaggingMakesLiveStateStale(t *testing.T) {
	r := newReader()
	require.NoError(t, r.feed(open, image(1), mark))
	r.lines = nil
	r.SetLagging(true)
	require.NoError(t, r.feed(update(2)))
	require.Equal(t, message.Lagging, r.delivery.Stale)
	r.SetLagging(false)
	require.Equal(t, []string{"stale lagging", `update {"n":2}`, "live"}, r.lines)
}

func TestFramesThatDoNotFollowAreRefused(t *testing.T) {
	for text, frames := range map[string][][]byte{
		"channel 1 is not open":      {image(1)},
		"does not follow":            {open, update(2)},
		"from the value held":        {open, image(3), update(2)},
		"unexpected frame type 0x3f": {appendNumbers(nil, 0, 0x3f)},
		"is not the value held":      {open, onChannel(format.AppendSame(nil, state(7, 1)))},
		"topic":                      {format.AppendOpen(nil, 1, 1, "a.*")},
	} {
		require.ErrorContains(t, newReader().feed(frames...), text)
	}
	require.NoError(t, newReader().feed(appendNumbers(nil, 0, typeIgnorable|0x3f, 1, 2)))
}

var dataFrames = [][]byte{
	image(2), update(3), event(7, 1), mark, open,
	onChannel(format.AppendDelete(nil, state(7, 4))), onChannel(format.AppendLost(nil, 3, message.Overflow)),
	format.AppendGap(nil, 0, []string{"a.>"}, 0, message.BusLoss), format.AppendClose(nil, 1), format.AppendComplete(nil),
	format.AppendCheckpoint(nil, 1, fanout.Checkpoint{Epoch: 1}), format.AppendDenied(nil, 1, 1, "a"), onChannel(format.AppendSame(nil, state(7, 1))),
}

// A record may end after any field, so a cut there gives a shorter record and any other an error.
func TestADataFrameCutAtEveryByteNeverGivesAWrongValue(t *testing.T) {
	for _, data := range dataFrames {
		var whole Frame
		_, err := whole.Read(data, MaxRequest)
		require.NoError(t, err)
		for cut := range len(whole.Payload) {
			r := newReader()
			require.NoError(t, r.feed(open, image(1)))
			r.lines = nil
			if r.Apply(&Frame{whole.Channel, whole.Type, whole.Payload[:cut]}) != nil {
				require.Empty(t, r.lines)
			} else {
				require.Subset(t, []string{"image", `image {"n":2}`, "update", "event", `event {"n":1}`}, r.lines)
			}
		}
	}
}

func FuzzMirror(f *testing.F) {
	for _, data := range dataFrames {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r := newReader()
		require.NoError(t, r.feed(open, image(1)))
		r.follower.Handler = func(d *message.Delivery) {
			for _, field := range d.Fields {
				require.False(t, field.Value.IsNull() && d.Kind != message.Event)
			}
		}
		_ = r.feed(data)
		r.Disconnect()
	})
}

func TestAnUpdateDoesNotAllocate(t *testing.T) {
	r := newReader()
	require.NoError(t, r.feed(open, image(1)))
	r.follower.Handler = func(*message.Delivery) {}
	frames := make([]Frame, 102)
	for i := range frames {
		_, err := frames[i].Read(update(uint64(i+2)), MaxRequest)
		require.NoError(t, err)
	}
	require.Zero(t, testing.AllocsPerRun(100, func() {
		if err := r.Apply(&frames[0]); err != nil {
			t.Fatal(err)
		}
		frames = frames[1:]
	}))
}
