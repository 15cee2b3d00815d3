package config

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/testca"
)

const (
	hash   = "$argon2id$v=19$m=8,t=1,p=1$c2FsdHNhbHQ$a2V5a2V5a2V5a2V5a2V5aw"
	secret = "hunter2-hunter2-hunter2-hunter2-hunter2"
	ann    = "\n[[user]]\nname = 'ann'\npassword = '" + hash + "'\n"
)

// folder holds the files that settings name, and returns a way to load settings from beside them.
func folder(t *testing.T) (dir string, load func(text string) (*Fanout, error)) {
	dir = t.TempDir()
	ca := testca.New(dir)
	server := ca.Issue("server")
	for name, file := range map[string]string{"ca.pem": ca.File, "other.key": ca.KeyFile, "server.pem": server.File, "server.key": server.KeyFile} {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		asSavedOnWindows := "\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n")
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(asSavedOnWindows), 0o600))
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "token"), []byte(secret+"\r\n"), 0o600))
	return dir, func(text string) (*Fanout, error) {
		c := DefaultFanout()
		return c, read(filepath.Join(dir, "f.toml"), strings.NewReader(text), c)
	}
}

func TestAccessIsRead(t *testing.T) {
	dir, load := folder(t)
	c, err := load(`[[listener]]
url = "WSS://0.0.0.0:443"
certificate = "server.pem"
key = "server.key"
client_ca = "ca.pem"
require_client_certificate = true
origins = ["https://desk.example:8443", "*"]
[[role]]
name = "trader"
groups = ["desk"]
subscribe = ["a.>"]
deny_subscribe = ["a.b"]
publish = ["c.>"]
deny_publish = ["c.d"]
max_rate = 0.5
publish_rate = 2
bandwidth = "3 kB"
logins = 4
relay = true
[jwt]
key = "ca.pem"
[audit]
file = "audit.log"
[upstream]
urls = ["tls://md1.example:7700"]
token_file = "token"
ca = "ca.pem"
certificate = "server.pem"
key = "server.key"` + ann + "roles = ['trader']\nmax_rate = 7")
	require.NoError(t, err)
	assert.Equal(t, []Role{{"trader", []string{"desk"}, Rules{[]string{"a.>"}, []string{"a.b"}, []string{"c.>"}, []string{"c.d"}, 0.5, 2, 3000, 4, true}}}, c.Roles)
	assert.Equal(t, []User{{"ann", hash, []string{"trader"}, Rules{MaxRate: 7}}}, c.Users)
	assert.Equal(t, filepath.Join(dir, "audit.log"), c.Audit.File)
	assert.Equal(t, "wss", c.Listeners[0].Scheme())

	listening, err := c.Listeners[0].TLS()
	require.NoError(t, err)
	assert.Equal(t, tls.RequireAndVerifyClientCert, listening.ClientAuth)
	dialing, err := c.Upstream.TLS()
	require.NoError(t, err)
	assert.True(t, dialing.RootCAs.Equal(listening.ClientCAs))
	shown, err := dialing.GetClientCertificate(&tls.CertificateRequestInfo{AcceptableCAs: [][]byte{[]byte("another")}})
	require.NoError(t, err)
	assert.Equal(t, "server", shown.Leaf.Subject.CommonName)
	token, err := ReadSecret(c.Upstream.TokenFile)
	require.NoError(t, err)
	assert.Equal(t, secret, token)
}

