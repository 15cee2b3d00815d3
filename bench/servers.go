//go:build linux

package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"text/template"
	"time"

	"github.com/spillway/spillway/internal/transport"
)

// Each server's configuration, as a template of the trial. What is not named is the default.
var serverConfigs = map[string]string{
	spillway: `
[admin]
listen = "127.0.0.1:{{.AdminPort}}"
[[listener]]
url = "{{.URL}}"
{{if .Secure}}
certificate = "{{.Files.Certificate}}"
key = "{{.Files.Key}}"
{{end}}
{{if .Entitled}}
anonymous = true
[audit]
file = "audit-{{.Port}}.jsonl"
[[role]]
name = "anonymous"
subscribe = [{{range .TopicNames}}"{{.}}", {{end}}]
deny_subscribe = [{{range 1000}}"md.secret{{.}}.>", {{end}}]
{{end}}
`,
	gateway: `
[bus]
url = "{{.SiteBus}}"
rate = {{.BusRate}}
[admin]
listen = "127.0.0.1:{{.AdminPort}}"
[gateway]
site = "{{.ServerName}}"
[[listener]]
url = "{{.LinkScheme}}://127.0.0.1:{{if .Far}}{{.Port}}{{else}}{{.LinkPort}}{{end}}"
{{if .LinkTLS}}
certificate = "{{.Files.Certificate}}"
key = "{{.Files.Key}}"
{{end}}
{{if .Far}}
[[link]]
url = "{{.LinkScheme}}://127.0.0.1:{{.LinkPort}}"
every_tick = {{.EveryTick}}
{{if .LinkTLS}}ca = "{{.Files.Authority}}"{{end}}
{{if .S2}}compression = "on"{{end}}
{{end}}
`,
	// Thin readers do not answer pings, so none may fall due.
	nats: `
listen: "127.0.0.1:{{.Port}}"
ping_interval: "1h"
{{if .Secure}}
tls { cert_file: "{{.Files.Certificate}}", key_file: "{{.Files.Key}}", handshake_first: true }
{{end}}
{{if .Linked}}
http: "127.0.0.1:{{.AdminPort}}"
leafnodes {
{{if .Far}}
  remotes [{
    url: "nats-leaf://127.0.0.1:{{.LinkPort}}"
    compression: {{or .S2 "off"}}
    {{if .LinkTLS}}tls { ca_file: "{{.Files.Authority}}" }{{end}}
  }]
{{else}}
  listen: "127.0.0.1:{{.LinkPort}}"
  compression: {{or .S2 "off"}}
  {{if .LinkTLS}}tls { cert_file: "{{.Files.Certificate}}", key_file: "{{.Files.Key}}" }{{end}}
{{end}}
}
{{end}}
`,
	// The same holds here. Clients need no token, and may publish.
	centrifugo: `
[http_server]
address = "127.0.0.1"
port = {{.Port}}
tls = { enabled = {{.Secure}}, cert_pem = "{{.Files.Certificate}}", key_pem = "{{.Files.Key}}" }
[client]
insecure = true
ping_interval = "1h"
[usage_stats]
disabled = true
`,
	// Nothing goes to disk, and the floor load fits.
	redis: `
bind 127.0.0.1
port {{.Port}}
save ""
appendonly no
maxclients 12000
tcp-backlog 4096
`,
}

const startLimit = 20 * time.Second

func (t *trial) address() string { return fmt.Sprintf("127.0.0.1:%d", t.Port) }

// These are exported for the templates.

func (t *trial) AdminPort() int { return t.Port + 1 }
func (t *trial) URL() string    { return cmp.Or(t.Scheme, "tcp") + "://" + t.address() }
func (t *trial) Secure() bool   { return transport.Scheme(t.Scheme).Secure() }

func (t *trial) TopicNames() (names []string) {
	for topic := range t.Topics {
		names = append(names, topicName(topic))
	}
	return names
}

// startServer returns once the trial's server is ready.
func startServer(t *trial, program, dir string, log *os.File) (*exec.Cmd, error) {
	config := filepath.Join(dir, t.System+".conf")
	if t.System == centrifugo {
		config += ".toml" // it goes by the name
	}
	var text bytes.Buffer
	err := template.Must(template.New("").Parse(serverConfigs[t.server()])).Execute(&text, t)
	if err := errors.Join(err, os.WriteFile(config, text.Bytes(), 0o600)); err != nil {
		return nil, err
	}
	server := child(program, "--config", config)
	if t.System == redis {
		server = child(program, config)
	}
	server.Dir, server.Stdout, server.Stderr = dir, log, log
	core := t.Cores.Server
	if t.BySite && !t.Far {
		core = t.Cores.Load
	}
	if err := startOn(server, t.coresFor(core)...); err != nil {
		return nil, err
	}
	if err := await("the server was not ready", func() bool { return serverReady(t) }); err != nil {
		kill(server)
		return nil, err
	}
	return server, nil
}

func await(failure string, condition func() bool) error {
	for deadline := clock() + startLimit; !condition(); time.Sleep(10 * time.Millisecond) {
		if clock() > deadline {
			return fmt.Errorf("%s within %v", failure, startLimit)
		}
	}
	return nil
}

func serverReady(t *trial) bool {
	if t.System != spillway {
		conn, err := net.Dial("tcp", t.address())
		return err == nil && conn.Close() == nil
	}
	_, err := t.adminPage("/readyz")
	return err == nil
}

func (t *trial) adminPage(path string) ([]byte, error) {
	client := http.Client{Timeout: t.Duration + startLimit} // a profile takes as long as the load
	response, err := client.Get(fmt.Sprintf("http://127.0.0.1:%d%s", t.AdminPort(), path))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("asking the server for %s: %s", path, response.Status)
	}
	return io.ReadAll(response.Body)
}
