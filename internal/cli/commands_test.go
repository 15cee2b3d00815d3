package cli

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	snapshotEnd = `{"notice":"snapshot-end"}` + "\n"
	bookB       = `{"topic":"md.B","kind":"image","fields":{"bid":1.50,"ask":2}}` + "\n"
	changeB     = `{"topic":"md.B","kind":"update","fields":{"ask":null}}` + "\n"
	bookA       = `{"topic":"md.AA","kind":"image","text":"halted"}` + "\n"
	trade       = `{"topic":"trades.B","kind":"event","fields":{"price":1.75}}` + "\n"
)

func TestPubSendsValuesAsWritten(t *testing.T) {
	t.Parallel()
	bus := privateBus(t)
	sub := subscribe(t, bus, "--json", "--count", "4", ">")
	for _, args := range [][]string{
		{"md.A", "bid=187.250", "n=-5", "venue=XNAS", "code=007", `quoted="12"`, "empty=", "sum=a=b", "ok=true", `legs=[{"n":1}]`},
		{"news", "--kind", "EVENT", "--text", ""},
		{"md.A", "--kind", "update", "bid=1"},
		{"md.A", "--kind", "delete"},
	} {
		assert.Empty(t, start(t, nil, append([]string{"pub", bus}, args...)...).exits(0).stderr.String())
	}
	assert.Equal(t, snapshotEnd+`{"topic":"md.A","kind":"image","fields":{"bid":187.250,"n":-5,"venue":"XNAS","code":"007","quoted":"12","empty":"","sum":"a=b","ok":true,"legs":[{"n":1}]},"lasting":true}
{"topic":"news","kind":"event","text":""}
{"topic":"md.A","kind":"image","fields":{"bid":1},"lasting":true}
{"topic":"md.A","kind":"delete","lasting":true}
`, sub.exits(0).json())
}

func TestWhatSubRecordsPubPlaysAgain(t *testing.T) {
	t.Parallel()
	tape := bookB + trade + changeB
	for range 2 {
		bus := privateBus(t)
		sub := subscribe(t, bus, "--json", "--count", "3", "md.>", "trades.*", "md.B")
		start(t, strings.NewReader(tape+bookA), "pub", bus, "--file", "-").exits(0)
		require.Equal(t, snapshotEnd+bookB+trade+changeB, sub.exits(0).json())
		tape = sub.stdout.String()
	}
}

func TestSnapPrintsWhatAPublisherHoldsInOrder(t *testing.T) {
	t.Parallel()
	bus := privateBus(t)
	pub := hold(t, bus, bookB+trade+changeB+bookA+`{"notice":"stale","topic":"md.AA"}`)
	asJSON, asText, nothing := start(t, nil, "snap", bus, "--json", ">"), start(t, nil, "snap", bus, "md.*"), start(t, nil, "snap", bus, "trades.>")
	assert.Equal(t, `{"topic":"md.AA","kind":"image","stale":true,"cause":"source-down","text":"halted"}
{"topic":"md.B","kind":"image","fields":{"bid":1.50}}
`, asJSON.exits(0).json())
	assert.Equal(t, "md.AA  [stale: source-down] \"halted\"\nmd.B   bid=1.50\n", asText.exits(0).stdout.String())
	assert.Empty(t, nothing.exits(0).stdout.String())
	assert.Equal(t, "spillway: no matching topic has state\n", nothing.stderr.String())
	pub.signal()
	pub.exits(0)
}

func TestSnapSaysWhenItIsCutShort(t *testing.T) {
	t.Parallel()
	snap := start(t, nil, "snap", privateBus(t), "--timeout", "1ns", ">").exits(exitIncomplete)
	assert.Contains(t, snap.stderr.String(), "incomplete, so topics may be missing: it had not ended after the --timeout of 1ns")
}

