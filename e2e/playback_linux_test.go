//go:build interop

package e2e

import (
	"hash/crc32"
	"slices"
	"strings"
	"time"
)

// beat is the time between two pieces of the tapes.
const beat = 20 * time.Millisecond

// playback spreads the tapes evenly over some time, which passes only while it is told to play.
type playback struct {
	world         *world
	parts         []*part
	beats, played int
	published     tally
}

// part is what one publisher has to play.
type part struct {
	feed   *process
	texts  []string
	trades []line // those texts, if they are trades
}

// newPlayback has the books published at the first site, and deals the topics of trades among some sites.
func newPlayback(w *world, m *market, length time.Duration, traders ...*city) *playback {
	p := &playback{world: w, beats: int(length / beat), published: tally{}}
	for _, c := range slices.Concat(traders, w.cities[:1]) {
		c.host.enter(w.t)
		p.parts = append(p.parts, &part{feed: c.pub("--file", "-")})
	}
	p.parts[len(traders)].texts = strings.Split(strings.TrimSpace(tapeText(w.t, "books.jsonl")), "\n")
	for i, text := range strings.Split(strings.TrimSpace(tapeText(w.t, "trades.jsonl")), "\n") {
		to := p.parts[crc32.ChecksumIEEE([]byte(m.trades[i].Topic))%uint32(len(traders))]
		to.texts, to.trades = append(to.texts, text), append(to.trades, m.trades[i])
	}
	return p
}

// play returns just after its last piece, which is then still on its way.
func (p *playback) play(length time.Duration) {
	for end := min(p.played+int(length/beat), p.beats); p.played < end; p.played++ {
		time.Sleep(beat)
		for _, part := range p.parts {
			from, to := len(part.texts)*p.played/p.beats, len(part.texts)*(p.played+1)/p.beats
			if from < to {
				part.feed.write(part.texts[from:to]...)
			}
			for i := from; i < to && part.trades != nil; i++ {
				p.published[part.trades[i].Topic]++
			}
		}
	}
}

// catchUp waits until every witness can account for the trades so far.
func (p *playback) catchUp() {
	for _, w := range witnessesAt(p.world.cities...) {
		w.awaitTrades(p.published)
	}
}

// finish plays the rest, and requires the end of both tapes everywhere.
func (p *playback) finish() {
	p.play(time.Duration(p.beats) * beat)
	p.catchUp()
	for _, w := range witnessesAt(p.world.cities...) {
		w.awaitFinalBooks()
	}
	p.catchUp() // with what came meanwhile
}
