package config

import (
	"errors"
	"fmt"
	"time"
)

// Fanout is the configuration of the fan-out server.
type Fanout struct {
	Bus       Bus        `toml:"bus"`
	Upstream  Upstream   `toml:"upstream"`
	Admin     Admin      `toml:"admin"`
	Listeners []Listener `toml:"listener"`
	Server    Server     `toml:"server"`
	Limits    Limits     `toml:"limits"`
	Users     []User     `toml:"user"`
	Roles     []Role     `toml:"role"`
	JWT       JWT        `toml:"jwt"`
	Audit     Audit      `toml:"audit"`
}

// Server is the [server] table.
type Server struct {
	Topics         []string `toml:"topics"`                        // the patterns taken from the bus
	Hold           []string `toml:"hold"`                          // patterns that are wanted from other sites whether or not a client wants them
	Loops          int      `toml:"loops"`                         // event loops; 0 goes by the number of cores
	Heartbeat      Duration `toml:"heartbeat" zero:"refuse"`       // to an idle client
	Drain          Duration `toml:"drain"`                         // the longest that a shutdown takes
	StaleRetention Duration `toml:"stale_retention" zero:"refuse"` // how long state outlives its publisher
}

// Limits is the [limits] table.
type Limits struct {
	Connections     int      `toml:"connections" zero:"refuse"`
	Subscriptions   int      `toml:"subscriptions" zero:"refuse"` // patterns per client
	TopicsPerClient int      `toml:"topics_per_client" zero:"refuse"`
	CachedTopics    int      `toml:"cached_topics" zero:"refuse"`
	RequestRate     int      `toml:"request_rate" zero:"refuse"` // frames a second from one client
	QueuedPerClient Size     `toml:"queued_per_client" zero:"refuse"`
	QueuedTotal     Size     `toml:"queued_total" zero:"refuse"`
	CachedBytes     Size     `toml:"cached_bytes" zero:"refuse"`
	Handshake       Duration `toml:"handshake" zero:"refuse"`
	ClientSilence   Duration `toml:"client_silence" zero:"refuse"`
	ResumeBytes     Size     `toml:"resume_bytes"` // recent events, kept for clients that come back
	ResumeWindow    Duration `toml:"resume_window"`
	PublishedBytes  Size     `toml:"published_bytes" zero:"refuse"` // the state held for one publishing client
}

// maxLoops is the most event loops that the network library runs.
const maxLoops = 256

// DefaultFanout returns the settings of a server that has no file. Nothing in them reaches beyond loopback.
func DefaultFanout() *Fanout {
	return &Fanout{
		Admin:     Admin{Listen: "127.0.0.1:7780"},
		Listeners: []Listener{{URL: "tcp://127.0.0.1:7700"}, {URL: "ws://127.0.0.1:7708"}},
		Server: Server{
			Topics:         []string{">"},
			Heartbeat:      Duration(time.Second),
			Drain:          Duration(5 * time.Second),
			StaleRetention: Duration(24 * time.Hour),
		},
		Limits: Limits{
			Connections:     50_000,
			Subscriptions:   100_000,
			TopicsPerClient: 2_000_000,
			CachedTopics:    2_000_000,
			RequestRate:     200_000,
			QueuedPerClient: 8 << 20,
			QueuedTotal:     256 << 20,
			CachedBytes:     4 << 30,
			Handshake:       Duration(5 * time.Second),
			ClientSilence:   Duration(30 * time.Second),
			ResumeBytes:     16 << 20,
			ResumeWindow:    Duration(time.Minute),
			PublishedBytes:  64 << 20,
		},
		JWT: JWT{UserClaim: "sub", GroupsClaim: "groups"},
	}
}

// LoadFanout reads a file over the defaults, and checks it without touching the network.
func LoadFanout(path string) (*Fanout, error) {
	c := DefaultFanout()
	if err := load(path, c); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Fanout) check(f *faults) {
	c.Bus.check(f)
	c.Upstream.check(f)
	if len(c.Listeners) == 0 {
		f.add("listener", errors.New("at least one is needed; leave the key out for the default"))
	}
	checkAddresses(f, c.Admin, c.Listeners, streamSchemes)
	c.checkAccess(f)
	checkTopics(f, "server.topics", c.Server.Topics)
	if f.has("upstream") {
		refuseKeys(f, "server", "is for a server on a bus; a relay has upstream.hold", "hold")
	}
	checkPatterns(f, "server.hold", c.Server.Hold)
	if c.Server.Loops > maxLoops {
		f.add("server.loops", fmt.Errorf("must be at most %d", maxLoops))
	}
	if c.Server.Heartbeat > c.Limits.ClientSilence/2 && c.Limits.ClientSilence > 0 {
		path := "limits.client_silence"
		if f.lines[path] == 0 {
			path = "server.heartbeat"
		}
		f.add(path, fmt.Errorf("client_silence (%s) must be at least twice heartbeat (%s), or idle clients would be cut off",
			c.Limits.ClientSilence, c.Server.Heartbeat))
	}
}