func TestABadLineStopsPubEvenWithHold(t *testing.T) {
	t.Parallel()
	bus := privateBus(t)
	sub := subscribe(t, bus, "--json", ">")
	pub := start(t, strings.NewReader(trade+"\n\x1b[2J\n"+bookA), "pub", bus, "--file", "-", "--hold").exits(exitFailure)
	assert.Regexp(t, `^spillway: stdin:3: column 1: \PC+ \(stopped there, with 1 message published\)\n$`, pub.stderr.String())
	sub.await(&sub.stdout, "trades.B").signal()
	assert.Equal(t, snapshotEnd+trade, sub.exits(0).json())
}

func TestASignalBeforeTheEndOfAFileIsAFailure(t *testing.T) {
	t.Parallel()
	bus := privateBus(t)
	sub := subscribe(t, bus, "--count", "1", ">")
	silence, pipe := io.Pipe()
	defer pipe.Close()
	pub := start(t, io.MultiReader(strings.NewReader(trade), silence), "pub", bus, "--file", "-")
	sub.exits(0)
	pub.signal()
	assert.Equal(t, "spillway: signalled before the end of stdin; published 1 message\n", pub.exits(exitFailure).stderr.String())
}

func TestAnEmptyFileIsRemarkedOn(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "spillway: stdin has no messages\n", start(t, strings.NewReader("\n"), "pub", privateBus(t), "--file", "-").exits(0).stderr.String())
}

func TestSubFailsWhenItsOutputDoes(t *testing.T) {
	t.Parallel()
	reader, closed := io.Pipe()
	reader.Close()
	var stderr sharedText
	assert.Equal(t, exitFailure, Run(t.Context(), []string{"sub", privateBus(t), ">"}, nil, closed, &stderr))
	assert.Contains(t, stderr.String(), "closed pipe")
}

func TestFlagsOverrideTheFilesBus(t *testing.T) {
	t.Parallel()
	bus, file := privateBus(t), filepath.Join(t.TempDir(), "fanout.toml")
	require.NoError(t, os.WriteFile(file, []byte("[bus]\nurl = 'udp://239.255.77.3:1'\nmax_message = 512"), 0o600))
	sub := subscribe(t, bus, "--count", "1", ">")
	assert.Contains(t, start(t, nil, "pub", "--config", file, bus, "a", "--text", strings.Repeat("x", 600)).exits(exitFailure).stderr.String(), "512")
	start(t, nil, "pub", "--config", file, bus, "a", "--text", "fits").exits(0)
	assert.Contains(t, sub.exits(0).stdout.String(), `"fits"`)
}

func TestAServerThatIsMuteOrGone(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	url := "tcp://" + listener.Addr().String()

	sub := start(t, nil, "sub", "--server", url, ">")
	conn, err := listener.Accept()
	require.NoError(t, err)
	defer conn.Close()
	sub.signal()
	assert.Empty(t, sub.exits(0).stderr.String())

	listener.Close()
	assert.Regexp(t, "cannot reach "+url+": .*refused.*; is fanout running there", start(t, nil, "snap", "--server", url, ">").exits(exitFailure).stderr.String())
}

func TestARequestOnTheBus(t *testing.T) {
	t.Parallel()
	bus := privateBus(t)
	responder := subscribe(t, bus, "--json", "--count", "1", "quotes.ask")
	asker := start(t, nil, "request", bus, "--json", "--timeout", patience.String(), "quotes.ask", "size=100")
	asked := regexp.MustCompile(`"fields":{"size":100},"reply_to":"(_inbox\.[^"]+)"`).FindStringSubmatch(responder.exits(0).json())
	require.NotNil(t, asked, responder.json())
	start(t, nil, "pub", bus, asked[1], "--kind", "event", "price=1.50").exits(0)
	assert.Equal(t, `{"topic":"`+asked[1]+`","kind":"event","fields":{"price":1.50}}`+"\n", asker.exits(0).json())

	unanswered := start(t, nil, "request", bus, "--timeout", "1ms", "quotes.ask").exits(exitFailure)
	assert.Contains(t, unanswered.stderr.String(), "no reply came within the --timeout of 1ms")
}
