package config

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/spillway/spillway/bus"
)

const everyKey = `# Every key of the tables that need no other file, none at its default.
[bus]
url = "udp://239.1.1.1:9000"
interface = "eth1"
ttl = 4
dscp = 46
networks = ["10.2.0.0/16"]
rate = "50 MB"
repair_rate = "1.5MB"
refresh_rate = 2_000_000
window = "8 MiB"
packet_size = 8000
max_message = "2 MiB"
silent_after = "1.5s"
repair_deadline = "500ms"
linger = "1m"
no_offload = true
no_spin = true

[[bus.group]]
url = "udp://239.1.1.2:9000"
topics = ["md.a.>", "md.b.*"]

[admin]
listen = ":9090"
anonymous = true

[[listener]]
url = "tcp://[::1]:7700"

[[listener]]
url = "tcp://0.0.0.0:7800"
anonymous = true

[server]
topics = ["md.>"]
hold = ["md.ny.>"]
loops = 3
heartbeat = "2s"
drain = "0s"
stale_retention = "1h30m"

[limits]
connections = 1
subscriptions = 2
topics_per_client = 3
cached_topics = 4
request_rate = 5
queued_per_client = "6 KiB"
queued_total = "7 kB"
cached_bytes = "8 GiB"
handshake = "9s"
client_silence = "10s"
resume_bytes = 11
resume_window = "12s"
published_bytes = 13
`

func parse(text string) (*Fanout, error) {
	c := DefaultFanout()
	return c, read("f.toml", strings.NewReader(text), c)
}

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "fanout.toml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestEveryKeyIsRead(t *testing.T) {
	c, err := LoadFanout(write(t, everyKey))
	require.NoError(t, err)
	assert.Equal(t, bus.Config{
		URL: "udp://239.1.1.1:9000", Interface: "eth1", TTL: 4, DSCP: 46, Networks: []string{"10.2.0.0/16"},
		Groups: []bus.Group{{URL: "udp://239.1.1.2:9000", Topics: []string{"md.a.>", "md.b.*"}}},
		Rate:   50e6, RepairRate: 1.5e6, RefreshRate: 2e6, Window: 8 << 20, PacketSize: 8000, MaxMessage: 2 << 20,
		SilentAfter: 1500 * time.Millisecond, RepairDeadline: 500 * time.Millisecond, Linger: time.Minute, NoOffload: true, NoSpin: true,
	}, c.Bus.Config())
	assert.Equal(t, Admin{":9090", true}, c.Admin)
	assert.Equal(t, []Listener{{URL: "tcp://[::1]:7700"}, {URL: "tcp://0.0.0.0:7800", Anonymous: true}}, c.Listeners)
	assert.Equal(t, "[::1]:7700", c.Listeners[0].Address())
	assert.Equal(t, Server{[]string{"md.>"}, []string{"md.ny.>"}, 3, Duration(2 * time.Second), 0, Duration(90 * time.Minute)}, c.Server)
	assert.Equal(t, Limits{1, 2, 3, 4, 5, 6 << 10, 7000, 8 << 30, Duration(9 * time.Second), Duration(10 * time.Second), 11, Duration(12 * time.Second), 13}, c.Limits)

	for field, value := range reflect.ValueOf(c.Bus.Config()).Fields() {
		own := slices.Contains([]string{"Logger", "Source", "Priority"}, field.Name) // of one program, where a file is shared
		assert.True(t, !value.IsZero() || own || !field.IsExported(), "no key sets bus.Config.%s", field.Name)
	}
}

func TestEmptyFileGivesTheDefaults(t *testing.T) {
	c, err := parse("")
	require.NoError(t, err)
	assert.Equal(t, DefaultFanout(), c)
}

