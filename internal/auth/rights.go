package auth

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/fanout"
)

// rightsCache builds the rights for each set of roles once, and gives equal rules one value.
type rightsCache struct {
	roles   map[string]config.Rules
	byRoles sync.Map  // a user's own rules and the names of its roles, to *Rights
	byRules *sync.Map // combined rules, to *Rights
	earlier *sync.Map // byRules before the last reload
}

// next returns the cache for new roles.
func (c *rightsCache) next(roles []config.Role) *rightsCache {
	next := &rightsCache{roles: map[string]config.Rules{}, byRules: &sync.Map{}, earlier: cmp.Or(c.byRules, &sync.Map{})}
	for _, role := range roles {
		next.roles[role.Name] = role.Rules
	}
	return next
}

func (c *rightsCache) get(own config.Rules, roles []string) *Rights {
	roles = set(slices.Clone(roles))
	return remember(&c.byRoles, spell(own)+strings.Join(roles, "\n"), func() *Rights {
		rules := c.combine(own, roles)
		key := spell(rules)
		return remember(c.byRules, key, func() *Rights {
			return remember(c.earlier, key, func() *Rights { return build(rules) })
		})
	})
}

func remember(cache *sync.Map, key string, build func() *Rights) *Rights {
	rights, ok := cache.Load(key)
	if !ok {
		rights, _ = cache.LoadOrStore(key, build())
	}
	return rights.(*Rights)
}

// spell gives different rules different text.
func spell(rules config.Rules) string { return fmt.Sprintf("%#v", rules) }

// combine adds up the patterns. A user's own limit stands; otherwise the highest that a role states does.
func (c *rightsCache) combine(own config.Rules, roles []string) config.Rules {
	var all config.Rules
	add := func(r config.Rules) {
		all.Subscribe, all.DenySubscribe = append(all.Subscribe, r.Subscribe...), append(all.DenySubscribe, r.DenySubscribe...)
		all.Publish, all.DenyPublish = append(all.Publish, r.Publish...), append(all.DenyPublish, r.DenyPublish...)
		all.MaxRate, all.PublishRate = max(all.MaxRate, r.MaxRate), max(all.PublishRate, r.PublishRate)
		all.Bandwidth, all.Logins = max(all.Bandwidth, r.Bandwidth), max(all.Logins, r.Logins)
		all.Relay = all.Relay || r.Relay
	}
	add(own)
	for _, role := range roles {
		add(c.roles[role])
	}
	return config.Rules{
		Subscribe: set(all.Subscribe), DenySubscribe: set(all.DenySubscribe), Publish: set(all.Publish), DenyPublish: set(all.DenyPublish),
		MaxRate: cmp.Or(own.MaxRate, all.MaxRate), PublishRate: cmp.Or(own.PublishRate, all.PublishRate),
		Bandwidth: cmp.Or(own.Bandwidth, all.Bandwidth), Logins: cmp.Or(own.Logins, all.Logins), Relay: all.Relay,
	}
}

func set(list []string) []string {
	slices.Sort(list)
	return slices.Compact(list)
}

func build(r config.Rules) *Rights {
	return &Rights{
		Subscribe: fanout.NewRules(r.Subscribe, r.DenySubscribe), Publish: fanout.NewRules(r.Publish, r.DenyPublish),
		MaxRate: r.MaxRate, PublishRate: r.PublishRate, Logins: r.Logins, Bandwidth: int64(r.Bandwidth), Relay: r.Relay,
	}
}
