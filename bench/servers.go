//go:build linux

package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// Each server's configuration, given its port and the one after. What is not named is the default.
var serverConfigs = map[string]string{
	spillway: `
[[listener]]
url = "tcp://127.0.0.1:%[1]d"
[admin]
listen = "127.0.0.1:%[2]d"
`,
	// Thin readers do not answer pings, so none may fall due.
	nats: `
listen: "127.0.0.1:%[1]d"
ping_interval: "1h"
`,
	// Nothing goes to disk, and the floor load fits.
	redis: `
bind 127.0.0.1
port %[1]d
save ""
appendonly no
maxclients 12000
tcp-backlog 4096
`,
}

const startLimit = 20 * time.Second

func (t *trial) address() string  { return fmt.Sprintf("127.0.0.1:%d", t.Port) }
func (t *trial) adminURL() string { return fmt.Sprintf("http://127.0.0.1:%d", t.Port+1) }

// startServer returns once the trial's server is ready.
func startServer(t *trial, program, dir string, log *os.File) (*exec.Cmd, error) {
	config := filepath.Join(dir, t.System+".conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, serverConfigs[t.System], t.Port, t.Port+1), 0o600); err != nil {
		return nil, err
	}
	server := child(program, "--config", config)
	if t.System == redis {
		server = child(program, config)
	}
	server.Dir, server.Stdout, server.Stderr = dir, log, log
	if err := startOn(server, t.coresFor(t.Cores.Server)...); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(startLimit); !serverReady(t); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			kill(server)
			return nil, fmt.Errorf("the server was not ready within %v", startLimit)
		}
	}
	return server, nil
}

func serverReady(t *trial) bool {
	if t.System != spillway {
		conn, err := net.Dial("tcp", t.address())
		return err == nil && conn.Close() == nil
	}
	client := http.Client{Timeout: time.Second}
	response, err := client.Get(t.adminURL() + "/readyz")
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}
