package demo

import (
	"slices"

	"github.com/spillway/spillway/config"
)

// DefaultBandwidth is a small part of what the made-up market needs, and ample for its trades.
const DefaultBandwidth config.Size = 32_000

// sites are two buses that no other program is using. Each has a server, and a pair of gateways links them.
type sites struct {
	bus         config.Bus   // of the first site, which has the feed
	url, farURL string       // of the servers
	page        string       // of the first site's price board
	widen       func() error // lifts the link's limit on bandwidth
	stops       []func()
}

func (s *sites) shutdown() {
	for _, stop := range slices.Backward(s.stops) {
		stop()
	}
}
