package publisher

import (
	"container/list"
	"fmt"
	"strings"
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/pace"
	"github.com/spillway/spillway/internal/table"
	"github.com/spillway/spillway/message"
)

const (
	// A tombstone or an event topic is remembered this long after its last message.
	idleRetention = time.Hour
	// One step of a long job visits this many topics at most, so that writers wait well under a millisecond.
	stepTopics = 256
)

// topic is what a publisher remembers of one.
type topic struct {
	// last is the envelope that a refresh repeats, without its body. Its kind is Event,
	// Image or Delete, or zero before the first write and after release.
	last  message.Envelope
	value table.Table
	name  string
	group *group

	author  *Author
	memory  int           // as the author last counted it
	parting message.Cause // why the author has ended

	// A group's topics are chained from the newest to the oldest. A released
	// topic keeps its link to the older ones, so that a walk can go on from it.
	newer, older *topic

	idle    *list.Element // in Publisher.idle, unless the topic holds a value
	written time.Duration
}

// newTopic checks a name and returns its topic, which is not yet remembered.
func (p *Publisher) newTopic(a *Author, name string) (*topic, error) {
	if err := message.CheckTopic(name); err != nil {
		return nil, err
	}
	if message.IsSystem(name) {
		return nil, fmt.Errorf("topic %q is under %s, which Spillway keeps for itself", name, message.System)
	}
	return &topic{
		last:   message.Envelope{Topic: []byte(name), Origin: a.Origin, Seq: p.floor},
		author: a, name: strings.Clone(name), group: p.groups[p.settings.Groups.Of(name)],
	}, nil
}

func (p *Publisher) remember(t *topic) {
	t.author.topics[t.name] = t
	p.topicCount++
	if t.older = t.group.newest; t.older != nil {
		t.older.newer = t
	}
	t.group.newest = t
}

// touch puts a topic that has just been written in its place among the idle ones.
func (p *Publisher) touch(t *topic, now time.Duration) {
	t.written = now
	switch holdsValue := t.last.Kind == message.Image; {
	case holdsValue && t.idle != nil:
		p.idle.Remove(t.idle)
		t.idle = nil
	case holdsValue:
	case t.idle != nil:
		p.idle.MoveToBack(t.idle)
	default:
		if t.idle = p.idle.PushBack(t); p.idle.Len() > p.settings.IdleTopics {
			p.Live.Spend(p.releaseOldest(now), now)
		}
	}
}

func (p *Publisher) releaseDeadline(now time.Duration) time.Duration {
	if len(p.parting) > 0 {
		return p.refreshBudget.ResumeAt(now)
	}
	oldest := p.idle.Front()
	if oldest == nil {
		return pace.Never
	}
	return max(oldest.Value.(*topic).written+idleRetention, p.refreshBudget.ResumeAt(now))
}

func (p *Publisher) releaseIdle(now time.Duration) {
	for step := 0; step < stepTopics && p.releaseDeadline(now) <= now; step++ {
		if len(p.parting) > 0 {
			p.refreshBudget.Spend(p.releaseParting(now), now)
		} else {
			p.refreshBudget.Spend(p.releaseOldest(now), now)
		}
	}
}

func (p *Publisher) releaseOldest(now time.Duration) (cost int) {
	return p.release(p.idle.Front().Value.(*topic), now)
}

func (p *Publisher) release(t *topic, now time.Duration) (cost int) {
	if t.idle != nil {
		p.idle.Remove(t.idle)
	}
	p.block = t.last.Append(append(p.block[:0], block.Release))
	p.floor, t.last.Kind = max(p.floor, t.last.Seq), 0
	delete(t.author.topics, t.name)
	t.author.recount(t)
	p.topicCount--
	if t.older != nil {
		t.older.newer = t.newer
	}
	if t.newer != nil {
		t.newer.older = t.older
	} else {
		t.group.newest = t.older
	}
	t.newer = nil
	return t.group.Append(p.block, now)
}
