//go:build unix

package client_test

import (
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/internal/testbed"
	"github.com/spillway/spillway/message"
)

func TestAShortBreakCostsNoEvent(t *testing.T) {
	eachTier(t, func(t *testing.T, bed *testbed.Bed, _ *testbed.Server, edge string) {
		p, network := bed.Publisher(), testbed.NewProxy(t, edge)
		feed := testbed.Subscribe(t, testbed.Dial(t, network.URL, client.Options{}), ">")
		feed.Expect("snapshot-end")
		require.NoError(t, p.Image("same", nil))
		require.NoError(t, p.Event("trades", testbed.Number("n", 1)))
		feed.Expect("image same", `event trades {"n":1}`)
		network.Cut()
		feed.Expect("stale same disconnected")
		require.NoError(t, p.Event("trades", testbed.Number("n", 2)))
		network.Mend()
		feed.Expect("live same", "snapshot-end", `event trades {"n":2}`)
	})
}

func TestFailingOverReportsWhatMayBeMissed(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	p, network, second := bed.Publisher(), testbed.NewProxy(t, bed.Server().URLs()[0]), bed.Server().URLs()[0]
	c := testbed.Dial(t, network.URL+", "+second, client.Options{})
	feed := testbed.Subscribe(t, c, ">")
	feed.Expect("snapshot-end")
	require.NoError(t, p.Image("same", nil))
	feed.Expect("image same")
	network.Cut()
	feed.Expect("stale same disconnected", "gap disconnected", "live same", "snapshot-end")
	require.Equal(t, second, c.Status().Server)
}

func TestAStoppingServerMovesItsClientsWithoutLoss(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Settings.Server.Drain = config.Duration(8 * time.Second)
	p, first, second := bed.Publisher(), bed.Server(), bed.Server()
	testbed.MoveWithoutLoss(t, p, "trades", first, second)
}

func TestAHandlerThatFallsBehindSeesStaleState(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Settings.Server.Heartbeat = config.Duration(200 * time.Millisecond)
	p, s := bed.Publisher(), bed.Server()
	const maxLag = 300 * time.Millisecond
	c, lines := s.Dial(client.Options{MaxLag: maxLag}), make(chan string, 100)
	_, err := c.Subscribe(client.Request{Patterns: []string{"a"}}, func(d *message.Delivery) {
		if lines <- testbed.Brief(d); d.Kind == message.Image {
			testbed.Until(t, func() bool { return c.Status().Lag > 2*maxLag })
		}
	})
	require.NoError(t, err)
	require.Equal(t, "snapshot-end", testbed.Receive(t, lines))
	require.NoError(t, p.Image("a", nil))
	testbed.Until(t, func() bool { return testbed.Receive(t, lines) == "stale a lagging" })
	require.Equal(t, "live a", testbed.Receive(t, lines))
}

func TestClientsThatAreToldToTryLaterSpreadOutAndBackOff(t *testing.T) {
	t.Parallel()
	const clients, rounds = 40, 4
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = conn.Read(make([]byte, 100))
			_, _ = conn.Write(stream.AppendGoodbye(nil, stream.Reason{Code: stream.CodeBusy, Text: "later"}))
			conn.Close()
		}
	}()
	var mutex sync.Mutex
	var waits [rounds][]time.Duration
	for range clients {
		round, last := -1, time.Now()
		testbed.Dial(t, "tcp://"+listener.Addr().String(), client.Options{Background: true, OnConnection: func(error) {
			mutex.Lock()
			defer mutex.Unlock()
			if round >= 0 && round < rounds {
				waits[round] = append(waits[round], time.Since(last))
			}
			round, last = round+1, time.Now()
		}})
	}
	testbed.Until(t, func() bool {
		mutex.Lock()
		defer mutex.Unlock()
		return len(waits[rounds-1]) == clients
	})
	require.Greater(t, slices.Max(waits[0])-slices.Min(waits[0]), 50*time.Millisecond, "the first attempts come together")
	require.Greater(t, slices.Max(waits[rounds-1]), time.Second, "the waits do not grow")
}
