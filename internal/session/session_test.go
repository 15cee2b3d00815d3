package session

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/auth"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

// peer is the far end of a session.
type peer struct {
	*Session
	engine    *fanout.Engine
	now       time.Time
	received  []byte
	refusals  []*Refusal
	rights    auth.Rights
	slow      bool // to check a log-in
	number    uint64
	outcome   error
	published []message.Message
	ended     bool
	closed    bool
}

func newPeer(t testing.TB) *peer {
	p := &peer{engine: fanout.New(fanout.Config{}, time.Unix(1e9, 0)), now: time.Unix(1e9, 0)}
	require.NoError(t, p.engine.Apply(input.Input{Kind: input.Synced}, p.now))
	config := &Config{
		Heartbeat: time.Second, Handshake: 5 * time.Second, Silence: 30 * time.Second, RequestRate: 1000, MaxFrame: 1 << 20,
		MaxMessage: 1 << 20,
	}
	p.Session = New(p.engine, config, (*transport)(p), (*transport)(p), p.now)
	return p
}

type transport peer

func (t *transport) Write(data []byte)    { t.received = append(t.received, data...) }
func (t *transport) Blocked() bool        { return false }
func (t *transport) CloseWrite()          { t.ended = true }
func (t *transport) Close()               { t.closed = true }
func (t *transport) Refused(why *Refusal) { t.refusals = append(t.refusals, why) }
func (t *transport) Leaving()             {}
func (t *transport) Soon()                {}
func (t *transport) EndAuthor(uint64)     {}

func (t *transport) LogIn(auth.Credentials) {
	if !t.slow {
		(*peer)(t).admit()
	}
}

func (t *transport) Publish(_ uint64, m *message.Message) error {
	t.published = append(t.published, *m)
	return t.outcome
}

func (p *peer) admit() {
	p.Admit(Grant{User: "trader", Inbox: "_inbox.own", Expires: p.now.Add(time.Minute), Rights: &p.rights}, p.now)
}

func (p *peer) send(frames ...[]byte) {
	p.Receive(slices.Concat(frames...), p.now)
	p.engine.Flush(p.now, 1)
}

func (p *peer) wait(duration time.Duration) {
	for end := p.now.Add(duration); p.now.Before(end); {
		p.now = p.now.Add(125 * time.Millisecond)
		p.Tick(p.now)
		p.engine.Flush(p.now, 1)
	}
}

func (p *peer) types(t testing.TB) (types []stream.Type) {
	var frame stream.Frame
	for len(p.received) > 0 {
		size, err := frame.Read(p.received, 1<<20)
		require.NoError(t, err)
		require.NotZero(t, size)
		types, p.received = append(types, frame.Type), p.received[size:]
	}
	return types
}

var hello = stream.Hello{Version: stream.Version, Credit: 1 << 30}.Append(nil)

func subscribe(id uint32, pattern string) []byte {
	return stream.AppendSubscribe(nil, id, &fanout.Request{Patterns: []string{pattern}})
}

var conversation = slices.Concat(
	hello, subscribe(1, "a.>"), stream.AppendNumber(nil, stream.TypePing, 7), stream.AppendNumber(nil, stream.TypeCredit, 1<<31),
	subscribe(2, "a..b"), stream.AppendNumber(nil, stream.TypeUnsubscribe, 2),
	stream.AppendModify(nil, 1, fanout.Shape{Fields: []string{"bid"}}), stream.AppendRenew(nil, "token"), stream.AppendNumber(nil, stream.TypeProbe, 1),
	first(stream.AppendPublish(nil, 3, 1, &message.Message{Topic: "a", Kind: message.Update})), stream.AppendAuthorEnd(nil, 3),
)

func first(frame, _ []byte) []byte { return frame }

func TestRequestsCutAtEveryByte(t *testing.T) {
	for cut := range conversation {
		p := newPeer(t)
		p.send(conversation[:cut])
		p.send(conversation[cut:])
		require.ElementsMatch(t, []stream.Type{
			stream.TypeWelcome, stream.TypePong, stream.TypeEnded, stream.TypeSnapshotEnd, stream.TypeRenewed, stream.TypeCheckpoint, stream.TypeHandled,
		}, p.types(t))
	}
}

