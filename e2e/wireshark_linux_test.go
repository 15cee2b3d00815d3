//go:build interop

package e2e

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// capture is a recording of all UDP on loopback.
type capture struct {
	*process
	file string
}

// markerPort takes the packets that show how far the recording has come. They are MoldUDP64 with a block cut short.
const markerPort = "9"

func startCapture(t *testing.T) *capture {
	file := filepath.Join(t.TempDir(), "bus.pcapng")
	c := &capture{start(t, "dumpcap", "-q", "-i", "lo", "-f", "udp", "-B", "64", "-w", file), file}
	c.mark("first-mark")
	return c
}

func (c *capture) mark(session string) {
	marker := session + "\x00\x00\x00\x00\x00\x00\x00\x01" + "\x00\x01" + "\x00\x09cut"
	await(c.t, "the capture to hold its "+session, func() bool {
		conn, err := net.Dial("udp4", "127.0.0.1:"+markerPort)
		require.NoError(c.t, err)
		defer conn.Close()
		_, err = conn.Write([]byte(marker))
		require.NoError(c.t, err)
		recorded, _ := os.ReadFile(c.file) // it may not exist yet
		return bytes.Contains(recorded, []byte(marker))
	})
}

// packet is what tshark makes of one.
type packet struct {
	toGroup, marker, mold, faulty bool
	session                       string
	count                         int
	blocks                        []string // their sequence numbers
}

// The severity from which Wireshark means a fault. Below it are its remarks on requests and on the end of a session.
const severityWarning = 0x600000

func (c *capture) decode() (packets []packet) {
	c.mark("final-mark")
	c.signal(syscall.SIGINT).exits(0)
	table := run(c.t, "tshark -n -r "+c.file+" -d udp.port==1-65535,moldudp64 -T fields -e ip.dst -e udp.dstport -e frame.protocols"+
		" -e moldudp64.session -e moldudp64.count -e moldudp64.msgseq -e _ws.expert.severity").stdout.String()
	for row := range strings.Lines(table) {
		cells := strings.Split(strings.TrimSuffix(row, "\n"), "\t")
		list := func(cell string) []string { return strings.Fields(strings.ReplaceAll(cell, ",", " ")) }
		p := packet{
			toGroup: net.ParseIP(cells[0]).IsMulticast(), marker: cells[1] == markerPort, mold: strings.Contains(cells[2], ":udp:moldudp64"),
			session: cells[3], blocks: list(cells[5]),
		}
		p.count, _ = strconv.Atoi(cells[4]) // a packet without one is not marked as MoldUDP64
		p.faulty = slices.ContainsFunc(list(cells[6]), func(text string) bool {
			severity, err := strconv.Atoi(text)
			return err != nil || severity >= severityWarning
		})
		packets = append(packets, p)
	}
	return packets
}

func TestWiresharkFindsNoErrorOnTheBus(t *testing.T) {
	isolate(t)
	separatePackets(t)
	dropATenth(t)
	m, site, capture := readMarket(t), newSite(t), startCapture(t)

	// A refresh, live data in batches, repairs, a message in fragments, and the ends of sessions.
	books := site.play("books.jsonl")
	books.logs("holding")
	server := site.startServer()
	reader := server.sub(">")
	trades := site.play("trades.jsonl")
	m.check(t, "reader", reader)
	large := site.feed(fmt.Sprintf(`{"topic":"large","kind":"event","text":%q}`, strings.Repeat("x", 200_000)))
	reader.prints(`"topic":"large"`)
	require.NoError(t, large.stdin.Close())
	large.exits(0)
	books.signal(syscall.SIGTERM).exits(0)
	trades.signal(syscall.SIGTERM).exits(0)

	blocks, seen := map[string]bool{}, map[string]int{}
	for i, p := range capture.decode() {
		require.True(t, p.mold, "packet %d was not decoded as MoldUDP64", i+1)
		require.Equal(t, p.marker, p.faulty, "packet %d: tshark must find fault with the markers, and with nothing else", i+1)
		switch {
		case p.marker:
		case p.count == 0xffff:
			seen["ends of session"]++
		case p.count == 0:
			seen["heartbeats"]++
		case len(p.blocks) == 0:
			seen["requests"]++
		case p.toGroup:
			seen["data"]++
		default:
			seen["unicast data"]++
		}
		for _, number := range p.blocks {
			blocks[p.session+number] = true
		}
	}
	t.Logf("%d blocks in %v", len(blocks), seen)
	assert.Len(t, seen, 5, "every form of packet must have been checked")
	assert.Greater(t, len(blocks), len(m.changes)+len(m.trades))
}
