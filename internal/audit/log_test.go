package audit

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var quiet = slog.New(slog.DiscardHandler)

// events sums up a log as its events, each with its number of messages.
func events(t *testing.T, text []byte) (all []string) {
	_, err := read("log", bytes.NewReader(text), func(l *line) { all = append(all, fmt.Sprint(l.Event, " ", l.Messages)) })
	require.NoError(t, err, string(text))
	return all
}

func contents(t *testing.T, path string) []byte {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return text
}

func TestARecordIsOneLineOfJSON(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit.log")
	l, err := Open(path, quiet)
	require.NoError(t, err)
	topics := []string{"md.A"}
	l.Write(Record{time.Unix(1, 5).In(time.FixedZone("", 3600)), Given, "a\n\x1b", 7, "host:1", "token", "md.>", topics, 2, "why"})
	topics[0] = "reused"
	require.NoError(t, l.Close())
	assert.Regexp(t, `^\Q{"v":1,"run":"\E\w{12}\Q","time":"1970-01-01T00:00:01.000000005Z","event":"given","user":"a\n\u001b","connection":7,`+
		`"address":"host:1","method":"token","pattern":"md.>","topics":["md.A"],"messages":2,"text":"why"}\E\n$`, string(contents(t, path)))
}

func TestAClientsOwnTextIsShortened(t *testing.T) {
	path, long := filepath.Join(t.TempDir(), "audit.log"), strings.Repeat("x", 16<<10)
	l, err := Open(path, quiet)
	require.NoError(t, err)
	l.Write(Record{Event: Refused, User: long, Text: long})
	require.NoError(t, l.Close())
	assert.Regexp(t, `"user":"x{512}\.\.\.","text":"x{512}\.\.\."`, string(contents(t, path)))
}

func TestRotationLosesAndRepeatsNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit.log")
	l, err := Open(path, quiet)
	require.NoError(t, err)
	var want, files []string
	for n := range uint64(2000) {
		if n%100 == 99 {
			files = append(files, fmt.Sprint(path, n))
			require.NoError(t, os.Rename(path, fmt.Sprint(path, n)))
			require.NoError(t, l.Reopen())
		}
		l.Write(Record{Event: Usage, Messages: n})
		want = append(want, fmt.Sprint("usage ", n))
	}
	require.NoError(t, l.Close())
	var got []string
	for _, file := range append(files, path) {
		got = append(got, events(t, contents(t, file))...)
	}
	assert.Equal(t, want, got)
	assert.NotEmpty(t, contents(t, path))
}

func TestALineThatACrashCutIsMarked(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit.log")
	require.NoError(t, os.WriteFile(path, []byte(`{"v":1,"ru`), 0o600))
	l, err := Open(path, quiet)
	require.NoError(t, err)
	l.Write(Record{Event: Login})
	require.NoError(t, l.Close())
	assert.Equal(t, []string{"torn 0", "login 0"}, events(t, contents(t, path)))
}

func TestNoPathIsNoLogAndABadPathIsAnError(t *testing.T) {
	l, err := Open("", quiet)
	require.NoError(t, err)
	l.Write(Record{})
	assert.Equal(t, []error{nil, nil, nil}, []error{l.Reopen(), l.Failing(), l.Close()})
	_, err = Open(t.TempDir(), quiet)
	assert.ErrorContains(t, err, "audit log: open ")
}

// disk takes as many bytes as it has room for, and hangs while it has a gate.
type disk struct {
	mu   sync.Mutex
	text []byte
	room int
	gate chan struct{}
}

func (d *disk) Write(data []byte) (int, error) {
	if d.gate != nil {
		<-d.gate
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	n := min(len(data), d.room)
	if d.text, d.room = append(d.text, data[:n]...), d.room-n; n < len(data) {
		return n, syscall.ENOSPC
	}
	return n, nil
}

func (d *disk) makeRoom() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.room = 1 << 20
}

func (*disk) Sync() error         { return nil }
func (*disk) Close() error        { return nil }
func (d *disk) endsMidLine() bool { return len(d.text) > 0 && !strings.HasSuffix(string(d.text), "\n") }

// onDisk starts a log that has memory for three records, and writes five.
func onDisk(t *testing.T, d *disk) *Log {
	l, err := start(func() (file, error) { return d, nil }, 3*new(Record).size(), quiet)
	require.NoError(t, err)
	for n := range uint64(5) {
		l.Write(Record{Event: Usage, Messages: n})
		synctest.Wait()
	}
	return l
}

func TestAFullDiskFailsTheLogUntilThereIsRoom(t *testing.T) {
	for reopen, want := range map[bool][]string{
		false: {"usage 0", "usage 1", "usage 2", "dropped 2"},
		true:  {"torn 0", "usage 0", "usage 1", "usage 2", "dropped 2"},
	} {
		synctest.Test(t, func(t *testing.T) {
			d := &disk{room: 10}
			l := onDisk(t, d)
			time.Sleep(5*tick + 1)
			assert.ErrorIs(t, l.Failing(), syscall.ENOSPC)
			if d.makeRoom(); reopen {
				require.NoError(t, l.Reopen())
			}
			time.Sleep(2 * tick)
			assert.NoError(t, l.Failing())
			require.NoError(t, l.Close())
			assert.Equal(t, want, events(t, d.text))
		})
	}
}

func TestAHungDiskHoldsUpNeitherWriteNorClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &disk{room: 1 << 20, gate: make(chan struct{})}
		l := onDisk(t, d)
		assert.ErrorIs(t, l.Failing(), errBehind)
		assert.ErrorIs(t, l.Close(), errBehind)
		close(d.gate)
		require.NoError(t, l.Close())
		assert.Equal(t, []string{"usage 0", "usage 1", "usage 2", "dropped 2"}, events(t, d.text))
	})
}
