package session

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

// peer is the far end of a session.
type peer struct {
	*Session
	engine   *fanout.Engine
	now      time.Time
	received []byte
	refusals []*Refusal
	ended    bool
	closed   bool
}

func newPeer(t testing.TB) *peer {
	p := &peer{engine: fanout.New(fanout.Config{}), now: time.Unix(1e9, 0)}
	require.NoError(t, p.engine.Apply(input.Input{Kind: input.Synced}, p.now))
	config := &Config{
		Heartbeat: time.Second, Handshake: 5 * time.Second, Silence: 30 * time.Second, RequestRate: 1000, MaxFrame: 1 << 20,
		Refused: func(_ *Session, why *Refusal) { p.refusals = append(p.refusals, why) },
	}
	p.Session = New(p.engine, config, (*transport)(p), p.now)
	return p
}

type transport peer

func (t *transport) Write(data []byte) { t.received = append(t.received, data...) }
func (t *transport) Blocked() bool     { return false }
func (t *transport) CloseWrite()       { t.ended = true }
func (t *transport) Close()            { t.closed = true }
func (t *transport) Remote() string    { return "peer" }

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
	return (&stream.Subscribe{ID: id, Patterns: []string{pattern}}).Append(nil)
}

var conversation = slices.Concat(
	hello, subscribe(1, "a.>"), stream.AppendNumber(nil, stream.TypePing, 7), stream.AppendNumber(nil, stream.TypeCredit, 1<<31),
	subscribe(2, "a..b"), stream.AppendNumber(nil, stream.TypeUnsubscribe, 2),
)

func TestRequestsCutAtEveryByte(t *testing.T) {
	for cut := range conversation {
		p := newPeer(t)
		p.send(conversation[:cut])
		p.send(conversation[cut:])
		require.ElementsMatch(t, []stream.Type{stream.TypeWelcome, stream.TypePong, stream.TypeEnded, stream.TypeSnapshotEnd}, p.types(t))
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
		"longer than the limit of 4096 bytes":              {{0, 0xff, 0x7f}},
		after + "frame is longer than the limit":           {hello, {0, 0xff, 0xff, 0x7f}},
		after + "unexpected frame type 0x01":               {hello, hello},
		after + "subscribe: ":                              {hello, {0, 2, byte(stream.TypeSubscribe), 1}},
		"subscription numbers must rise":                   {hello, subscribe(2, "a"), subscribe(2, "b")},
		"request rate limit of 1000":                       {hello, slices.Repeat(stream.AppendNumber(nil, stream.TypePing, 0), 1000)},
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
