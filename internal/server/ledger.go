//go:build unix

package server

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/audit"
)

const (
	usageInterval = 5 * time.Minute
	givenBatch    = 1000
)

// ledger gathers what a connection is given, for the audit log.
type ledger struct {
	number    uint64
	given     map[string][]string // topics by the pattern that allows them
	nextUsage time.Time
}

func (c *connection) record(r audit.Record) {
	log := c.shard.server.audit
	if log == nil {
		return
	}
	r.Time, r.User, r.Method, r.Address = time.Now(), cmp.Or(c.identity.User, r.User), c.identity.Method, c.conn.Remote()
	if c.ledger != nil {
		r.Connection = c.ledger.number
	}
	log.Write(r)
}

func (c *connection) openLedger() {
	if c.shard.server.audit == nil {
		return
	}
	// The number is random, so that it is unique among the logs of several servers. JSON readers keep 53 bits.
	c.ledger = &ledger{number: 1 + rand.Uint64N(1<<53-1), nextUsage: time.Now().Add(usageInterval)}
	c.record(audit.Record{Event: audit.Login, Text: c.Name})
	c.Client.Meter(c.noteGiven, func(topic string) { c.record(audit.Record{Event: audit.Revoked, Topics: []string{topic}}) })
}

func (c *connection) noteGiven(rule, topic string) {
	l := c.ledger
	if l.given == nil {
		l.given = map[string][]string{}
	}
	if l.given[rule] = append(l.given[rule], topic); len(l.given[rule]) >= givenBatch {
		c.recordGiven()
	}
}

func (c *connection) recordGiven() {
	for _, rule := range slices.Sorted(maps.Keys(c.ledger.given)) {
		c.record(audit.Record{Event: audit.Given, Pattern: rule, Topics: c.ledger.given[rule]})
	}
	c.ledger.given = nil
}

func (c *connection) recordUsage() {
	usage := c.Client.Usage()
	for _, rule := range slices.Sorted(maps.Keys(usage)) {
		c.record(audit.Record{Event: audit.Usage, Pattern: rule, Messages: usage[rule]})
	}
}

func (c *connection) tickLedger(now time.Time) {
	if c.ledger == nil || c.Client == nil {
		return
	}
	if c.ledger.given != nil {
		c.recordGiven()
	}
	if now.After(c.ledger.nextUsage) {
		c.ledger.nextUsage = now.Add(usageInterval)
		c.recordUsage()
	}
}

func (c *connection) closeLedger() {
	if c.ledger != nil {
		c.Client.Settle()
		c.recordGiven()
		c.recordUsage()
		c.record(audit.Record{Event: audit.Logout})
	}
}
