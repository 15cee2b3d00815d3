package sim_test

import (
	"encoding/hex"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/bus/medium"
	"github.com/spillway/spillway/internal/bus/sim"
	"github.com/spillway/spillway/message"
)

// manualsPackets returns the packets of the manual's hex listings, without their comments.
func manualsPackets(t *testing.T) (packets []string) {
	page, err := os.ReadFile("../../../docs/bus-protocol.md")
	require.NoError(t, err)
	for _, listing := range regexp.MustCompile("(?s)```hex(.*?)```").FindAllStringSubmatch(string(page), -1) {
		packets = append(packets, strings.Join(strings.Fields(regexp.MustCompile("#.*").ReplaceAllString(listing[1], "")), ""))
	}
	return packets
}

func TestTheManualsExampleIsWhatTheBusSends(t *testing.T) {
	var sent []string
	network := sim.New(1)
	p := network.Publisher()
	network.Tap = func(packet medium.Packet) {
		// The manual leaves out repeats and all heartbeats but the first.
		text := hex.EncodeToString(packet.Data)
		if !slices.Contains(sent, text) && (len(sent) < 2 || !strings.HasSuffix(text, "0000")) {
			sent = append(sent, text)
		}
	}
	for _, m := range []message.Message{
		{Topic: "md.A", Kind: message.Image, Fields: message.Record{{Name: "bid", Value: message.Dec(18725, -2)}, {Name: "qty", Value: message.Int(300)}}},
		{Topic: "md.A", Kind: message.Update, Fields: message.Record{{Name: "qty", Value: message.Null()}}},
		{Topic: "news", Kind: message.Event, Data: []byte("hi"), Extensions: message.Extensions("").WithHeader("k", "v")},
	} {
		require.NoError(t, p.Publish(&m))
	}
	network.Run(time.Second)
	w := watch(t, network, ">")
	w.Drop = dropFirst(1, isData)
	network.Run(time.Second)
	p.Close()
	network.Run(time.Second)
	require.Equal(t, []string{`image md.A {"bid":187.25}`, synced, "md.A is publisher-ended"}, w.news())
	require.Equal(t, sent, manualsPackets(t))
}
