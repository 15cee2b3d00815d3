//go:build unix

package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDemoAccountsForEveryMessageWhenInterrupted(t *testing.T) {
	t.Parallel()
	demo := spillway(t, "demo")
	url := demo.prints(`Join in: spillway sub --server (\S+) `)[1]
	spillway(t, "sub", "--server", url, "--count", "1", "trades.>").exits(0)
	demo.prints(`slow: [\d,]+ updates/s, [1-9][\d,]* merged.* far: [1-9][\d,]* updates/s, [1-9][\d,]* merged`)
	assert.NotContains(t, demo.signal(syscall.SIGINT).exits(0), "\x1b", "there is no terminal")

	row := func(pattern string) (numbers [3]int) {
		for i, text := range demo.prints(pattern)[1:] {
			var err error
			numbers[i], err = strconv.Atoi(strings.ReplaceAll(text, ",", ""))
			require.NoError(t, err)
		}
		return numbers
	}
	const columns = ` +(\S+) +(\S+) +(\S+)\n`
	published := row(`published (\S+) updates and (\S+) trades`)
	received, merged := row(`updates received`+columns), row(`updates merged`+columns)
	assert.Equal(t, published[0], received[0])
	assert.Equal(t, published[0], received[1]+merged[1])
	assert.Equal(t, published[0], received[2]+merged[2])
	assert.Equal(t, [3]int{published[1], published[1], published[1]}, row(`trades received`+columns))
	demo.prints("All readers ended on the same prices")
}

func TestDemoServesThePriceBoardAndAWholeFloorOfInstruments(t *testing.T) {
	t.Parallel()
	demo := spillway(t, "demo", "--instruments", "5000", "--speed", "0.1")
	address := demo.prints(`Price board: http://(\S+)/\n`)[1]
	server := &server{process: demo, url: "ws://" + address, admin: address}
	status, page := server.get("/")
	assert.Equal(t, http.StatusOK, status)
	assert.Contains(t, page, "<html")
	await(t, "every book", func() bool { return len(server.snap("md.>")) == 5000 })
	assert.Contains(t, server.snap("md.demo.ANVIL")[0], `"ask5_size":`)
	assert.Contains(t, demo.signal(syscall.SIGINT).exits(0), "All readers ended on the same prices")
}

func TestDemoEndsByItself(t *testing.T) {
	t.Parallel()
	tape := image + "\n" + trade + "\n" + update + "\n"
	timed := spillway(t, "demo", "--duration", "300ms")
	played := spillway(t, "demo", "--file", writeFile(t, "tape.jsonl", tape))
	broken := spillway(t, "demo", "--file", writeFile(t, "broken.jsonl", tape+"{"))
	assert.Contains(t, timed.exits(0), "All readers ended on the same prices")
	assert.Contains(t, played.exits(0), "published 2 updates and 1 trade")
	broken.exits(1)
	broken.logs("broken.jsonl:4: ")
}
