//go:build unix

package server_test

import (
	"bytes"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/server"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/internal/testbed"
	"github.com/spillway/spillway/message"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

func TestEveryLoopGivesItsClientsTheSameStream(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Settings.Server.Loops, bed.Settings.Server.Topics = 3, []string{"a.*"}
	p, s := bed.Publisher(), bed.Server()
	var feeds []*testbed.Feed
	for range 6 {
		feed := testbed.Subscribe(t, s.Dial(client.Options{}), ">")
		feed.Expect("snapshot-end")
		feeds = append(feeds, feed)
	}
	require.NoError(t, p.Image("not.wanted", nil))
	require.NoError(t, p.Image("a.price", testbed.Number("bid", 1)))
	require.NoError(t, p.Event("a.trades", testbed.Number("size", 2)))
	for _, feed := range feeds {
		feed.Expect(`image a.price {"bid":1}`, `event a.trades {"size":2}`)
	}
	s.Await("delivered_total", 12)
	require.EqualValues(t, 2, s.Metric("cache_topics"))
}

func TestTheLargestMessageArrives(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	p, s := bed.Publisher(), bed.Server()
	feed := testbed.Subscribe(t, s.Dial(client.Options{}), "big")
	feed.Expect("snapshot-end")
	data := bytes.Repeat([]byte("spillway"), message.DefaultMaxSize/8-8)
	require.NoError(t, p.Publish(&message.Message{Topic: "big", Kind: message.Image, Data: data}))
	require.True(t, bytes.Equal(data, feed.Next().Data))
}

func TestTheConnectionLimitIsNamedCountedAndReloaded(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Settings.Limits.Connections = 1
	s := bed.Server()
	first := s.Dial(client.Options{})
	_, err := client.Dial(t.Context(), s.URLs()[0], client.Options{})
	require.ErrorContains(t, err, "its limit of 1 connections")
	require.EqualValues(t, 1, s.Metric(`refusals_total{reason="connections"}`))

	first.Close()
	s.Await("clients", 0)
	s.Dial(client.Options{})
	bed.Settings.Limits.Connections = 2
	require.NoError(t, s.Reload(new(bed.Settings)))
	s.Dial(client.Options{})

	bed.Settings.Bus.TTL, bed.Settings.Server.Loops = 2, 7
	require.EqualError(t, s.Reload(new(bed.Settings)), "only a restart can change bus.ttl, server.loops")
}

// behind has a client that has stopped reading with events waiting for it.
func behind(t *testing.T, drain time.Duration) (s *testbed.Server, feed *testbed.Feed, events int) {
	bed := testbed.New(t)
	bed.Settings.Server.Drain = config.Duration(drain)
	bed.Settings.Limits.QueuedPerClient = 64 << 20
	p, s := bed.Publisher(), bed.Server()
	feed = testbed.Subscribe(t, s.Dial(client.Options{}), "trades")
	feed.Expect("snapshot-end")
	const count = 12_000 // more than any credit covers
	for range count {
		require.NoError(t, p.Publish(&message.Message{Topic: "trades", Kind: message.Event, Data: make([]byte, 1000)}))
	}
	s.Await("matched_total", count)
	require.NotZero(t, s.Metric("pending"))
	return s, feed, count
}

func TestAShutdownWaitsForWhatIsOwed(t *testing.T) {
	t.Parallel()
	s, feed, events := behind(t, 8*time.Second)
	go s.Shutdown()
	testbed.Until(t, func() bool {
		status, _ := s.Get("/readyz")
		return status == http.StatusServiceUnavailable
	})
	for seq := range events {
		require.EqualValues(t, seq+1, feed.Next().Seq)
	}
}

func TestAShutdownDoesNotWaitForEver(t *testing.T) {
	t.Parallel()
	s, feed, events := behind(t, 10*time.Millisecond)
	s.Shutdown()
	require.NotZero(t, events)
	require.EqualValues(t, 1, feed.Next().Seq)
}

func TestABusyPortIsAnErrorThatLeavesNothingRunning(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	bed := testbed.New(t)
	bed.Settings.Admin.Listen = taken.Addr().String()
	_, err = server.Start(&bed.Settings, nil)
	require.ErrorContains(t, err, "admin: listen tcp "+taken.Addr().String())
}

func TestADeadConnectionMakesWayForItsUser(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Settings.Server.Heartbeat, bed.Settings.Limits.ClientSilence = config.Duration(200*time.Millisecond), config.Duration(time.Hour)
	bed.Settings.Listeners[0].Anonymous, bed.Settings.Roles = true, []config.Role{{Name: "anonymous"}}
	bed.Settings.Roles[0].Logins = 1
	s := bed.Server()
	dead, err := net.Dial("tcp", strings.TrimPrefix(s.URLs()[0], "tcp://"))
	require.NoError(t, err)
	defer dead.Close()
	_, err = dead.Write(stream.Hello{Version: stream.Version}.Append(nil))
	require.NoError(t, err)
	s.Await("clients", 1)
	c := s.Dial(client.Options{Background: true})
	testbed.Until(t, func() bool { return c.Status().Server != "" })
	require.NotZero(t, s.Metric(`refusals_total{reason="logins"}`))
}
