//go:build unix

package server

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/audit"
)

const (
	usageInterval     = 5 * time.Minute
	refusalsPerSecond = 100
	givenBatch        = 1000
)

// ledger gathers what a connection is given, for the audit log.
type ledger struct {
	number    uint64
	given     map[string][]string // topics by the pattern that allows them
	nextUsage time.Time

	// Messages that were denied share a record each second, or a client could fill the disk.
	denied     audit.Record
	nextDenied time.Time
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

func (c *connection) noteDenied(why string) {
	if l := c.ledger; l != nil {
		l.denied = audit.Record{Event: audit.PublishDenied, Text: cmp.Or(l.denied.Text, why), Messages: l.denied.Messages + 1}
		c.tickLedger(time.Now())
	}
}

func (c *connection) recordDenied(now time.Time) {
	if l := c.ledger; l.denied.Messages > 0 {
		c.record(l.denied)
		l.denied, l.nextDenied = audit.Record{}, now.Add(time.Second)
	}
}

// recordRefusal keeps those who cannot log in from filling the disk. A record counts the refusals that it stands for.
func (c *connection) recordRefusal(user, why string) {
	server := c.shard.server
	if server.unrecorded.Add(1); server.refusalRecords.Allow() {
		c.record(audit.Record{Event: audit.Refused, User: fmt.Sprintf("%.200s", user), Text: why, Messages: server.unrecorded.Swap(0)})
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
	if now.After(c.ledger.nextDenied) {
		c.recordDenied(now)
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
		c.recordDenied(time.Now())
		c.record(audit.Record{Event: audit.Logout})
	}
}
