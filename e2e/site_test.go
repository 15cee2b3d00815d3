//go:build unix

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// site is a bus on loopback that no other test uses.
type site struct {
	t      *testing.T
	bus    string
	config string // the file that its server and its publishers share
}

// newSite takes lines of configuration, which go on from the [bus] table.
func newSite(t *testing.T, settings ...string) *site {
	// Holding the port on one address keeps it from other tests, and leaves it free on the group's.
	held, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { held.Close() })
	s := &site{t: t, bus: fmt.Sprintf("udp://239.255.77.2:%d", held.LocalAddr().(*net.UDPAddr).Port)}
	s.config = writeFile(t, "fanout.toml", s.settings(settings...))
	return s
}

const (
	anyPort  = "tcp://127.0.0.1:0"
	anyPorts = "[admin]\nlisten = '127.0.0.1:0'\n[[listener]]\nurl = '" + anyPort + "'\n"
)

func (s *site) settings(lines ...string) string {
	return fmt.Sprintf("%s[bus]\nurl = %q\n%s\n", anyPorts, s.bus, strings.Join(lines, "\n"))
}

// reload applies other settings to one of the site's servers, and waits until it says so.
func (s *site) reload(server *server, lines ...string) {
	s.t.Helper()
	const done = "msg=reloaded"
	before := strings.Count(server.stderr.String(), done)
	require.NoError(s.t, os.WriteFile(s.config, []byte(s.settings(lines...)), 0o600))
	server.signal(syscall.SIGHUP)
	await(s.t, "the reload", func() bool { return strings.Count(server.stderr.String(), done) > before })
}

func (s *site) pub(args ...string) *process {
	s.t.Helper()
	return spillway(s.t, slices.Concat([]string{"pub", "--config", s.config}, args)...)
}

// feed starts a publisher that takes JSON lines on its standard input.
func (s *site) feed(lines ...string) *process {
	s.t.Helper()
	p := s.pub("--file", "-")
	p.write(lines...)
	return p
}

// server is a fanout process that is ready.
type server struct {
	*process
	url, admin string
}

func (s *site) startServer() *server {
	s.t.Helper()
	return awaitServer(start(s.t, program(s.t, "fanout"), "--config", s.config))
}

// startRelay takes lines of configuration, which go on from the [upstream] table.
func startRelay(t *testing.T, upstream []string, lines ...string) *server {
	t.Helper()
	settings := fmt.Sprintf("%s[upstream]\nurls = ['%s']\n%s\n", anyPorts, strings.Join(upstream, "', '"), strings.Join(lines, "\n"))
	return awaitServer(start(t, program(t, "fanout"), "--config", writeFile(t, "relay.toml", settings)))
}

func awaitServer(p *process) *server { p.t.Helper(); return awaitReady(p, "tcp") }

// awaitReady takes the scheme of the listener that is to be the server's url.
func awaitReady(p *process, scheme string) *server {
	p.t.Helper()
	s := &server{process: p, url: p.logs(`msg=listening url=(` + scheme + `://\S+)\s`)[1], admin: p.logs(`msg=listening url=http://(\S+)\s`)[1]}
	await(p.t, "/readyz", func() bool {
		status, _ := s.get("/readyz")
		return status == http.StatusOK
	})
	return s
}

// at returns the server as clients of another of its listeners see it.
func (s *server) at(scheme string) *server {
	s.t.Helper()
	return &server{s.process, s.logs(`msg=listening url=(` + scheme + `://\S+)\s`)[1], s.admin}
}

// run starts a command of spillway as a client of the server.
func (s *server) run(command string, args ...string) *process {
	s.t.Helper()
	return spillway(s.t, slices.Concat([]string{command, "--server", s.url}, args)...)
}

// sub returns once the subscriber has had its snapshot.
func (s *server) sub(args ...string) *process {
	s.t.Helper()
	p := s.run("sub", append([]string{"--json"}, args...)...)
	p.prints(snapshotEnd)
	return p
}

func (s *server) snap(args ...string) []string {
	s.t.Helper()
	return lines(s.run("snap", append([]string{"--json"}, args...)...).exits(0))
}

func (s *server) dial(address string) net.Conn {
	s.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(address, "tcp://"))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

// get does without an http.Client, which would dial from another goroutine and so from another network namespace.
func (s *server) get(path string) (status int, body string) {
	s.t.Helper()
	conn := s.dial(s.admin)
	defer conn.Close()
	_, err := fmt.Fprintf(conn, "GET %s HTTP/1.0\r\n\r\n", path)
	require.NoError(s.t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return response.StatusCode, string(text)
}

// metric returns the value of a series, which is given with its labels.
func (s *server) metric(series string) float64 {
	s.t.Helper()
	value, found := s.findMetric(series)
	require.True(s.t, found, "/metrics has no %s", series)
	return value
}

func (s *server) findMetric(series string) (value float64, found bool) {
	s.t.Helper()
	_, page := s.get("/metrics")
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` (\S+)$`).FindStringSubmatch(page)
	if match == nil {
		return 0, false
	}
	value, err := strconv.ParseFloat(match[1], 64)
	require.NoError(s.t, err)
	return value, true
}

func (s *server) awaitMetric(series string, value float64) {
	s.t.Helper()
	await(s.t, fmt.Sprint(series, " to be ", value), func() bool {
		got, found := s.findMetric(series)
		return found && got == value
	})
}

const snapshotEnd = `{"notice":"snapshot-end"}`

var identity = regexp.MustCompile(`,"time":"20[^"]+Z"|,"origin":"[0-9a-f]{16}","seq":\d+`)

// lines cuts JSON output into whole lines, without the keys whose values differ from run to run.
func lines(text string) []string {
	all := strings.Split(identity.ReplaceAllString(text, ""), "\n")
	return all[:len(all)-1]
}

// expect waits for a subscriber's next lines, and checks them.
func (p *process) expect(want ...string) {
	p.t.Helper()
	await(p.t, strings.Join(want, "\n"), func() bool { return strings.Count(p.stdout.String(), "\n") >= p.checked+len(want) })
	require.Equal(p.t, want, lines(p.stdout.String())[p.checked:][:len(want)])
	p.checked += len(want)
}
