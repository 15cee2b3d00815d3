package stream

import (
	"encoding/hex"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/fanout"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/message"
)

func TestTheManualsExampleIsWhatIsSent(t *testing.T) {
	price := func(seq uint64, cents int64) *cache.State {
		s := &cache.State{Origin: 7, Seq: seq, Time: int64(seq)}
		s.SetRecord(message.Record{{Name: "bid", Value: message.Dec(cents, -2)}}.Append(nil))
		return s
	}
	var want, got []string
	for _, frame := range [][]byte{
		Hello{Version: 1, Credit: FirstWindow}.Append(nil),
		AppendSubscribe(nil, 1, &fanout.Request{Patterns: []string{"md.*"}}),
		Welcome{Version: 1, Heartbeat: time.Second, MaxFrame: 4<<20 + 64<<10, MaxMessage: 1 << 20, Inbox: "_inbox.Q"}.Append(nil),
		format.AppendOpen(nil, 1, 1, "md.A"),
		onChannel(format.AppendImage(nil, price(1, 18725), []int32{0})),
		mark,
		onChannel(format.AppendUpdate(nil, price(2, 18726), []int32{0}, 0)),
	} {
		want = append(want, hex.EncodeToString(frame))
	}
	page, err := os.ReadFile("../../docs/stream-protocol.md")
	require.NoError(t, err)
	for _, line := range regexp.MustCompile(`(?m)^[<>] (.*?)  `).FindAllStringSubmatch(string(page), -1) {
		got = append(got, strings.ReplaceAll(line[1], " ", ""))
	}
	require.Equal(t, want, got)
}
