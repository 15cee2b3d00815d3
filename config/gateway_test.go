package config

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const everyGatewayKey = `[bus]
ttl = 2
[admin]
listen = "127.0.0.1:9090"
[[listener]]
url = "wan+tls://0.0.0.0:7710"
certificate = "server.pem"
key = "server.key"
[gateway]
site = "london"
topics = ["md.>"]
window = "1 MiB"
silence = "2s"
stale_retention = "1h"
[limits]
links = 1
patterns = 2
cached_topics = 3
cached_bytes = 4
[[link]]
url = "wan+tls://ny.example:7710"
site = "newyork"
token_file = "token"
plain_passwords = true
ca = "ca.pem"
certificate = "server.pem"
key = "server.key"
export = ["a.>"]
import = []
push = ["a.b"]
bandwidth = "1 MB"
every_tick = true
compression = "off"
cost = 5
[[link]]
site = "tokyo"
token = "abc"
`

func parseGateway(dir, text string) (*Gateway, error) {
	c := DefaultGateway()
	return c, read(filepath.Join(dir, "f.toml"), strings.NewReader(text), c)
}

func TestEveryKeyOfAGatewayIsRead(t *testing.T) {
	dir, _ := folder(t)
	c, err := parseGateway(dir, everyGatewayKey)
	require.NoError(t, err)
	assert.Equal(t, Site{"london", []string{"md.>"}, 1 << 20, Duration(2 * time.Second), Duration(time.Hour)}, c.Site)
	assert.Equal(t, GatewayLimits{1, 2, 3, 4}, c.Limits)
	assert.Equal(t, []Link{{
		"wan+tls://ny.example:7710", "newyork", "", dir + "/token", true, dir + "/ca.pem", dir + "/server.pem", dir + "/server.key",
		[]string{"a.>"}, []string{}, []string{"a.b"}, 1e6, true, CompressionOff, 5,
	}, {Site: "tokyo", Token: "abc"}}, c.Links)
	token, err := c.Links[0].Secret()
	require.NoError(t, err)
	assert.Equal(t, secret, token)

	b, err := LoadBus(write(t, everyGatewayKey))
	require.NoError(t, err)
	assert.Equal(t, Bus{TTL: 2}, b)
}

func TestShortFilesOfAGateway(t *testing.T) {
	c, err := LoadGateway(write(t, ""))
	require.NoError(t, err)
	assert.Equal(t, DefaultGateway(), c)
	assert.True(t, c.AdmitsAnonymous(c.Listeners[0]))

	c, err = parseGateway("", "listener = []\n[[link]]\nurl = 'wan://192.0.2.1:7710'")
	require.NoError(t, err)
	assert.Empty(t, c.Listeners)
}

func TestEveryFaultOfAGatewayIsListedWithItsLine(t *testing.T) {
	_, err := parseGateway("", `[gateway]
silence = "1ms"
[[link]]
url = "tcp://127.0.0.1:7710"
exprot = []
[[link]]
push = ["a..b"]
`)
	require.EqualError(t, err, `f.toml:2: gateway.silence: must be at least 1s
f.toml:4: link.url: the scheme "tcp" is not supported; use wan, wan+tls
f.toml:5: link.exprot: unknown key; did you mean "export"?
f.toml:6: link.site: a link needs a url to dial, or the site that may dial in
f.toml:7: link.push: pattern "a..b" has an empty segment`)
}