func FuzzSession(f *testing.F) {
	f.Add(conversation, 9)
	f.Fuzz(func(t *testing.T, data []byte, cut int) {
		p := newPeer(t)
		cut = min(max(cut, 0), len(data))
		p.send(data[:cut])
		p.send(data[cut:])
		types := p.types(t)
		require.Equal(t, p.ended, len(types) > 0 && types[len(types)-1] == stream.TypeGoodbye)
		p.Closed()
		require.Zero(t, p.engine.Stats().Clients)
	})
}

func TestAFaultEndsTheConnectionWithItsPlaceAndCause(t *testing.T) {
	after := fmt.Sprintf("malformed frame at byte %d of the stream: ", len(hello))
	for text, frames := range map[string][][]byte{
		"at byte 0 of the stream: not the stream protocol": {[]byte("GET / HTTP/1.1\r\n")},
		"the first frame must be a hello":                  {subscribe(1, "a")},
		"the client speaks version 0":                      {stream.Hello{}.Append(nil)},
		"longer than the limit of 16384 bytes":             {{0, 0xff, 0xff, 0x01}},
		after + "frame is longer than the limit":           {hello, {0, 0xff, 0xff, 0x7f}},
		after + "unexpected frame type 0x01":               {hello, hello},
		after + "subscribe: ":                              {hello, {0, 2, byte(stream.TypeSubscribe), 1}},
		"subscription numbers must rise":                   {hello, subscribe(2, "a"), subscribe(2, "b")},
		"request rate limit of 1000":                       {hello, slices.Repeat(stream.AppendNumber(nil, stream.TypePing, 0), 1001)},
	} {
		p := newPeer(t)
		p.send(frames...)
		require.Len(t, p.refusals, 1, text)
		require.Contains(t, p.refusals[0].Text, text)
		require.Contains(t, string(p.received), text)
		require.True(t, p.ended)
		require.Zero(t, p.engine.Stats().Clients)
		p.wait(linger)
		require.True(t, p.closed)
	}
}

func TestTimers(t *testing.T) {
	mute := newPeer(t)
	mute.send(hello[:3])
	mute.wait(5 * time.Second)
	require.Equal(t, "handshake", mute.refusals[0].Label)

	p := newPeer(t)
	p.send(hello)
	p.wait(29 * time.Second)
	require.InDelta(t, 27, len(p.types(t)), 2, "heartbeats")
	require.Empty(t, p.refusals)
	p.wait(time.Second)
	require.Equal(t, "client_silence", p.refusals[0].Label)
}

func TestRequestsWaitForTheLogInWhichHasItsLimits(t *testing.T) {
	p := newPeer(t)
	p.slow = true
	p.send(hello, subscribe(1, "a"))
	require.Empty(t, p.received)
	p.admit()
	p.wait(time.Second / 2)
	require.Contains(t, p.types(t), stream.TypeSnapshotEnd)
	for range 3 {
		p.send(stream.AppendNumber(nil, stream.TypePing, 0))
		p.wait(20 * time.Second)
	}
	require.Equal(t, "login_expired", p.refusals[0].Label)

	p = newPeer(t)
	p.slow = true
	p.send(hello)
	p.wait(logInPatience)
	require.Equal(t, "login_busy", p.refusals[0].Label)
}

func TestCostlyWildcardsWaitTheirTurn(t *testing.T) {
	p := newPeer(t)
	for topic := range 20_000 {
		envelope := message.Envelope{Kind: message.Image, Topic: fmt.Append(nil, "t", topic), Seq: 1}
		require.NoError(t, p.engine.Apply(input.Input{Source: 1, Kind: input.Message, Payload: envelope.Append(nil)}, p.now))
	}
	requests := slices.Clone(hello)
	for id := range uint32(50) {
		requests = append(requests, subscribe(id+1, "*.none")...)
	}
	p.send(requests)
	require.Less(t, p.engine.Stats().Subscriptions, 10)
	p.wait(2 * time.Second)
	require.Equal(t, 50, p.engine.Stats().Subscriptions)
}