func TestFaultsOfAccessAreNamedAndShowNoSecret(t *testing.T) {
	const secure = `listener = [{url = "tls://127.0.0.1:1", certificate = "server.pem", `
	const relay = `upstream = {urls = ["tcp://192.0.2.1:1"], `
	_, load := folder(t)
	for text, want := range map[string]string{
		`listener = [{url = "tls://127.0.0.1:1"}]`:                           "needs a certificate and a key",
		`listener = [{url = "ws://127.0.0.1:1", key = "server.key"}]`:        "listener.key: needs a tls or wss listener",
		`listener = [{url = "tcp://127.0.0.1:1", origins = ["*"]}]`:          "only a ws or wss listener",
		`listener = [{url = "ws://127.0.0.1:1", origins = ["https://a/"]}]`:  "no path or final slash",
		`listener = [{url = "ws://127.0.0.1:1", origins = ["https://*.a"]}]`: "or an origin",
		`listener = [{url = "ws://127.0.0.1:1", anonymous = false}]`:         "false needs a way to log in",
		secure + `anonymous = true}]`:                                        "must be given together",
		secure + `key = "missing"}]`:                                         "missing: no such file",
		secure + `key = "other.key"}]`:                                       "does not match",
		secure + `key = "-----BEGIN ` + secret + `"}]`:                       "not its contents",
		secure + `key = "server.key", client_ca = "token"}]`:                 "holds no PEM certificate",
		secure + `key = "server.key", require_client_certificate = true}]`:   "needs client_ca",
		secure + `key = "server.key", client_ca = "ca.pem"}]`:                "nobody can log in",
		`user = [{name = "a", password = "` + secret + `"}]`:                 "not the password itself",
		`user = [{name = "a", password = 20242024}]`:                         "must be a string in quotes",
		`user = [{name = "a", password = "` + hash[:50] + `"}]`:              "damaged",
		`user = [{password = "` + hash + `"}]`:                               "user.name: a name is needed",
		`user = [{name = "a ", password = "` + hash + `"}]`:                  "a space at one end",
		`user = [{name = "a", password = "` + hash + `", roles = ["r"]}]`:    `no [[role]] has the name "r"`,
		`user = [{name = "a"}]`:                                              "user: nobody can log in",
		`role = [{name = "a"}, {name = "a"}]`:                                "defined twice",
		`role = [{name = "a", subscibe = []}]`:                               `did you mean "subscribe"?`,
		`role = [{name = "a", deny_publish = ["a.>.b"]}]`:                    "role.deny_publish: pattern",
		`role = [{name = "a", max_rate = nan}]`:                              "must be finite",
		`role = [{name = "a", max_rate = 1e-9}]`:                             "one change an hour",
		`role = [{name = "a", logins = 0}]`:                                  "must not be 0",
		`role = [{name = "anonymous", relay = true}]`:                        "give the relay a log-in",
		`jwt.issuer = "a"`: "exactly one of",
		`jwt = {key = "ca.pem", secret = "` + secret + `"}`:              "exactly one of",
		`jwt.secret = "hunter2"`:                                         "at least 32 bytes",
		`jwt.key = "server.key"`:                                         `holds a "PRIVATE KEY"`,
		`jwt.jwks_file = "token"`:                                        "not a JSON key set",
		`jwt.jwks_url = "https://login.example/keys"`:                    "jwt.audience: is needed",
		`jwt = {jwks_url = "http://login.example/keys", audience = "a"}`: "must be an https URL",
		`audit.file = "missing/audit.log"`:                               "there is no folder",
		`upstream.urls = []`:                                             "at least one server",
		`upstream.urls = ["tcp://a:` + secret + `@127.0.0.1:1"]`:         "no user",
		`upstream.urls = ["tcp://a"]`:                                    "not a host and a port",
		`upstream.urls = ["tcp://127.0.0.1:1"]` + "\nbus.ttl = 2":        "not both",
		relay + `user = "a", password = "` + secret + `"}`:               "plain_passwords = true",
		relay + `user = "a"}`:                                            "must be given together",
		relay + `ca = "ca.pem"}`:                                         "needs a tls or wss URL",
		relay + `token_file = "ca.pem", plain_passwords = true}`:         "exactly one line",
	} {
		_, err := load("# a comment\n" + text)
		if assert.ErrorContains(t, err, want, text) {
			assert.Regexp(t, `^.*f\.toml:2: .*$`, err.Error(), text)
			assert.NotRegexp(t, `hunter2|20242024|c2FsdHNhbHQ`, err.Error())
		}
	}
}

func TestClosedByDefault(t *testing.T) {
	_, load := folder(t)
	const near, far = "[[listener]]\nurl = 'tcp://127.0.0.1:1'\n", "[[listener]]\nurl = 'tcp://0.0.0.0:1'\n"
	type door struct{ anonymous, secrets bool }
	for text, want := range map[string]door{
		near:       {true, true},
		near + ann: {false, true},
		near + "[jwt]\nsecret = '" + secret + "'": {false, true},
		near + "anonymous = true" + ann:           {true, true},
		far + "anonymous = true" + ann:            {true, false},
		far + "plain_passwords = true" + ann:      {false, true},
		"[[listener]]\nurl = 'tls://0.0.0.0:1'\ncertificate = 'server.pem'\nkey = 'server.key'" + ann: {false, true},
	} {
		c, err := load(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, door{c.AdmitsAnonymous(c.Listeners[0]), c.Listeners[0].TakesSecrets()}, text)
	}
	_, err := load(far + ann)
	assert.ErrorContains(t, err, "add plain_passwords = true")
}

func TestARelaysFileNamesNoBus(t *testing.T) {
	_, err := LoadBus(write(t, "[upstream]\nurls = ['tcp://127.0.0.1:1']"))
	assert.ErrorContains(t, err, "has no bus")
	_, err = LoadBus(write(t, "[jwt]\nkey = 'missing'\n[audit]\n[[role]]"+ann))
	assert.NoError(t, err)
}
