//go:build unix

package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// terminal is the reader's shell. It runs each program as a process of the test, so that none outlives it.
type terminal struct {
	t       *testing.T
	folder  string
	exports []string
	jobs    []*process
	all     []*process
	fetched string
}

func TestTheWalkThroughOfTwoSites(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("../docs/two-sites.md")
	require.NoError(t, err)
	page, shell := withFreePorts(t, string(text)), &terminal{t: t, folder: t.TempDir()}

	for _, file := range regexp.MustCompile("(?s)Save this as `(\\S+)`:\n\n```\\w+\n(.*?)```").FindAllStringSubmatch(page, -1) {
		require.NoError(t, os.WriteFile(filepath.Join(shell.folder, file[1]), []byte(file[2]), 0o600))
	}
	for _, step := range regexp.MustCompile("(?m)^\\$ (.*)\n((?:[^$`].*\n)*)").FindAllStringSubmatch(page, -1) {
		before := shell.screen()
		shell.run(step[1])
		for line := range strings.Lines(step[2]) {
			line = strings.TrimSpace(line)
			await(t, line+", after "+step[1], func() bool { return strings.Count(shell.screen(), line) > strings.Count(before, line) })
		}
	}

	require.Len(t, shell.jobs, 4)
	for _, job := range shell.jobs {
		job.exits(0)
	}
	assert.NotContains(t, shell.screen(), "risk.desk1")
	assert.Equal(t, 2, strings.Count(shell.screen(), "event  trades."), "each trade comes once")
	assert.NotContains(t, shell.screen(), "-- gap")
}

// withFreePorts moves each port of the page to one that is free.
func withFreePorts(t *testing.T, page string) string {
	moved := map[string]string{}
	return regexp.MustCompile(`[\d.]+:78\d\d`).ReplaceAllStringFunc(page, func(address string) string {
		switch {
		case moved[address] != "":
		case strings.HasPrefix(address, "239."):
			moved[address] = strings.TrimPrefix(newSite(t).bus, "udp://")
		default:
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			moved[address] = listener.Addr().String()
			require.NoError(t, listener.Close())
		}
		return moved[address]
	})
}

func (s *terminal) run(line string) {
	switch words := strings.Fields(line); words[0] {
	case "export":
		s.exports = append(s.exports, line)
	case "kill":
		s.kill(words[1:])
	case "curl":
		address, path, _ := strings.Cut(strings.TrimPrefix(words[len(words)-1], "http://"), "/")
		_, body := (&server{process: s.jobs[0], admin: address}).get("/" + path)
		s.fetched += body
	default:
		command, background := strings.CutSuffix(line, " &")
		script := fmt.Sprintf("cd '%s'\n%s\nexec '%s'%s", s.folder, strings.Join(s.exports, "\n"), program(s.t, words[0]), command[len(words[0]):])
		p := start(s.t, "sh", "-c", script)
		if s.all = append(s.all, p); background {
			s.jobs = append(s.jobs, p)
		} else {
			p.exits(0)
		}
	}
}

func (s *terminal) kill(arguments []string) {
	signal := syscall.SIGTERM
	if named, ok := map[string]syscall.Signal{"-STOP": syscall.SIGSTOP, "-CONT": syscall.SIGCONT}[arguments[0]]; ok {
		signal, arguments = named, arguments[1:]
	}
	for _, job := range arguments {
		number, err := strconv.Atoi(strings.TrimPrefix(job, "%"))
		require.NoError(s.t, err)
		s.jobs[number-1].signal(signal)
	}
}

// screen returns all that has been printed.
func (s *terminal) screen() string {
	text := s.fetched
	for _, p := range s.all {
		text += p.stdout.String() + p.stderr.String()
	}
	return text
}
