package wan

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/stream"
)

// ErrStopping is what the peers of a gateway that stops are told.
var ErrStopping = &stream.Reason{Code: stream.CodeShutdown, Text: "the gateway is stopping"}

type phase uint8

const (
	greeting  phase = iota // waiting for the hello of a peer that has dialled
	meeting                // waiting for the peer's terms
	measuring              // waiting for the first pong
	up
	ended
)

// Link is one connection to another gateway.
type Link struct {
	g       *Gateway
	dialled bool
	admit   func(site, token string) (Terms, error)
	token   string
	phase   phase
	err     error
	goodbye *stream.Reason
	own     Terms // as they were given
	terms   Terms // with those of any twin
	peer    stream.Peer
	clock   peerClock
	stats   LinkStats

	began, heard, pinged time.Duration

	inbound
	outbound
}

// Dial starts a link on a connection that this gateway has made. Wake is called, and must
// not block, when [Link.Take] has something new to say.
func (g *Gateway) Dial(terms Terms, token string, wake func(), now time.Time) *Link {
	l := g.newLink(wake, now)
	if l.phase != ended {
		l.dialled, l.own, l.phase = true, terms, meeting
		l.control = stream.Hello{Version: stream.Version, Name: g.config.Site, Token: token}.Append(l.control)
		l.introduce()
		l.finishTurn()
	}
	return l
}

// Accept starts a link on a connection that a peer has made. The text of admit's error is sent to the peer.
func (g *Gateway) Accept(admit func(site, token string) (Terms, error), wake func(), now time.Time) *Link {
	l := g.newLink(wake, now)
	l.admit = admit
	return l
}

func (g *Gateway) newLink(wake func(), now time.Time) *Link {
	g.advance(now)
	l := &Link{g: g, clock: peerClock{g: g}, began: g.steady, heard: g.steady}
	l.wake, l.limit, l.credit = wake, firstCredit, credit{size: firstCredit, limit: firstCredit}
	l.intakes = map[uint64]*intake{}
	if g.links = append(g.links, l); g.stopping {
		l.end(ErrStopping, true)
	}
	return l
}

func refusal(code stream.Code, format string, args ...any) *stream.Reason {
	return &stream.Reason{Code: code, Text: fmt.Sprintf(format, args...)}
}

func wrongVersion(peers uint64) error {
	return refusal(stream.CodeVersion, "the peer speaks version %d, and this gateway only %d", peers, stream.Version)
}

// introduce sends this end's terms. The one that dials sends them again once it knows its peer, since a twin may add to them.
func (l *Link) introduce() {
	g := l.g
	l.terms = l.own.with(g.twins[l.peer.Node])
	l.control = (&stream.Peer{
		Version: stream.Version, Node: g.node, Site: g.config.Site,
		EveryTick: l.terms.EveryTick, Pack: l.terms.Compression == CompressAlways, NeverPack: l.terms.Compression == CompressNever,
		Bandwidth: l.terms.Bandwidth, Cost: l.terms.Cost, Import: l.terms.Import,
	}).Append(l.control)
}

func (l *Link) greet(frame *stream.Frame) error {
	if frame.Type != stream.TypeHello {
		return errors.New("the first frame must be a hello")
	}
	hello, err := stream.ReadHello(frame.Payload)
	if err == nil && hello.Version < stream.Version {
		return wrongVersion(hello.Version)
	}
	l.phase, l.token = meeting, hello.Token
	return err
}

func (l *Link) meet(frame *stream.Frame) (err error) {
	if frame.Type != stream.TypePeer {
		return refusal(stream.CodeInvalid, "one end is not a gateway; a link joins two, and clients connect to a fanout")
	}
	switch l.peer, err = stream.ReadPeer(frame.Payload); {
	case err != nil:
		return err
	case l.peer.Version != stream.Version:
		return wrongVersion(l.peer.Version)
	case l.peer.Node == l.g.node:
		return refusal(stream.CodeInvalid, "the link leads back to this very gateway")
	}
	if !l.dialled {
		l.own, err = l.admit(l.peer.Site, l.token)
		if reason, coded := errors.AsType[*stream.Reason](err); coded {
			return reason
		} else if err != nil {
			return refusal(stream.CodeLogIn, "%v", err)
		}
	}
	if l.own.Site != "" && l.own.Site != l.peer.Site {
		return refusal(stream.CodeLogIn, "the link is for site %q, not %q", l.own.Site, l.peer.Site)
	}
	l.introduce()
	l.phase, l.token = measuring, ""
	l.ping()
	return nil
}

