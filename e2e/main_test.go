//go:build unix

// Package e2e tests the programs as their users run them: as processes, over real sockets.
package e2e

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	_ "github.com/spillway/spillway/internal/cli" // so that a change below the programs voids a cached result
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 40 * time.Second

var programs string // the folder that they are built in

func TestMain(m *testing.M) {
	var err error
	if programs, err = os.MkdirTemp("", "spillway-e2e"); err == nil {
		defer os.RemoveAll(programs)
		err = errors.Join(build(), os.Unsetenv("SPILLWAY_USER"), os.Unsetenv("SPILLWAY_PASSWORD"), os.Unsetenv("SPILLWAY_TOKEN"))
	}
	if err != nil {
		panic(err)
	}
	_ = flag.Set("test.parallel", "4") // most tests wait more than they work; the command line still counts
	m.Run()
}

// build gives the programs the race detector if this test has it.
func build() error {
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	output, err := exec.Command("go", "build", fmt.Sprint("-race=", race), "-buildvcs=false", "-o", programs, "../cmd/...").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
}

func program(t *testing.T, name string) string {
	_, err := os.ReadDir(filepath.Join("../cmd", name)) // the test cache watches what a test reads
	require.NoError(t, err)
	return filepath.Join(programs, name)
}

// await polls on the calling goroutine, which may have a network namespace of its own.
func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
