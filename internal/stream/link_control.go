package stream

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/spillway/spillway/message"
	"github.com/spillway/spillway/message/wire"
)

// Peer is a gateway and its terms. It follows the hello of one that dials, and answers it in place of a welcome.
type Peer struct {
	Version                    uint64
	Node                       uint64 // random for each start
	Site                       string
	EveryTick, Pack, NeverPack bool
	Bandwidth                  int64
	Cost                       int
	Import                     []string
}

const flagPeerEveryTick, flagPack, flagNeverPack = 1, 2, 4

// MaxCost is the highest cost of a link.
const MaxCost = 1_000_000

// Append appends the frame.
func (p *Peer) Append(dst []byte) []byte {
	dst, start := begin(dst, 0, TypePeer)
	dst = appendTexts(binary.BigEndian.AppendUint64(wire.AppendUvarints(dst, p.Version), p.Node), p.Site)
	dst = append(dst, wire.Flag(p.EveryTick, flagPeerEveryTick)|wire.Flag(p.Pack, flagPack)|wire.Flag(p.NeverPack, flagNeverPack))
	return end(appendList(wire.AppendUvarints(dst, uint64(p.Bandwidth), uint64(p.Cost)), p.Import), start)
}

// ReadPeer decodes a payload. Of another version it reads no more than that.
func ReadPeer(payload []byte) (p Peer, err error) {
	r := wire.NewReader(payload)
	if p.Version = r.Uvarint("version"); p.Version != Version {
		return p, r.Err()
	}
	p.Node, p.Site = r.Uint64("node"), readSite(&r)
	flags := r.Byte("flags")
	p.EveryTick, p.Pack, p.NeverPack = flags&flagPeerEveryTick != 0, flags&flagPack != 0, flags&flagNeverPack != 0
	p.Bandwidth, p.Cost = int64(readBelow(&r, "bandwidth", math.MaxInt64)), int(readBelow(&r, "cost", MaxCost+1))
	p.Import = readPatterns(&r)
	return p, r.Err()
}

func readSite(r *wire.Reader) string {
	site := readText(r, "site")
	if site == "" || len(site) > message.MaxTopic {
		r.Fail("site", "must have from 1 to 255 bytes")
	}
	return site
}

func readPatterns(r *wire.Reader) []string {
	patterns := readList(r, "patterns")
	for _, pattern := range patterns {
		if err := message.CheckPattern(pattern); err != nil {
			r.Fail("patterns", err.Error())
		}
	}
	return patterns
}

// Advert is what one gateway tells all others of its links.
type Advert struct {
	Node, Seq uint64
	Site      string
	// Young is when the gateway started, in milliseconds since 1970, for as long as its window is short for that reason; then 0.
	Young uint64
	Edges []Edge
}

// Edge is a link that is up.
type Edge struct {
	Node uint64
	Cost int
	Push []string // of the advertiser's own site, for that node's
}

// Append appends the frame.
func (a *Advert) Append(dst []byte) []byte {
	dst, start := begin(dst, 0, TypeAdvert)
	dst = appendTexts(wire.AppendUvarints(binary.BigEndian.AppendUint64(dst, a.Node), a.Seq), a.Site)
	dst = wire.AppendUvarints(dst, a.Young, uint64(len(a.Edges)))
	for _, edge := range a.Edges {
		dst = appendList(wire.AppendUvarints(binary.BigEndian.AppendUint64(dst, edge.Node), uint64(edge.Cost)), edge.Push)
	}
	return end(dst, start)
}

// ReadAdvert decodes a payload.
func ReadAdvert(payload []byte) (Advert, error) {
	r := wire.NewReader(payload)
	a := Advert{Node: r.Uint64("node"), Seq: r.Uvarint("sequence"), Site: readSite(&r), Young: r.Uvarint("young")}
	for count := r.Uvarint("edges"); count > 0 && r.Err() == nil; count-- {
		a.Edges = append(a.Edges, Edge{r.Uint64("node"), max(int(readBelow(&r, "cost", MaxCost+1)), 1), readPatterns(&r)})
	}
	return a, r.Err()
}

// AppendNumbers appends any frame whose payload is only numbers.
func AppendNumbers(dst []byte, t Type, numbers ...uint64) []byte {
	return appendNumbers(dst, 0, t, numbers...)
}

// ReadNumbers decodes the payload of a frame that [AppendNumbers] made.
func ReadNumbers(payload []byte, numbers ...*uint64) error {
	r := wire.NewReader(payload)
	for _, number := range numbers {
		*number = r.Uvarint("number")
	}
	return r.Err()
}

// AppendFollow appends the frame that asks for a site's topics, as a feed with a new number.
func AppendFollow(dst []byte, feed uint64, site string) []byte {
	dst, start := begin(dst, 0, TypeFollow)
	return end(appendTexts(wire.AppendUvarints(dst, feed), site), start)
}

// ReadFollow decodes a payload.
func ReadFollow(payload []byte) (feed uint64, site string, err error) {
	r := wire.NewReader(payload)
	feed, site = r.Uvarint("feed"), readSite(&r)
	return feed, site, r.Err()
}

// Long lists go in frames of a few kilobytes, so that control frames can pass between them.
const patternsPerFrame, hashesPerFrame = 128, 512

// AppendPatterns appends the want or unwant frames for some patterns.
func AppendPatterns(dst []byte, t Type, feed uint64, patterns []string) []byte {
	for part := range slices.Chunk(patterns, patternsPerFrame) {
		var start int
		dst, start = begin(dst, 0, t)
		dst = end(appendList(wire.AppendUvarints(dst, feed), part), start)
	}
	return dst
}

// ReadPatterns decodes a payload.
func ReadPatterns(payload []byte) (feed uint64, patterns []string, err error) {
	r := wire.NewReader(payload)
	feed, patterns = r.Uvarint("feed"), readPatterns(&r)
	return feed, patterns, r.Err()
}

// AppendHeld appends the frames that list the hashes of values, or of events.
func AppendHeld(dst []byte, feed uint64, events bool, hashes []uint64) []byte {
	for part := range slices.Chunk(hashes, hashesPerFrame) {
		var start int
		dst, start = begin(dst, 0, TypeHeld)
		dst, _ = binary.Append(append(wire.AppendUvarints(dst, feed), wire.Flag(events, 1)), binary.BigEndian, part) // they have a fixed size
		dst = end(dst, start)
	}
	return dst
}

// ReadHeld decodes a payload.
func ReadHeld(payload []byte) (feed uint64, events bool, hashes []uint64, err error) {
	r := wire.NewReader(payload)
	for feed, events = r.Uvarint("feed"), r.Byte("kind") != 0; r.More(); {
		hashes = append(hashes, r.Uint64("hash"))
	}
	return feed, events, hashes, r.Err()
}

// Stage is how far an order has got.
type Stage uint64

// AppendStage appends the frame. With the first it has the patterns that can pass along the whole path.
func AppendStage(dst []byte, order uint64, stage Stage, filter []string) []byte {
	dst, start := begin(dst, 0, TypeStage)
	return end(appendList(wire.AppendUvarints(dst, order, uint64(stage)), filter), start)
}

// The stages, in their order.
const (
	Begun      Stage = iota + 1 // its replay follows
	BegunShort                  // in place of that, if some of the events that it asks for are no longer known
	Replayed
	Supplied // its state and its positions have been sent
)
