//go:build unix

package links

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"slices"
	"time"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/wan"
)

// Plan is a gateway's settings with the files that they name. It never changes.
type Plan struct {
	settings *config.Gateway
	entries  []entry
	secure   []*tls.Config // of each listener, or nil
}

// entry is one [[link]].
type entry struct {
	config.Link
	secret string
	secure *tls.Config // for dialling, or nil
}

// NewPlan reads the links' files. It is given each listener's TLS settings, which say whose certificates log in.
func NewPlan(settings *config.Gateway, secure []*tls.Config) (*Plan, error) {
	p := &Plan{settings: settings, secure: secure}
	for _, link := range settings.Links {
		secret, secretErr := link.Secret()
		secure, secureErr := link.TLS()
		if err := cmp.Or(secretErr, secureErr); err != nil {
			return nil, fmt.Errorf("link to %s: %w", cmp.Or(link.Site, link.URL), err)
		}
		p.entries = append(p.entries, entry{link, secret, secure})
	}
	return p, nil
}

func (p *Plan) machine(site string) wan.Config {
	own, limits := p.settings.Site, p.settings.Limits
	return wan.Config{
		Site: site, Topics: own.Topics, Window: int64(own.Window), Silence: time.Duration(own.Silence),
		Cache:    cache.Config{Topics: limits.CachedTopics, Bytes: int64(limits.CachedBytes), StaleRetention: time.Duration(own.StaleRetention)},
		Patterns: limits.Patterns, Expected: p.sites(), Dials: p.settings.Dials(),
	}
}

// sites returns those that entries name.
func (p *Plan) sites() (names []string) {
	for _, e := range p.entries {
		if e.Site != "" && !slices.Contains(names, e.Site) {
			names = append(names, e.Site)
		}
	}
	return names
}

var compressions = map[string]wan.Compression{
	"": wan.CompressAuto, config.CompressionAuto: wan.CompressAuto, config.CompressionOn: wan.CompressAlways, config.CompressionOff: wan.CompressNever,
}

func (e entry) terms() wan.Terms {
	return wan.Terms{
		Site: e.Site, Export: e.Export, Import: e.Import, Push: e.Push,
		Bandwidth: int64(e.Bandwidth), EveryTick: e.EveryTick, Compression: compressions[e.Compression], Cost: max(e.Cost, 1),
	}
}
