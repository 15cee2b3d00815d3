package bus_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/message"
)

func TestAnAuthorThatEndsLeavesStaleStateAndNoMemory(t *testing.T) {
	c := privateBus(t)
	p, deliveries := newPublisher(t, c), make(chan *message.Delivery, 100)
	subscribe(t, c, func(d *message.Delivery) { deliveries <- d.Clone() }, "a")
	require.Equal(t, message.NoticeSnapshotEnd, (<-deliveries).Notice)

	author := p.NewAuthor(0)
	require.NoError(t, author.TryPublish(&message.Message{Topic: "a", Kind: message.Image, Data: []byte("x")}))
	require.NoError(t, author.TryPublish(&message.Message{Topic: "trades", Kind: message.Event}))
	require.NoError(t, p.Event("_inbox.asker.1", nil))
	require.Equal(t, 2, p.Stats().Topics, "a reply's topic is not remembered")
	require.Equal(t, message.Image, (<-deliveries).Kind)
	author.End(message.Disconnected)
	require.Equal(t, message.Disconnected, (<-deliveries).Cause)
	require.Eventually(t, func() bool { return p.Stats().Topics == 0 }, patience, time.Millisecond)
	require.ErrorIs(t, author.TryPublish(&message.Message{Topic: "a", Kind: message.Image}), bus.ErrClosed)
}

func TestSiblingsShareOneLimitAndMayStillRewriteWhenFull(t *testing.T) {
	first := newPublisher(t, privateBus(t)).NewAuthor(100_000)
	image := func(a *bus.Author, n int) error {
		return a.TryPublish(&message.Message{Topic: fmt.Sprint("t.", n), Kind: message.Image, Data: make([]byte, 30_000)})
	}
	for n := range 3 {
		require.NoError(t, image(first, n))
	}
	require.ErrorIs(t, image(first.Sibling(), 3), bus.ErrAuthorFull)
	require.NoError(t, image(first, 0))
	require.NoError(t, first.TryPublish(&message.Message{Topic: "t.0", Kind: message.Delete}))
	require.NoError(t, image(first.Sibling(), 3))
}
