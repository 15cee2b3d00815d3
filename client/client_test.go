//go:build unix

package client_test

import (
	"math"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/testbed"
	"github.com/spillway/spillway/message"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

func TestAHandlerGetsTheWholeRecordAndWhatChanged(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	p, s := bed.Publisher(), bed.Server()
	require.NoError(t, p.Image("a", message.Record{{Name: "bid", Value: message.Dec(150, -2)}, {Name: "ask", Value: message.Int(2)}}))
	s.Await("cache_topics", 1)
	feed := testbed.Subscribe(t, s.Dial(client.Options{}), "a")
	feed.Expect(`image a {"bid":1.50,"ask":2}`, "snapshot-end")
	require.NoError(t, p.Update("a", message.Record{{Name: "ask"}, {Name: "last", Value: message.Int(3)}}))
	d := feed.Next()
	require.Equal(t, `{"bid":1.50,"last":3}`, d.Fields.String())
	require.Equal(t, `{"ask":null,"last":3}`, d.Changed.String())
}

func TestAClientComesBackAndIsRightAgain(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	p, s := bed.Publisher(), bed.Server()
	connection := make(chan error, 100)
	c := s.Dial(client.Options{OnConnection: func(err error) { connection <- err }})
	feed := testbed.Subscribe(t, c, "x.*")
	feed.Expect("snapshot-end")
	require.NoError(t, p.Image("x.changed", testbed.Number("n", 1)))
	require.NoError(t, p.Image("x.deleted", testbed.Number("n", 1)))
	feed.Expect(`image x.changed {"n":1}`, `image x.deleted {"n":1}`)

	bed.Settings.Listeners = []config.Listener{{URL: s.URLs()[0]}}
	s.Shutdown()
	feed.Expect("stale x.changed disconnected", "stale x.deleted disconnected", "gap disconnected")
	require.ErrorContains(t, testbed.Receive(t, connection), "the server is stopping")
	require.NoError(t, p.Update("x.changed", testbed.Number("n", 2)))
	require.NoError(t, p.Delete("x.deleted"))
	meanwhile := testbed.Subscribe(t, c, "x.changed")

	bed.Server()
	feed.Expect("gap disconnected", `image x.changed {"n":2}`, "live x.changed", "delete x.deleted", "snapshot-end")
	meanwhile.Expect(`image x.changed {"n":2}`, "snapshot-end")
}

func TestAStuckHandlerMakesTheServerMerge(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	p, s := bed.Publisher(), bed.Server()
	release, last := make(chan struct{}), make(chan int, 1)
	const changes = 50_000
	calls := 0
	_, err := s.Dial(client.Options{}).Subscribe(client.Request{Patterns: []string{"a"}}, func(d *message.Delivery) {
		<-release
		if calls++; d.Seq == changes {
			last <- calls
		}
	})
	require.NoError(t, err)
	s.Await("subscriptions", 1)
	for n := range changes {
		require.NoError(t, p.Update("a", testbed.Number("n", n)))
	}
	s.Await("matched_total", changes)
	close(release)
	require.Less(t, testbed.Receive(t, last), changes/10)
}

func TestSubscriptionsEndWithTheirReason(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Settings.Limits.Subscriptions = 2
	s := bed.Server()
	c := s.Dial(client.Options{})
	closed, kept, refused := testbed.Subscribe(t, c, "a"), testbed.Subscribe(t, c, "b"), testbed.Subscribe(t, c, "c")
	testbed.Receive(t, refused.Done())
	require.ErrorAs(t, refused.Err(), new(*client.ServerError))
	require.ErrorContains(t, refused.Err(), "2 subscriptions per client")

	closed.Close()
	s.Await("subscriptions", 1)
	require.NoError(t, closed.Err())
	c.Close()
	require.ErrorIs(t, kept.Err(), client.ErrClosed)
	_, err := c.Subscribe(client.Request{Patterns: []string{"a"}}, func(*message.Delivery) {})
	require.ErrorIs(t, err, client.ErrClosed)
}

func TestABadRequestIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	c := testbed.New(t).Server().Dial(client.Options{})
	a := []string{"a"}
	for _, request := range []client.Request{
		{}, {Patterns: []string{"a.>.b"}}, {Patterns: a, MaxRate: -1}, {Patterns: a, MaxRate: math.NaN()}, {Patterns: a, MaxRate: 1, EveryTick: true},
	} {
		_, err := c.Subscribe(request, func(*message.Delivery) {})
		require.Error(t, err, request)
	}
}

func TestDiallingTheWrongThingSaysSo(t *testing.T) {
	t.Parallel()
	stranger, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer stranger.Close()
	go func() {
		if conn, err := stranger.Accept(); err == nil {
			_, _ = conn.Write([]byte("INFO {}\r\n"))
			<-t.Context().Done()
			conn.Close()
		}
	}()
	_, err = client.Dial(t.Context(), "tcp://"+stranger.Addr().String(), client.Options{})
	require.ErrorContains(t, err, "does not speak the stream protocol")
	_, err = client.Dial(t.Context(), "tcp://"+stranger.Addr().String()+",ws://elsewhere.invalid", client.Options{User: "a", Password: "b"})
	require.ErrorContains(t, err, "would travel to ws://elsewhere.invalid unencrypted")
	_, err = client.Dial(t.Context(), "127.0.0.1:7700", client.Options{})
	require.ErrorContains(t, err, "a scheme, a host and a port")
}
