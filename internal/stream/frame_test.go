package stream

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/message/wire"
)

var (
	someHello   = Hello{Version: Version, Credit: 1 << 40, Name: "desk é", User: "u", Password: "p", Token: "t"}
	someWelcome = Welcome{Version: Version, Heartbeat: time.Second, MaxFrame: 1 << 22, MaxMessage: 9, User: "u", Inbox: "_inbox.a", Life: time.Hour}
	someShape   = fanout.Shape{Interval: time.Millisecond, Fields: []string{"bid"}}
	someRequest = fanout.Request{
		Patterns: []string{"a.*", strings.Repeat("b", 255)}, Shape: someShape,
		Resume: &fanout.Resume{Checkpoint: fanout.Checkpoint{Epoch: 1 << 63, State: 2, Events: 3}, LookBack: time.Second, Moved: true},
	}
	someReason = Reason{CodeLimit, "too many"}
)

// decodeControl reads any control frame, and returns what it holds and that encoded again.
func decodeControl(f *Frame) (content any, encoded []byte, err error) {
	switch f.Type {
	case TypeHello:
		hello, err := ReadHello(f.Payload)
		return hello, hello.Append(nil), err
	case TypeWelcome:
		welcome, err := ReadWelcome(f.Payload)
		return welcome, welcome.Append(nil), err
	case TypeSubscribe:
		id, request, err := ReadSubscribe(f.Payload)
		return request, AppendSubscribe(nil, id, &request), err
	case TypeModify:
		id, shape, err := ReadModify(f.Payload)
		return shape, AppendModify(nil, id, shape), err
	case TypeRenew:
		token, err := ReadRenew(f.Payload)
		return token, AppendRenew(nil, token), err
	case TypeEnded:
		id, reason, err := ReadRefusal(f.Payload)
		return *reason, AppendRefusal(nil, f.Type, id, *reason), err
	case TypeGoodbye:
		err := ReadGoodbye(f.Payload)
		if reason, ok := err.(*Reason); ok { //nolint:errorlint // it is never wrapped
			return *reason, AppendGoodbye(nil, *reason), nil
		}
		return nil, nil, err
	}
	number, err := ReadNumber(f.Payload)
	return number, AppendNumber(nil, f.Type, number), err
}

var controlFrames = []struct {
	content any
	frame   []byte
}{
	{someHello, someHello.Append(nil)},
	{someWelcome, someWelcome.Append(nil)},
	{someRequest, AppendSubscribe(nil, 70_000, &someRequest)},
	{someShape, AppendModify(nil, 1, someShape)},
	{"token", AppendRenew(nil, "token")},
	{someReason, AppendRefusal(nil, TypeEnded, 9, someReason)},
	{someReason, AppendGoodbye(nil, someReason)},
	{uint64(1 << 50), AppendNumber(nil, TypeCredit, 1<<50)},
}

func TestControlFramesCutAtEveryByte(t *testing.T) {
	for _, c := range controlFrames {
		var f Frame
		for cut := range len(c.frame) {
			size, err := f.Read(c.frame[:cut], MaxRequest)
			require.NoError(t, err)
			require.Zero(t, size)
		}
		size, err := f.Read(append(c.frame, 0xff), MaxRequest)
		require.NoError(t, err)
		require.Len(t, c.frame, size)
		content, _, err := decodeControl(&f)
		require.NoError(t, err)
		require.Equal(t, c.content, content)

		for cut := range len(f.Payload) {
			_, _, err := decodeControl(&Frame{Type: f.Type, Payload: f.Payload[:cut]})
			require.ErrorAs(t, err, new(*wire.Error), "%T cut at %d", c.content, cut)
		}
		content, _, err = decodeControl(&Frame{Type: f.Type, Payload: append(f.Payload, "from a later version"...)})
		require.NoError(t, err)
		require.Equal(t, c.content, content)
	}
}

func TestABadHeaderIsRefusedBeforeItsPayloadComes(t *testing.T) {
	for text, header := range map[string][]byte{
		"longer than the limit of 100": {0, 101},
		"no type":                      {0, 0},
		"channel number":               {0xff, 0xff, 0xff, 0x7f},
	} {
		_, err := new(Frame).Read(header, 100)
		require.ErrorContains(t, err, text)
	}
}

func FuzzControlFrame(f *testing.F) {
	for _, c := range controlFrames {
		f.Add(c.frame)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var frame Frame
		if size, _ := frame.Read(data, MaxRequest); size == 0 {
			return
		}
		content, encoded, err := decodeControl(&frame)
		if err != nil {
			return
		}
		_, err = frame.Read(encoded, MaxRequest)
		require.NoError(t, err)
		again, _, err := decodeControl(&frame)
		require.NoError(t, err)
		require.Equal(t, content, again)
	})
}
