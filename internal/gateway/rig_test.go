//go:build unix

package gateway_test

import (
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/gateway"
	"github.com/spillway/spillway/internal/testbed"
	"github.com/spillway/spillway/message"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // these tests wait more than they work; the command line still counts
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

// site is a bus on loopback.
type site struct {
	*testbed.Bed
	t    *testing.T
	name string
}

func newSite(t *testing.T, name string) *site { return &site{testbed.New(t), t, name} }

// node is a gateway.
type node struct {
	*gateway.Gateway
	testbed.Admin
	site     *site
	settings *config.Gateway
	url      string // of its first listener
	log      transcript
}

// load takes lines that go on from the [gateway] table. Without a listener among them there is one on a free port.
func (s *site) load(lines ...string) (*config.Gateway, error) {
	text := strings.Join(lines, "\n")
	if !strings.Contains(text, "silence") {
		text = "silence = '10s'\n" + text // a loaded machine must not look like a dead link
	}
	if !strings.Contains(text, "[[listener]]") {
		text += "\n[[listener]]\nurl = 'wan://127.0.0.1:0'"
	}
	path := filepath.Join(s.t.TempDir(), "gateway.toml")
	require.NoError(s.t, os.WriteFile(path, fmt.Appendf(nil, "admin.listen = '127.0.0.1:0'\n[gateway]\nsite = %q\n%s", s.name, text), 0o600))
	settings, err := config.LoadGateway(path)
	if err == nil {
		settings.Bus = s.Settings.Bus
	}
	return settings, err
}

func (s *site) gateway(lines ...string) *node {
	s.t.Helper()
	settings, err := s.load(lines...)
	require.NoError(s.t, err)
	return s.start(settings)
}

func (s *site) start(settings *config.Gateway) *node {
	s.t.Helper()
	n := &node{site: s, settings: settings}
	var err error
	n.Gateway, err = gateway.Start(settings, slog.New(slog.NewTextHandler(io.MultiWriter(&n.log, s.t.Output()), nil)).With("at", s.name))
	require.NoError(s.t, err)
	s.t.Cleanup(n.Shutdown)
	n.Admin, n.url = testbed.NewAdmin(s.t, n.AdminAddress()), n.URLs()[0]
	return n
}

func (n *node) reload(lines ...string) {
	n.site.t.Helper()
	settings, err := n.site.load(lines...)
	require.NoError(n.site.t, err)
	require.NoError(n.site.t, n.Reload(settings))
}

// restart starts a new gateway at the same address.
func (n *node) restart() {
	n.Shutdown()
	settings := *n.settings
	settings.Listeners = []config.Listener{{URL: n.url}}
	n.site.start(&settings)
}

// dial is an entry that dials.
func dial(url string, lines ...string) string {
	return fmt.Sprintf("[[link]]\nurl = %q\n%s", url, strings.Join(lines, "\n"))
}

// admit is an entry that names a site.
func admit(site string, lines ...string) string {
	return fmt.Sprintf("[[link]]\nsite = %q\n%s", site, strings.Join(lines, "\n"))
}

func of(site, metric string) string { return fmt.Sprintf("%s{site=%q}", metric, site) }

// reaches waits until the gateway is ready and has a path to each site.
func (n *node) reaches(sites ...string) *node {
	n.site.t.Helper()
	testbed.Receive(n.site.t, n.Ready())
	for _, site := range sites {
		n.Await(of(site, "site_reachable"), 1)
	}
	return n
}

func (n *node) exceeds(metric string, value float64) {
	n.site.t.Helper()
	testbed.Until(n.site.t, func() bool { return n.Metric(metric) > value })
}

func (n *node) logs(pattern string) {
	n.site.t.Helper()
	testbed.Until(n.site.t, func() bool { return n.log.count(pattern) > 0 })
}

type transcript struct {
	mutex sync.Mutex
	text  []byte
}

func (l *transcript) Write(line []byte) (int, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.text = append(l.text, line...)
	return len(line), nil
}

func (l *transcript) count(pattern string) int {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return len(regexp.MustCompile(pattern).FindAllIndex(l.text, -1))
}

// watcher is a subscriber on a bus. It keeps each topic's events and last number, and the notices.
type watcher struct {
	*bus.Subscription
	t *testing.T

	mutex   sync.Mutex
	events  map[string][]int
	last    map[string]int
	stale   map[string]message.Cause
	notices []string
}

// watch returns once the snapshot has ended.
func (s *site) watch(patterns ...string) *watcher {
	s.t.Helper()
	w := &watcher{t: s.t, events: map[string][]int{}, last: map[string]int{}, stale: map[string]message.Cause{}}
	w.Subscription = s.subscribe(w.handle, patterns...)
	return w
}

func (s *site) subscribe(handle message.Handler, patterns ...string) *bus.Subscription {
	s.t.Helper()
	subscription, err := bus.Subscribe(s.Settings.Bus.Config(), patterns, handle)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { subscription.Close() })
	testbed.Receive(s.t, subscription.CaughtUp())
	return subscription
}

func (w *watcher) handle(d *message.Delivery) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	n, _ := d.Fields.Get("n").Int()
	switch {
	case d.Notice == message.NoticeStale, d.Notice == message.NoticeLive:
		w.stale[d.Topic] = d.Cause
	case d.Notice != 0:
		w.notices = append(w.notices, testbed.Brief(d))
	case d.Kind == message.Event:
		w.events[d.Topic], w.last[d.Topic] = append(w.events[d.Topic], int(n)), int(n)
	default:
		w.last[d.Topic], w.stale[d.Topic] = int(n), d.Stale
	}
}

func (w *watcher) holds(condition func() bool) bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return condition()
}

func (w *watcher) until(condition func() bool) {
	w.t.Helper()
	testbed.Until(w.t, func() bool { return w.holds(condition) })
}

// sees waits until a topic is live with a number.
func (w *watcher) sees(topic string, n int) {
	w.t.Helper()
	w.until(func() bool { return w.last[topic] == n && w.stale[topic] == message.Live })
}

// hasAll waits for a topic's nth event, and requires each up to it once and in order.
func (w *watcher) hasAll(topic string, n int) {
	w.t.Helper()
	w.sees(topic, n)
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for i, got := range w.events[topic] {
		require.Equal(w.t, i+1, got, "notices: %v", w.notices)
	}
}

func (w *watcher) gaps() int {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return strings.Count(strings.Join(w.notices, " "), "gap")
}

func (w *watcher) has(topic string) bool { return w.holds(func() bool { return w.last[topic] != 0 }) }

// source numbers each topic's messages from 1.
type source struct {
	*bus.Publisher
	t    *testing.T
	sent map[string]int
}

func (s *site) source() *source { return &source{s.Publisher(), s.t, map[string]int{}} }

// send publishes a message with a number and some other fields, and returns the number.
func (s *source) send(kind message.Kind, topic string, fields ...message.Field) int {
	s.sent[topic]++
	require.NoError(s.t, s.Publish(&message.Message{Topic: topic, Kind: kind, Fields: append(testbed.Number("n", s.sent[topic]), fields...)}))
	return s.sent[topic]
}

func (s *source) trade(topic string) int { return s.send(message.Event, topic) }
func (s *source) quote(topic string) int { return s.send(message.Update, topic) }

// flows requires that a new trade and all before it reach each watcher, with no gap notice.
func (s *source) flows(topic string, to ...*watcher) {
	s.t.Helper()
	n := s.trade(topic)
	for _, w := range to {
		w.hasAll(topic, n)
		require.Zero(s.t, w.gaps())
	}
}