func (l *Link) meetAgain(payload []byte) error {
	peer, err := stream.ReadPeer(payload)
	if err == nil && (peer.Node != l.peer.Node || peer.Site != l.peer.Site) {
		return errors.New("the peer has changed its name")
	}
	l.peer = peer
	return err
}

// rise follows the first pong.
func (l *Link) rise() error {
	g := l.g
	for _, twin := range slices.Collect(g.upLinks) {
		if twin.peer.Node != l.peer.Node || twin.dialled == l.dialled {
			continue
		}
		duplicate := refusal(stream.CodeDuplicate, "the gateways have dialled each other, and keep the other link")
		if l.dialled != (g.node < l.peer.Node) {
			return duplicate
		}
		twin.end(duplicate, true)
	}
	l.phase, g.linkedAt = up, cmp.Or(g.linkedAt, g.now)
	g.advertise()
	for _, n := range g.topology.sorted() {
		if n.reachable && n != g.topology.self {
			l.control = n.Append(l.control)
		}
	}
	return nil
}

func (l *Link) ping() {
	l.pinged, l.control = l.g.steady, stream.AppendNumber(l.control, stream.TypePing, l.g.clockAt(l.g.now))
}

func (l *Link) sweep() {
	// The peer may have a shorter limit on silence, which is never below this three times.
	const longestPing = 300 * time.Millisecond
	g := l.g
	switch silence := g.config.Silence; {
	case l.phase != up && g.steady-l.began >= silence:
		l.end(refusal(stream.CodeSilent, "no handshake within the silence limit of %v", silence), true)
	case g.steady-l.heard >= silence:
		l.end(refusal(stream.CodeSilent, "nothing heard for the silence limit of %v", silence), true)
	case len(l.control) > maxControl:
		l.end(refusal(stream.CodeBusy, "more than the limit of %d bytes of control frames are unread", maxControl), true)
	case l.phase != up:
	case l.lacksTwinsTerms():
		l.end(refusal(stream.CodeBusy, "the link starts again, with the terms of its twin"), true)
	case g.steady-l.pinged >= min(silence/4, longestPing):
		l.ping()
	}
}

func (l *Link) lacksTwinsTerms() bool {
	twin, has := l.g.twins[l.peer.Node]
	return has && !reflect.DeepEqual(l.terms, l.own.with(twin))
}

func (l *Link) cost() int { return max(l.terms.Cost, l.peer.Cost, 1) }

func (l *Link) everyTick() bool { return l.terms.EveryTick || l.peer.EveryTick }

func (l *Link) bandwidth() int64 { return lowerLimit(l.terms.Bandwidth, l.peer.Bandwidth) }

// Close ends the link. If the error is a [*stream.Reason], the peer is told.
func (l *Link) Close(why error, now time.Time) {
	l.g.advance(now)
	l.end(why, true)
}

func (l *Link) end(why error, own bool) {
	if l.phase == ended {
		return
	}
	g, wasUp := l.g, l.Up()
	reason, _ := errors.AsType[*stream.Reason](why)
	if l.phase, l.err, l.data = ended, why, nil; own && reason != nil {
		l.control, l.err, l.goodbye = stream.AppendGoodbye(l.control, *reason), errors.New(reason.Text), reason
	}
	if reason != nil && reason.Code == stream.CodeDuplicate {
		l.redundant, g.twins[l.peer.Node] = true, l.own
	}
	g.links = slices.DeleteFunc(g.links, func(other *Link) bool { return other == l })
	for _, out := range slices.Clone(l.outflows) {
		out.close()
	}
	for _, in := range l.intakes {
		in.feed.leave()
	}
	if wasUp {
		g.advertise()
	}
	l.wake()
}

// Goodbye returns why this end has told its peer that the link ends, or nil.
func (l *Link) Goodbye() *stream.Reason { return l.goodbye }

// Err returns nil while the link is open. It is a [*stream.Reason] if the peer has said why it ended.
func (l *Link) Err() error { return l.err }

// Up reports whether the link can carry topics.
func (l *Link) Up() bool { return l.phase == up }

// Redundant reports whether the link has ended as a duplicate, and its twin is still there.
func (l *Link) Redundant() bool {
	return l.redundant && slices.ContainsFunc(l.g.links, func(twin *Link) bool { return twin.peer.Node == l.peer.Node })
}
