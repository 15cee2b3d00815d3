//go:build interop

package e2e

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// The default has a gateway of the ring come back, with an empty window, before its partner has taken over.
var outageSeed = flag.Uint64("seed", 9, "of the schedule of outages between sites")

// quickSilence has a link declared dead within the longer outages, and outlast the shorter.
const quickSilence = "silence = '1s'\n"

// outage is one step of a schedule.
type outage struct {
	fault
	wire         wire
	victim       *gateway // is dead meanwhile, unless it is nil
	calm, length time.Duration
}

// schedule has each fault happen to each wire, and each victim die, in a random order.
func schedule(w *world, victims []*gateway) (outages []outage, length time.Duration) {
	random := rand.New(rand.NewPCG(*outageSeed, 0))
	between := func(least, most time.Duration) time.Duration {
		return least + time.Duration(random.Int64N(int64(most-least)))
	}
	for _, f := range []fault{cut, oneWayStall, reset} {
		for _, line := range w.wires {
			if random.IntN(2) == 0 {
				line = line.reversed()
			}
			o := outage{fault: f, wire: line, calm: between(200*time.Millisecond, time.Second), length: between(200*time.Millisecond, 2*time.Second)}
			outages, length = append(outages, o), length+o.calm+o.length
		}
	}
	for i, place := range random.Perm(len(outages))[:len(victims)] {
		outages[place].victim = victims[i]
	}
	random.Shuffle(len(outages), func(i, j int) { outages[i], outages[j] = outages[j], outages[i] })
	return outages, length
}

func (p *playback) endure(outages []outage) {
	t := p.world.t
	for _, o := range outages {
		p.play(o.calm)
		t.Logf("%s seed %d: %s at %s for %v", time.Now().Format(time.StampMilli), *outageSeed, o.name, o.wire[0].address, o.length)
		if o.victim != nil {
			t.Logf("and %s dies in %s", o.victim.url, o.victim.city.name)
			o.victim.kill()
		}
		o.wire.suffer(o.fault)
		p.play(o.length)
		o.wire.mend()
		if o.victim != nil {
			o.victim.start()
			p.catchUp() // till then its partner has the only window, and must not die
		}
	}
}

func TestARingWithTwoGatewaysAtEachSiteLosesNothing(t *testing.T) {
	m := readMarket(t)
	w := newWorld(t, m, layout{sites: 3, ring: true, gateways: 2, gateway: quickSilence})
	outages, length := schedule(w, w.gateways())
	tapes := newPlayback(w, m, length+time.Second, w.cities...)
	tapes.endure(outages)
	tapes.finish()
	assertNoGap(witnessesAt(w.cities...))
}

func TestTheWindowCoversFaultsOfAChain(t *testing.T) {
	m := readMarket(t)
	w := newWorld(t, m, layout{sites: 3, gateways: 1, gateway: quickSilence})
	outages, length := schedule(w, nil)
	tapes := newPlayback(w, m, length+2*time.Second, w.cities...)
	tapes.endure(outages)
	tapes.catchUp()

	// The last outage takes in the end of the tapes, so no later message can show what it hid.
	tapes.cutOffTheSource(length)
	tapes.finish()
	assertNoGap(witnessesAt(w.cities...))
}

// cutOffTheSource cuts a chain behind its first site, whose books must go stale at the others, and plays on for a time.
func (p *playback) cutOffTheSource(length time.Duration) {
	line := p.world.wires[0]
	line.suffer(cut)
	p.play(200 * time.Millisecond)
	for _, far := range witnessesAt(p.world.cities[1:]...) {
		far.awaitCutOff()
	}
	p.play(length)
	line.mend()
}

func TestLossPastTheWindowIsCounted(t *testing.T) {
	m := readMarket(t)
	w := newWorld(t, m, layout{sites: 3, gateways: 1, gateway: quickSilence + "window = '64 KiB'"})
	tapes := newPlayback(w, m, 4*time.Second, w.cities[0])
	tapes.play(time.Second)
	tapes.catchUp()
	tapes.cutOffTheSource(2 * time.Second)
	tapes.finish()
	assertNoGap(w.cities[0].witnesses)
	assertLinkLoss(witnessesAt(w.cities[1:]...))
}

func TestOnlyTheDeathOfTheSourcesOnlyGatewayLosesTrades(t *testing.T) {
	m := readMarket(t)
	w := newWorld(t, m, layout{sites: 3, gateways: 1, gateway: quickSilence})
	source, far := w.cities[0], w.cities[1:]
	tapes := newPlayback(w, m, 7*time.Second, source)
	restart := func(c *city, meanwhile func(*witness)) {
		tapes.play(time.Second)
		c.gateways[0].kill()
		tapes.play(time.Second)
		for _, witness := range witnessesAt(far...) {
			meanwhile(witness)
		}
		c.gateways[0].start()
		tapes.catchUp()
	}
	for _, c := range far {
		restart(c, func(*witness) {})
	}
	for _, witness := range witnessesAt(far...) {
		assert.Equal(t, tapes.published, witness.delivered, witness.name)
	}
	restart(source, (*witness).awaitCutOff)
	tapes.finish()
	assertLinkLoss(witnessesAt(far...))
	assert.Equal(t, tapes.published, source.witnesses[0].delivered)
}
