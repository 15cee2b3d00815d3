//go:build unix

package gateway_test

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/gateway"
	"github.com/spillway/spillway/internal/testbed"
	"github.com/spillway/spillway/message"
)

func TestExportImportAndPush(t *testing.T) {
	t.Parallel()
	a, b := newSite(t, "a"), newSite(t, "b")
	atB := b.gateway(admit("a", "export = ['md.>', 'news']", "import = []", "push = ['news']")).reaches()
	atA := a.gateway(dial(atB.url, "import = ['*.X', 'news']")).reaches("b")
	feed := b.source()
	for _, topic := range []string{"md.Y", "risk.X", "md.X", "news"} {
		feed.quote(topic)
	}
	atA.Await(of("b", "site_topics"), 1) // pushed, before anyone wants it

	a.source().quote("home")
	atHome, far := b.watch(">"), a.watch(">")
	far.sees("md.X", 1)
	far.sees("news", 1)
	assert.Equal(t, []bool{false, false, false}, []bool{far.has("md.Y"), far.has("risk.X"), atHome.has("home")})
	assert.Zero(t, atA.Metric(of("b", "link_sent_messages_total")))
}

func TestRequestsAndRepliesCrossSites(t *testing.T) {
	t.Parallel()
	a, b := newSite(t, "a"), newSite(t, "b")
	atB := b.gateway()
	a.gateway(dial(atB.url)).reaches("b")
	atB.reaches("a")
	answers := b.Publisher()
	b.subscribe(func(d *message.Delivery) {
		if to, asked := d.Extensions.Get(message.TagReplyTo); asked {
			assert.NoError(t, answers.Event(to, d.Fields))
		}
	}, "quotes.ask")

	const inbox = message.Inbox + ".desk.1"
	replies := a.watch(inbox)
	request := &message.Message{Topic: "quotes.ask", Kind: message.Event, Fields: testbed.Number("n", 1)}
	onBus := *request
	onBus.Extensions = request.Extensions.With(message.TagReplyTo, inbox)
	require.NoError(t, a.Publisher().Publish(&onBus))
	replies.hasAll(inbox, 1)

	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	reply, err := a.Server().Dial(client.Options{}).Request(ctx, request)
	require.NoError(t, err)
	assert.Equal(t, request.Fields, reply.Fields)
}

func TestAFanoutWantsWhatItsClientsDoAndWhatItHolds(t *testing.T) {
	t.Parallel()
	a, b := newSite(t, "a"), newSite(t, "b")
	atB := b.gateway().reaches()
	atA := a.gateway(dial(atB.url)).reaches("b")
	feed := b.source()
	for _, topic := range []string{"unwanted", "asked", "held"} {
		feed.quote(topic)
	}
	a.Settings.Server.Hold = []string{"held"}
	server := a.Server()
	server.Await("cache_topics", 1)
	testbed.Subscribe(t, server.Dial(client.Options{}), "asked").Expect(`image asked {"n":1}`, "snapshot-end")
	assert.Equal(t, 2.0, atA.Metric(of("b", "site_topics")))
}

func TestAGatewayThatStopsHandsOverAndSaysGoodbye(t *testing.T) {
	t.Parallel()
	a, b := newSite(t, "a"), newSite(t, "b")
	atB := b.gateway().reaches()
	first := a.gateway(dial(atB.url)).reaches("b")
	feed, w := b.source(), a.watch("trades.>")
	feed.flows("trades.X", w)
	second := a.gateway(dial(atB.url)).reaches("b")
	atB.Await(of("a", "link_connections"), 2)
	if second.Metric(of("b", "site_forwarding")) == 1 {
		first, second = second, first
	}
	go first.Shutdown()
	for afterwards := 0; afterwards < 50; afterwards += int(second.Metric(of("b", "site_forwarding"))) {
		feed.flows("trades.X", w)
	}
	atB.logs("link down.*the peer says")
	assert.Error(t, first.Readiness())
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	a, b := newSite(t, `a "1"`), newSite(t, "b")
	atB := b.gateway(admit("absent")).reaches()
	proxy := testbed.NewProxy(t, atB.url)
	atA := a.gateway(dial(proxy.URL)).reaches("b")
	feed, w := b.source(), a.watch("trades.>")
	for range 10 {
		feed.flows("trades.X", w)
	}
	for metric, want := range map[string]float64{"link_up": 1, "link_sent_messages_total": 10, "link_export_patterns": 1, "link_import_patterns": 0, "link_lost_total": 0} {
		assert.Equal(t, want, atB.Metric(of(a.name, metric)), metric)
	}
	for metric, want := range map[string]float64{"link_received_messages_total": 10, "link_import_patterns": 1, "site_forwarding": 1} {
		assert.Equal(t, want, atA.Metric(of("b", metric)), metric)
	}
	for _, metric := range []string{of(a.name, "link_round_trip_seconds"), of(a.name, "link_received_wire_bytes_total"), "window_bytes", "bus_messages_total"} {
		atB.exceeds(metric, 0)
	}
	atA.Await("interest_patterns", 1)
	status, page := atB.Get("/metrics")
	require.Equal(t, http.StatusOK, status, page)
	assert.Contains(t, page, of("absent", "link_up")+" 0")
	problems, err := promlint.New(strings.NewReader(page)).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)

	bytes := atB.Metric(of(a.name, "link_sent_bytes_total"))
	proxy.Cut()
	atB.Await(of(a.name, "link_up"), 0)
	atA.Await(of("b", "site_reachable"), 0)
	for _, path := range []string{"/healthz", "/readyz"} {
		status, _ := atA.Get(path)
		assert.Equal(t, http.StatusOK, status, "a peer that is down does not fail %s", path)
	}
	assert.Equal(t, 10.0, atB.Metric(of(a.name, "link_sent_messages_total")))
	proxy.Mend()
	feed.flows("trades.X", w)
	assert.Equal(t, 11.0, atB.Metric(of(a.name, "link_sent_messages_total")))
	assert.Greater(t, atB.Metric(of(a.name, "link_sent_bytes_total")), bytes)
}

func TestASiteIsNamedAfterItsBus(t *testing.T) {
	t.Parallel()
	unnamed := func(s *site, lines ...string) *node {
		settings, err := s.load(lines...)
		require.NoError(t, err)
		settings.Site.Name = ""
		return s.start(settings)
	}
	a, b := newSite(t, "a"), newSite(t, "b")
	first, second := unnamed(a), unnamed(a)
	assert.Equal(t, first.Links().Site(), second.Links().Site())
	unnamed(b, dial(first.url)).reaches(first.Links().Site())
	first.reaches()
	w := b.watch("trades.>")
	a.source().flows("trades.X", w)
}

func TestAFailedStartLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	running := newSite(t, "a").gateway()
	for want, spoil := range map[string]func(*config.Gateway){
		"listener: ":           func(c *config.Gateway) { c.Listeners = append(c.Listeners, config.Listener{URL: running.url}) },
		"admin: ":              func(c *config.Gateway) { c.Admin.Listen = running.AdminAddress() },
		"no network interface": func(c *config.Gateway) { c.Bus.Interface = "missing0" },
	} {
		settings, err := running.site.load()
		require.NoError(t, err)
		spoil(settings)
		_, err = gateway.Start(settings, slog.New(slog.DiscardHandler))
		assert.ErrorContains(t, err, want)
	}
}
