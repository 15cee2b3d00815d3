//go:build interop

package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/client"
)

func TestKillingOneOfTwoServers(t *testing.T) {
	for _, load := range []struct {
		moving, staying, groups, books int
		pause                          time.Duration
	}{{5000, 1000, 250, 20, 500 * time.Millisecond}, {200, 200, 10, 500, time.Second}} {
		t.Run(fmt.Sprintf("%d clients with %d topics each", load.moving, load.books), func(t *testing.T) {
			site := newSite(t)
			doomed, other := site.startServer(), site.startServer()
			floor := newFloor(site, load.groups, load.books, load.pause)
			moving, staying := floor.open(load.moving, doomed, other), floor.open(load.staying, other, doomed)
			floor.awaitCurrent(append(moving, staying...), 1)

			killed := time.Now()
			doomed.signal(syscall.SIGKILL)
			floor.awaitCurrent(moving, 2)
			took := time.Since(killed)
			t.Logf("all were current again after %v", took)
			assert.Less(t, took, 5*time.Second)

			floor.awaitCurrent(staying, 1)
			assertUndisturbed(t, staying)
			other.awaitMetric("spillway_clients", float64(load.moving+load.staying))
		})
	}
}

func TestTenThousandLogInsAtOnceStallNoConnectedClient(t *testing.T) {
	const crowd, users = 10_000, 200
	passwd := spillway(t, "passwd") // for hashing at its real cost
	passwd.write(password)
	passwd.stdin.Close()
	settings := []string{takesTokens, "[[role]]\nname = 'all'\ngroups = ['desk']", readsAll}
	for n := range users + 1 {
		settings = append(settings, fmt.Sprintf("[[user]]\nname = 'u%d'\nroles = ['all']\npassword = %q", n, strings.TrimSpace(passwd.exits(0))))
	}
	credentials := make([]client.Options, crowd)
	for n := range credentials {
		credentials[n] = client.Options{Background: true, User: fmt.Sprint("u", n/2%users), Password: password}
		if n%2 == 1 {
			text := token(t, fmt.Sprint("t", n), map[string]any{"groups": "desk"})
			credentials[n] = client.Options{Background: true, Token: func(context.Context) (string, error) { return text, nil }}
		}
	}
	site := newSite(t, settings...)
	server := site.startServer()
	// The feed and the witness use files, so that the crowd's work in this process cannot hold either up.
	seen := writeFile(t, "seen.jsonl", "")
	witness := start(t, "sh", slices.Concat([]string{"-c", `exec "$@" >"$0"`, seen, program(t, "spillway"), "sub", "--json", "--server", server.url},
		as(t, fmt.Sprint("u", users), "orders.>"))...)
	await(t, "the witness", func() bool { return sizeOf(seen) > 0 })
	const step = 2 * time.Millisecond
	tape, want := []string{image}, []string{snapshotEnd}
	for n := range int(2 * patience / step) {
		at := time.Unix(0, 0).Add(time.Duration(n) * step).UTC().Format(time.RFC3339Nano)
		tape, want = append(tape, `{"time":"`+at+`",`+order(n)[1:]), append(want, order(n))
	}
	site.pub("--speed", "1", "--file", writeFile(t, "tape.jsonl", strings.Join(tape, "\n")))
	await(t, "the feed", func() bool { return sizeOf(seen) > 1000 })

	began, longestSilence := time.Now(), watchSilence(seen)
	desks := make([]*desk, crowd)
	for n := range desks {
		var err error
		desks[n], err = openDesk(t, server.url, credentials[n], "md.A")
		require.NoError(t, err)
	}
	for _, d := range desks {
		await(t, "every log-in", func() bool { return d.holds(1, 1, 0) })
	}
	silence := longestSilence()
	t.Logf("all were in after %v; the connected client's longest silence was %v", time.Since(began), silence)
	assert.Less(t, silence, client.DefaultMaxLag/2)

	text, err := os.ReadFile(seen)
	require.NoError(t, err)
	got := lines(string(text))
	assert.Equal(t, want[:len(got)], got)
	assert.Empty(t, witness.stderr.String())
}

func sizeOf(file string) int64 {
	if info, err := os.Stat(file); err == nil {
		return info.Size()
	}
	return 0
}

// watchSilence measures, until its result is called for, the longest time for which it sees a file stand still.
func watchSilence(file string) func() time.Duration {
	var stopped atomic.Bool
	result := make(chan time.Duration, 1)
	go func() {
		var longest time.Duration
		for size, grew := int64(0), time.Now(); !stopped.Load(); time.Sleep(time.Millisecond) {
			if now, next := time.Now(), sizeOf(file); next > size {
				size, grew = next, time.Now()
			} else {
				longest = max(longest, now.Sub(grew))
			}
		}
		result <- longest
	}()
	return func() time.Duration {
		stopped.Store(true)
		return <-result
	}
}
