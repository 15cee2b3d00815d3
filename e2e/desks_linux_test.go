//go:build interop

package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/message"
)

// desk is a client in this process. It follows books, whose field "n" rises, and notes whatever a trader would notice.
type desk struct {
	mu       sync.Mutex
	books    map[string]book
	ends     int      // of snapshots
	troubles []string // breaks, staleness and gaps
}

type book struct {
	n     int64
	stale bool
}

func openDesk(t *testing.T, servers string, options client.Options, patterns ...string) (*desk, error) {
	d := &desk{books: map[string]book{}}
	options.OnConnection = func(err error) {
		d.mu.Lock()
		defer d.mu.Unlock()
		if err != nil {
			d.troubles = append(d.troubles, err.Error())
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	connection, err := client.Dial(ctx, servers, options)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { connection.Close() })
	_, err = connection.Subscribe(client.Request{Patterns: patterns}, d.take)
	return d, err
}

func (d *desk) take(got *message.Delivery) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch got.Notice {
	case 0:
		n, _ := got.Fields.Get("n").Int()
		d.books[got.Topic] = book{n, got.Stale != message.Live}
	case message.NoticeSnapshotEnd:
		d.ends++
	case message.NoticeStale, message.NoticeLive:
		d.books[got.Topic] = book{d.books[got.Topic].n, got.Notice == message.NoticeStale}
	}
	if got.Notice != message.NoticeLive && (got.Cause != message.Live || got.Stale != message.Live) && len(d.troubles) < 3 {
		d.troubles = append(d.troubles, string(got.AppendJSON(nil)))
	}
}

// holds reports whether the desk has had some snapshots, and has so many books, all live and at n or later.
func (d *desk) holds(snapshots, books int, n int64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, b := range d.books {
		if b.stale || b.n < n {
			return false
		}
	}
	return d.ends >= snapshots && len(d.books) == books
}

func (d *desk) noticed() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.troubles
}

// floor is a market of groups of books. All change together, in numbered rounds.
type floor struct {
	t             *testing.T
	groups, books int
	round         atomic.Int64 // the last that has begun
}

func newFloor(site *site, groups, books int, pause time.Duration) *floor {
	f, feed := &floor{t: site.t, groups: groups, books: books}, site.feed()
	go func() {
		for ; !feed.hasExited(); time.Sleep(pause) {
			var lines strings.Builder
			for i, n := 0, f.round.Add(1); i < groups*books; i++ {
				fmt.Fprintf(&lines, `{"topic":"md.%d.%d","kind":"update","fields":{"n":%d}}`+"\n", i%groups, i/groups, n)
			}
			_, _ = feed.stdin.Write([]byte(lines.String())) // it ends with the test
		}
	}()
	return f
}

// open connects desks, each to one group.
func (f *floor) open(count int, servers ...*server) (desks []*desk) {
	var urls []string
	for _, s := range servers {
		urls = append(urls, s.url)
	}
	for i := range count {
		d, err := openDesk(f.t, strings.Join(urls, ","), client.Options{}, fmt.Sprintf("md.%d.>", i%f.groups))
		require.NoError(f.t, err)
		desks = append(desks, d)
	}
	return desks
}

// awaitCurrent waits until each desk has had some snapshots, and is live on a round that begins after this call.
func (f *floor) awaitCurrent(desks []*desk, snapshots int) {
	f.t.Helper()
	round := f.round.Load() + 1
	await(f.t, "every desk to be current", func() bool {
		for len(desks) > 0 && desks[0].holds(snapshots, f.books, round) {
			desks = desks[1:]
		}
		return len(desks) == 0
	})
}

func assertUndisturbed(t *testing.T, desks []*desk) {
	for i, d := range desks {
		require.Empty(t, d.noticed(), "desk %d", i)
	}
}
