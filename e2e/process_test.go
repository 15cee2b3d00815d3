//go:build unix

package e2e

import (
	"io"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// process is a running program. It is killed when its test ends.
type process struct {
	t              *testing.T
	command        *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr output
	exited         chan struct{}
	checked        int // lines of stdout
}

func start(t *testing.T, path string, args ...string) *process {
	t.Helper()
	p := &process{t: t, command: exec.Command(path, args...), exited: make(chan struct{})}
	p.command.Stdout, p.command.Stderr = &p.stdout, &p.stderr
	var err error
	p.stdin, err = p.command.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, p.command.Start())
	go func() {
		defer close(p.exited)
		_ = p.command.Wait() // the exit code says it all
	}()
	t.Cleanup(p.end)
	return p
}

func (p *process) end() {
	_ = p.command.Process.Kill() // it may have exited
	p.stdout.stalled.Store(false)
	<-p.exited
	assert.NotRegexp(p.t, `DATA RACE|panic:|fatal error:`, p.stderr.String())
	if p.t.Failed() && p.stdout.String()+p.stderr.String() != "" {
		p.t.Logf("%s\nstandard output:\n%s\nstandard error:\n%s", p.command, p.stdout.tail(), p.stderr.tail())
	}
}

func spillway(t *testing.T, args ...string) *process {
	t.Helper()
	return start(t, program(t, "spillway"), args...)
}

func (p *process) signal(signal syscall.Signal) *process {
	p.t.Helper()
	require.NoError(p.t, p.command.Process.Signal(signal))
	return p
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// exits waits for an exit code, and returns the standard output.
func (p *process) exits(code int) string {
	p.t.Helper()
	await(p.t, p.command.String()+" to exit", p.hasExited)
	require.Equal(p.t, code, p.command.ProcessState.ExitCode(), p.command.String())
	return p.stdout.String()
}

// fails waits for the exit code of a failure, and for its reason.
func (p *process) fails(pattern string) {
	p.t.Helper()
	p.exits(1)
	p.logs(pattern)
}

// prints waits for a match in the standard output, and returns its groups.
func (p *process) prints(pattern string) []string { p.t.Helper(); return p.match(&p.stdout, pattern) }

// logs does the same for standard error.
func (p *process) logs(pattern string) []string { p.t.Helper(); return p.match(&p.stderr, pattern) }

func (p *process) match(in *output, pattern string) (groups []string) {
	p.t.Helper()
	expression := regexp.MustCompile(pattern)
	await(p.t, pattern, func() bool {
		exited := p.hasExited()
		groups = expression.FindStringSubmatch(in.String())
		require.False(p.t, groups == nil && exited, "%s exited without writing %s", p.command, pattern)
		return groups != nil
	})
	return groups
}

func (p *process) write(lines ...string) {
	p.t.Helper()
	_, err := io.WriteString(p.stdin, strings.Join(lines, "\n")+"\n")
	require.NoError(p.t, err)
}

// output gathers what a process writes. While it is stalled it takes nothing, and the pipe fills.
type output struct {
	stalled atomic.Bool

	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(data []byte) (int, error) {
	for o.stalled.Load() {
		time.Sleep(time.Millisecond)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *output) tail() string {
	text := o.String()
	return text[max(0, len(text)-2000):]
}