func TestFilesFromWindows(t *testing.T) {
	want, err := parse(everyKey)
	require.NoError(t, err)
	crlf := strings.ReplaceAll(everyKey, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	for _, text := range []string{crlf, "\ufeff" + crlf, utf16} {
		got, err := parse(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestEnvironment(t *testing.T) {
	t.Setenv("PORT", "7000")
	t.Setenv("QUEUE", "1 MiB")
	t.Setenv("TRICKY", "${PORT}")
	c, err := parse(`listener = [{url = "tcp://localhost:${PORT}"}]
limits.queued_total = "${QUEUE}"
server.topics = ["a.$PORT.$${PORT}.${TRICKY}"]`)
	require.NoError(t, err)
	assert.Equal(t, "localhost:7000", c.Listeners[0].Address())
	assert.Equal(t, Size(1<<20), c.Limits.QueuedTotal)
	assert.Equal(t, []string{"a.$PORT.${PORT}.${PORT}"}, c.Server.Topics)
}

func TestEveryFaultIsListedWithItsLine(t *testing.T) {
	_, err := parse(`[bus]
intreface = "lo"
ttl = 300
[[bus.group]]
url = "udp://239.1.1.2:9000"
topics = ["a"]
[[bus.group]]
topics = ["b"]
url = "udp://10.0.0.1:9000"
[[listener]]
url = "tcp://127.0.0.1:1"
[[listener]]
url = 7700
[server]
drain = 5
topics = [
  "md.>",
  "a..b",
  3,
]
[limitz]
x = 1
`)
	require.EqualError(t, err, `f.toml:2: bus.intreface: unknown key; did you mean "interface"?
f.toml:3: bus.ttl: 300 is not from 1 to 255
f.toml:9: bus.group.url: 10.0.0.1 is not an IPv4 multicast group (224.0.0.0 to 239.255.255.255)
f.toml:13: listener.url: must be a string in quotes, not 7700
f.toml:15: server.drain: must be a duration such as "5s", "250ms" or "1h30m", not 5
f.toml:18: server.topics: pattern "a..b" has an empty segment
f.toml:19: server.topics: must be a string in quotes, not 3
f.toml:21: limitz: unknown key; did you mean "limits"?`)
}

func TestSingleFaults(t *testing.T) {
	for text, want := range map[string]string{
		`[bus`:                                         "expected",
		`bus = {ttl = 1, ttl = 2}`:                     "already",
		`zebra = 1`:                                    "the keys here are admin, audit, bus, jwt, limits, listener, role, server, upstream, user",
		`BUS.ttl = 1`:                                  `did you mean "bus"?`,
		`"\u001b[2J" = 1`:                              `\x1b[2J: unknown key`,
		`bus.url = “x”`:                                "unexpected U+201C '“'",
		"bus.ttl =\u00a01":                             "unexpected U+00A0",
		`bus = 1`:                                      "must be a table, not 1",
		`[[bus]]`:                                      "must be a table, not a list",
		`[listener]`:                                   "each start with [[listener]], not a table",
		`[[listener]]`:                                 "listener.url: must be a URL",
		`[[bus.group]]` + "\ntopics = ['a']":           "bus.group.url",
		`listener = []`:                                "at least one",
		`bus.ttl = 0`:                                  "must not be 0",
		`bus.networks = ["10.2.0.0"]`:                  "bus.networks: \"10.2.0.0\" is not an IPv4 network",
		`bus.interface = ""`:                           `must not be ""`,
		`bus.no_offload = "yes"`:                       `must be true or false, not the string "yes"`,
		`bus.url = "${SPILLWAY_UNSET}"`:                "variable SPILLWAY_UNSET is not set",
		`bus.url = "${oops"`:                           "must be followed by",
		`bus.rate = "100 Mb"`:                          "must be a size",
		`bus.window = "1,5 MiB"`:                       "must be a size",
		`bus.window = "9 EiB"`:                         "must be a size",
		`limits.connections = -1`:                      "must not be negative",
		`limits.connections = 1e3`:                     "must be a whole number, not a number with a point",
		`limits.handshake = "-1s"`:                     "must be a duration",
		`limits.client_silence = "1s"`:                 "at least twice",
		`limits.client_silence = "0s"`:                 "must not be 0",
		`server.heartbeat = "1m"`:                      "at least twice",
		`server.loops = 1000`:                          "at most 256",
		`server.hold = ["a..b"]`:                       "empty segment",
		`server.topics = []`:                           "at least one pattern",
		`server.topics = ">"`:                          "must be a list",
		`admin.listen = "7780"`:                        "not a host and a port",
		`listener = [{url = "udp://127.0.0.1:1"}]`:     `the scheme "udp" is not supported; use tcp, tls, ws, wss`,
		`listener = [{url = "tcp://127.0.0.1:70000"}]`: "from 0 to 65535",
		`listener = [{url = "tcp://u:p@127.0.0.1:1"}]`: "no user",
		`listener = [{url = "tcp://127.0.0.1:7780"}]`:  "already used by [admin]",
	} {
		_, err := parse("# a comment\n" + text)
		if assert.ErrorContains(t, err, want, text) {
			assert.Regexp(t, `^f\.toml:2: .*$`, err.Error(), text)
		}
	}
}

func TestARelayHoldsThroughItsOwnKey(t *testing.T) {
	_, err := parse("upstream.urls = ['tcp://127.0.0.1:1']\nserver.hold = ['a']")
	assert.EqualError(t, err, "f.toml:2: server.hold: is for a server on a bus; a relay has upstream.hold")
}

func TestBeyondLoopbackMustSayAnonymous(t *testing.T) {
	for host, loopback := range map[string]bool{
		"127.0.0.1": true, "127.8.9.1": true, "[::1]": true, "localhost": true,
		"": false, "0.0.0.0": false, "[::]": false, "192.0.2.1": false, "desk.example": false, "localhost.example": false,
	} {
		for _, table := range []string{"[admin]\nlisten = '", "[[listener]]\nurl = 'tcp://"} {
			text := table + host + ":9000'\n"
			if _, err := parse(text); loopback {
				assert.NoError(t, err, text)
			} else {
				assert.ErrorContains(t, err, "add anonymous = true", text)
			}
			_, err := parse(text + "anonymous = true")
			assert.NoError(t, err, text)
		}
	}
}

func TestLoadBusPassesOverTheServersTables(t *testing.T) {
	b, err := LoadBus(write(t, "bus.ttl = 2\n[[listener]]\nurl = '${SPILLWAY_UNSET}'"))
	require.NoError(t, err)
	assert.Equal(t, Bus{TTL: 2}, b)
	_, err = LoadBus(write(t, "[buss]"))
	assert.ErrorContains(t, err, `did you mean "bus"?`)
}

func TestUnreadableFiles(t *testing.T) {
	_, err := LoadFanout(filepath.Join(t.TempDir(), "missing.toml"))
	assert.ErrorIs(t, err, os.ErrNotExist)
	_, err = parse(strings.Repeat("#", maxFileSize+1))
	assert.EqualError(t, err, "f.toml: the file is longer than the limit of 4.0 MiB")
}

// checkOutcome holds for any input: each fault is one printable line that names the file and a line of it.
func checkOutcome(t *testing.T, text string) { checkFaults(t, errorOf(parse(text))) }

func checkFaults(t *testing.T, err error) {
	if err == nil {
		return
	}
	for fault := range strings.SplitSeq(err.Error(), "\n") {
		require.Regexp(t, `^f\.toml:\d+: \PC+$`, fault)
	}
}

func TestCutAtEveryByte(t *testing.T) {
	for size := range len(everyKey) {
		checkOutcome(t, everyKey[:size])
	}
}

func FuzzFanout(f *testing.F) {
	f.Add(everyKey)
	f.Add("[[user]]\nname = 'a'\npassword = '$2a$10$x'\nroles = ['r']\n[[role]]\nmax_rate = 0.5\n[upstream]\nurls = ['ws://a:1']")
	f.Add("listener = [{url = '${HOME}'}, [1], {a.b = 1979-05-27}]\n[[bus.group]]\n[[bus.group.x]]\n'' = 1")
	f.Fuzz(checkOutcome)
}
