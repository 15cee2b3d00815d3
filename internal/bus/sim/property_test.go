package sim_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/settings"
	"github.com/spillway/spillway/internal/bus/sim"
	"github.com/spillway/spillway/message"
)

var seeds = flag.Uint64("seeds", 12, "histories that each property test tries")

var interests = [][]string{{">"}, {"a.>"}, {"b.>", "c.*.state0"}, {"*.p0.>", "c.>"}}

// world is one random history. Each author has a seat, and writes the topics named after it.
type world struct {
	t       *testing.T
	random  *rand.Rand
	network *sim.Network
	authors map[message.Origin]*author
	seats   [3]*author
	readers [3]*reader
}

func forEachSeed(t *testing.T, test func(*world)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := &world{t: t, random: rand.New(rand.NewPCG(seed, 1)), network: sim.New(seed), authors: map[message.Origin]*author{}}
			s := &w.network.Settings
			s.Groups = settings.Groups{{"a.>"}, {"b.>"}, block.Everything()}[w.random.IntN(3):]
			s.PacketSize, s.Pad, s.IdleTopics = 512+w.random.IntN(1000), w.chance(2), 2+w.random.IntN(20)
			test(w)
		})
	}
}

func (w *world) chance(oneIn int) bool { return w.random.IntN(oneIn) == 0 }

func (w *world) upTo(longest time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(longest)))
}

func (w *world) start() {
	for seat := range w.seats {
		w.startAuthor(seat)
		w.startReader(seat)
	}
}

func (w *world) startAuthor(seat int) {
	a := newAuthor(w.network)
	w.seats[seat], w.authors[a.Origin()] = a, a
}

func (w *world) startReader(seat int) {
	w.readers[seat] = newReader(w, interests[w.random.IntN(len(interests))])
}

func (w *world) changeFaults(worstLoss float64) {
	w.network.Faults = sim.Faults{
		Loss: worstLoss * w.random.Float64(), Duplication: 0.2 * w.random.Float64(),
		Delay: w.upTo(time.Millisecond), Jitter: w.upTo(3 * time.Millisecond),
	}
}

func (w *world) write() {
	seat := w.random.IntN(len(w.seats))
	a := w.seats[seat]
	for range 1 + w.random.IntN(1<<w.random.IntN(7)) {
		prefix, n := fmt.Sprintf("%c.p%d.", 'a'+w.random.IntN(3), seat), w.random.IntN(3)
		switch roll := w.random.IntN(40); {
		case roll < 16:
			a.publish(w.t, message.Event, fmt.Sprint(prefix, "event", n), randomFields(w.random))
		case roll < 39:
			kinds := []message.Kind{message.Update, message.Update, message.Update, message.Image, message.Delete}
			a.publish(w.t, kinds[roll%len(kinds)], fmt.Sprint(prefix, "state", n), randomFields(w.random))
		default:
			a.mark(w.t, prefix+[]string{">", "state0"}[n%2], w.chance(2))
		}
	}
}

// upset does one of the things that no repair can make up for.
func (w *world) upset() {
	seat := w.random.IntN(len(w.seats))
	a, r := w.seats[seat], w.readers[seat]
	switch w.random.IntN(8) {
	case 0:
		a.Kill()
		w.replaceAuthor(seat)
	case 1:
		a.Resume()
		a.Close()
		w.replaceAuthor(seat)
	case 2:
		r.Kill()
		w.startReader(seat)
	case 3, 4:
		r.paused, r.Buffer = true, w.random.IntN(20_000)
		r.Pause()
	case 5:
		a.Pause()
	case 6:
		w.network.Faults.Loss = 1
	case 7:
		w.network.Run(w.upTo([]time.Duration{time.Second, 5 * time.Second, 90 * time.Second}[seat]))
	}
}

func (w *world) replaceAuthor(seat int) {
	w.seats[seat].gone = true
	w.network.Run(time.Microsecond) // so that the new one's times are later
	w.startAuthor(seat)
}

func (w *world) resume() {
	for seat, r := range w.readers {
		r.paused = false
		r.Resume()
		w.seats[seat].Resume()
	}
}

// finish checks the readers once all is quiet, and again that they let go of everything once the authors have left.
func (w *world) finish() {
	w.resume()
	w.network.Faults.Loss = 0
	w.network.Run(70 * time.Second)
	for _, r := range w.readers {
		r.checkSettled()
		require.Zero(w.t, r.Stats().Buffered)
	}
	for _, a := range w.seats {
		require.LessOrEqual(w.t, a.Stats().Topics, len(a.values)+w.network.Settings.IdleTopics)
		require.Empty(w.t, a.Errors)
		a.Close()
	}
	w.network.Run(time.Second)
	for _, r := range w.readers {
		stats := r.Stats()
		require.Equal(w.t, []int{0, 0, 0}, []int{stats.Sessions, stats.LiveSources, stats.SilentSources})
		r.cache.Tick(w.network.Now().Add(25 * time.Hour))
		require.Zero(w.t, r.cache.Stats().Names)
	}
}

func TestLossAloneLosesNothingAndItsRepairIsInProportion(t *testing.T) {
	forEachSeed(t, func(w *world) {
		w.changeFaults(0.3)
		faults := w.network.Faults
		w.start()
		for range 300 {
			w.write()
			w.network.Run(w.upTo(5 * time.Millisecond))
		}
		w.network.Run(time.Second)
		w.finish()
		for _, r := range w.readers {
			require.Empty(w.t, r.lastGap)
			require.Zero(w.t, r.lost)
			require.NotEmpty(w.t, r.places)
		}
		for _, a := range w.seats {
			// A packet that was overtaken may be asked for, but no reader needs it more than once, lost repairs aside.
			need := float64(a.Stats().Sent.Packets) * float64(len(w.readers)) / (1 - faults.Loss)
			require.Less(w.t, float64(a.Stats().Repaired.Packets), need*(faults.Loss+0.5))
		}
	})
}

func TestNothingIsLostOrOutOfDateUntoldWhateverHappens(t *testing.T) {
	var gaps uint64
	forEachSeed(t, func(w *world) {
		s := &w.network.Settings
		s.Window, s.RepairRate, s.RefreshRate = 64<<10, 50_000<<w.random.IntN(10), 50_000<<w.random.IntN(10)
		began := w.network.Now()
		w.start()
		for range 500 {
			switch w.write(); {
			case w.chance(15):
				w.upset()
			case w.chance(30):
				w.changeFaults(0.6)
			case w.chance(60):
				w.resume()
			}
			w.network.Run(w.upTo(20 * time.Millisecond))
			for _, a := range w.seats {
				allowed := float64(s.RepairRate)*(w.network.Now().Sub(began)+4*time.Millisecond).Seconds() + float64(s.PacketSize)
				require.LessOrEqual(w.t, float64(a.Stats().Repaired.Bytes), allowed)
			}
			for _, r := range w.readers {
				require.Less(w.t, r.Stats().Buffered, 4*s.Window)
			}
		}
		w.finish()
		gaps += w.readers[0].Stats().Gaps
	})
	require.NotZero(t, gaps, "the histories are too mild to show anything")
}