func TestSingleFaultsOfAGateway(t *testing.T) {
	const near, named = `link = [{url = "wan://127.0.0.1:1", `, `link = [{site = "a", `
	dir, _ := folder(t)
	for text, want := range map[string]string{
		`server.loops = 1`:     "unknown key",
		`gateway.site = ""`:    `must not be ""`,
		`gateway.site = "a\n"`: "does not print",
		`gateway.topics = []`:  "at least one pattern",
		`gateway.window = 0`:   "must not be 0",
		`listener = []`:        "unless a [[link]] has a url",

		`listener = [{url = "127.0.0.1:1"}]`:                           `such as "wan://127.0.0.1:7710"`,
		`listener = [{url = "wan+tls://127.0.0.1:1"}]`:                 "a wan+tls listener needs a certificate",
		`listener = [{url = "wan://127.0.0.1:1", key = "server.key"}]`: "needs a wan+tls listener",
		`listener = [{url = "wan://127.0.0.1:1", anonymous = false}]`:  "false needs a way to log in",

		`link = [{url = "wan://127.0.0.1"}]`:                   "not a host and a port",
		`link = [{url = "wan://127.0.0.1:0"}]`:                 "a host and a port from 1",
		`link = [{url = "wan://:1"}]`:                          "a host and a port from 1",
		`link = [{url = ""}]`:                                  `must not be ""`,
		`link = [{url = "wan://a:` + secret + `@b:1"}]`:        "no user",
		`link = [{url = "wan://a:1"}, {url = "WAN://A:1/"}]`:   "already dials",
		`link = [{url = "wan+tls://a:1", ca = "token"}]`:       "holds no PEM certificate",
		`link = [{url = "wan+tls://a:1", key = "server.key"}]`: "must be given together",

		near + `ca = "ca.pem"}]`:                                 "needs a wan+tls URL",
		near + `site = " a"}]`:                                   "a space at one end",
		near + `token = 20242024}]`:                              "must be a string in quotes",
		near + `token = "a", token_file = "token"}]`:             "cannot be used with token_file",
		near + `token_file = "missing"}]`:                        "no such file",
		near + `token = "` + strings.Repeat(secret, 200) + `"}]`: "at most 4096 bytes",
		named + `plain_passwords = true}]`:                       "the [[listener]] has this key",
		named + `bandwidth = 10}]`:                               "at least 1000 bytes",
		named + `compression = "zstd"}]`:                         `must be "auto", "on" or "off"`,
		named + `cost = 0}]`:                                     "must not be 0",
		named + `cost = 2_000_000}]`:                             "at most",
		named + `import = [">.a"]}]`:                             "link.import: pattern",
	} {
		_, err := parseGateway(dir, "# a comment\n"+text)
		if assert.ErrorContains(t, err, want, text) {
			assert.Regexp(t, `^.*f\.toml:2: .*$`, err.Error(), text)
			assert.NotRegexp(t, `hunter2|20242024`, err.Error())
		}
	}
}

func TestAGatewayIsClosedByDefault(t *testing.T) {
	const (
		far    = "[[listener]]\nurl = 'wan://0.0.0.0:1'\n"
		secure = "[[listener]]\nurl = 'wan+tls://0.0.0.0:1'\ncertificate = 'server.pem'\nkey = 'server.key'\n"
		peer   = "[[link]]\nsite = 'a'\n"
		dial   = "[[link]]\nurl = 'wan://192.0.2.1:1'\n"
		token  = "token = 'abc'\n"
	)
	dir, _ := folder(t)
	for text, want := range map[string]string{
		far:                               "add anonymous = true",
		far + peer:                        "add anonymous = true",
		secure:                            "add anonymous = true",
		far + peer + token:                "add plain_passwords = true to this [[listener]]",
		dial + token:                      "would carry the token unencrypted",
		secure + "client_ca = 'ca.pem'\n": "add a [[link]] whose site",
		"admin.listen = ':1'":             "add anonymous = true to this [admin]",

		far + "anonymous = true":                        "",
		far + "plain_passwords = true\n" + peer + token: "",
		secure + peer + token:                           "",
		secure + "client_ca = 'ca.pem'\n" + peer:        "",
		dial + token + "plain_passwords = true":         "",
	} {
		if _, err := parseGateway(dir, text); want == "" {
			assert.NoError(t, err, text)
		} else {
			assert.ErrorContains(t, err, want, text)
		}
	}
	c, err := parseGateway(dir, peer+token)
	require.NoError(t, err)
	assert.False(t, c.AdmitsAnonymous(c.Listeners[0]), "a way to log in closes loopback too")
}

func FuzzGateway(f *testing.F) {
	f.Add(everyGatewayKey)
	f.Fuzz(func(t *testing.T, text string) { checkFaults(t, errorOf(parseGateway("", text))) })
}
