package session

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/stream"
	"github.com/spillway/spillway/message"
)

func (p *peer) publish(m message.Message) {
	p.number++
	frame, _ := stream.AppendPublish(nil, 0, p.number, &m)
	p.send(frame)
}

func event(topic string, tag message.Tag, value string) message.Message {
	return message.Message{Topic: topic, Kind: message.Event, Extensions: message.Extensions("").With(tag, value)}
}

func TestAMessageIsCheckedAndSigned(t *testing.T) {
	p := newPeer(t)
	p.rights.Publish = fanout.NewRules([]string{"orders.>", "_sys.>"}, []string{"orders.large"})
	p.send(hello)
	for _, m := range []message.Message{
		event("orders.large", message.TagKey, ""), event("md.a", message.TagKey, ""), event("_sys.a", message.TagKey, ""),
		event("orders.a", message.TagReplyTo, "md.a"), event("orders.a", message.TagReplyTo, "_inbox.other.1"),
		event("orders.*", message.TagKey, ""),
	} {
		p.publish(m)
		require.Empty(t, p.published, m)
		require.Len(t, p.refusals, int(p.number))
	}
	p.publish(event("orders.a", message.TagUser, "somebody else"))
	p.publish(event("orders.a", message.TagReplyTo, "_inbox.own.1"))
	p.rights.Relay = true
	p.publish(event("orders.a", message.TagUser, "somebody else"))
	var users []string
	for _, m := range p.published {
		user, _ := m.Extensions.Get(message.TagUser)
		users = append(users, user)
	}
	require.Equal(t, []string{"trader", "trader", "somebody else"}, users)
	require.False(t, p.ended)
}

func TestAClientThatPublishesTooFastIsSlowedAndThenRefused(t *testing.T) {
	p := newPeer(t)
	p.rights.PublishRate = 10
	p.send(hello)
	large := message.Message{Topic: "a", Kind: message.Event, Data: make([]byte, publishWindow/100)}
	for range 100 {
		p.publish(large)
	}
	require.Len(t, p.published, 10)
	p.wait(2 * time.Second)
	require.Len(t, p.published, 30)
	require.NotContains(t, p.types(t), stream.TypeCredit)
	p.publish(large)
	require.Contains(t, p.refusals[0].Text, "without credit")
}

func TestAMessageIsHandledOnlyOnceItsOutcomeIsKnown(t *testing.T) {
	p := newPeer(t)
	p.send(hello)
	p.received = nil
	for _, p.outcome = range []error{ErrLater, errors.New("no"), ErrBusy} {
		p.publish(event("a", message.TagKey, ""))
	}
	require.Equal(t, []stream.Type{stream.TypeRejected}, p.types(t))
	require.False(t, p.Settled())
	p.outcome = nil
	p.Settle(nil)
	p.Continue(p.now)
	require.True(t, slices.Equal(stream.AppendNumber(nil, stream.TypeHandled, 3), p.received))
	require.True(t, p.Settled())
}
