//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	commandPackages   = "github.com/spillway/spillway/cmd/..."
	natsPackage       = "github.com/nats-io/nats-server/v2@v2.15.3"
	centrifugoPackage = "github.com/centrifugal/centrifugo/v6@v6.9.1"
	redisPackage      = "redis-server=8.8"
)

// installServers returns the server of each system. It builds Spillway's, and
// installs into the module's bin folder a peer that is neither there nor on PATH.
func installServers(systems []string) (map[string]string, error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return nil, fmt.Errorf("finding the module; run this from Spillway's source folder: %w", err)
	}
	bin := filepath.Join(strings.TrimSpace(string(root)), "bin")
	programs := map[string]string{}
	for _, system := range systems {
		switch system {
		case spillway:
			programs[system], programs[gateway] = filepath.Join(bin, "fanout"), filepath.Join(bin, gateway)
			err = runAloud(exec.Command("go", "build", "-o", bin+"/", commandPackages))
		case nats:
			programs[system], err = findOrInstall(filepath.Join(bin, "nats-server"), goInstall(natsPackage, bin))
		case centrifugo:
			programs[system], err = findOrInstall(filepath.Join(bin, "centrifugo"), goInstall(centrifugoPackage, bin))
		case redis:
			prefix := filepath.Join(bin, "redis")
			install := exec.Command("micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", redisPackage)
			programs[system], err = findOrInstall(filepath.Join(prefix, "bin", "redis-server"), install)
		}
		if err != nil {
			return nil, fmt.Errorf("getting the server of %s (-systems can leave it out): %w", system, err)
		}
	}
	return programs, nil
}

func goInstall(module, bin string) *exec.Cmd {
	install := exec.Command("go", "install", module)
	install.Env = append(os.Environ(), "GOBIN="+bin)
	return install
}

func findOrInstall(installed string, install *exec.Cmd) (string, error) {
	for _, candidate := range []string{filepath.Base(installed), installed} {
		if found, err := exec.LookPath(candidate); err == nil {
			return found, nil
		}
	}
	return installed, runAloud(install)
}

func runAloud(cmd *exec.Cmd) error {
	fmt.Fprintln(os.Stderr, strings.Join(cmd.Args, " "))
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	return cmd.Run()
}
