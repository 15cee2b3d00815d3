//go:build unix

package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/message"
)

func keyedTrade(n int, rest string) string {
	return fmt.Sprintf(`{"topic":"trades.A","kind":"event","fields":{"n":%d},"key":"%d"%s}`, n, n, rest)
}

func bid(price int, rest string) string {
	return fmt.Sprintf(`{"topic":"md.A","kind":"image","fields":{"bid":%d}%s}`, price, rest)
}

func TestABackupTakesOverFromAKilledPrimaryAndDoublesNoTrade(t *testing.T) {
	t.Parallel()
	const ofPrimary, ofBackup = `,"source":"xnas","priority":2`, `,"source":"xnas","priority":1`
	site := newSite(t)
	server := site.startServer()
	primary := site.pub("--file", "-", "--source", "xnas", "--priority", "2")
	primary.write(bid(1, ""))
	server.sub("md.A").prints(ofPrimary)
	backup := site.pub("--file", "-", "--source", "xnas", "--priority", "1")
	backup.write(bid(2, ""), `{"topic":"ready","kind":"image","fields":{}}`)
	server.sub("ready").prints(ofBackup)

	onBus := spillway(t, "sub", "--json", "--config", site.config, "md.A", "trades.A")
	readers := []*process{onBus, server.sub("md.A", "trades.A"), startRelay(t, []string{server.url}).sub("md.A", "trades.A")}
	for _, reader := range readers {
		reader.expect(bid(1, ofPrimary), snapshotEnd)
	}

	backup.write(keyedTrade(1, ""), keyedTrade(2, ""))
	primary.write(keyedTrade(1, ""))
	for _, reader := range readers {
		reader.expect(keyedTrade(1, ofPrimary))
	}
	primary.signal(syscall.SIGKILL).exits(-1)
	backup.write(keyedTrade(3, ""))
	for _, reader := range readers {
		reader.prints(`"n":3.*\n`)
		const marked, gap = `,"possible_duplicate":true` + ofBackup, `{"notice":"gap","cause":"switched"}`
		news := slices.DeleteFunc(lines(reader.stdout.String())[reader.checked:], func(line string) bool { return line == bid(2, ofBackup) })
		require.Equal(t, []string{gap, keyedTrade(2, marked), keyedTrade(3, marked)}, slices.CompactFunc(news, func(a, b string) bool { return a == gap && b == gap }))
		reader.prints(`(?s)"n":1.*"bid":2`)
	}
}

func TestAServersClientCannotClaimASource(t *testing.T) {
	t.Parallel()
	server := newSite(t).startServer()
	reader := server.sub("trades.A")
	connection, err := client.Dial(t.Context(), server.url, client.Options{})
	require.NoError(t, err)
	defer connection.Close()
	claim := message.Extensions("").With(message.TagKey, "1").WithSource("xnas", 255)
	require.NoError(t, connection.Publish(t.Context(), &message.Message{Topic: "trades.A", Kind: message.Event, Fields: message.Record{{Name: "n", Value: message.Int(1)}}, Extensions: claim}))
	reader.expect(snapshotEnd, keyedTrade(1, ""))

	refused := server.run("pub", "a", "b=1", "--source", "xnas")
	refused.exits(2)
	refused.logs("--source needs the bus")
}
