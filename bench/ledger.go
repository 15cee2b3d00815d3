//go:build linux

package main

import (
	"errors"
	"fmt"
	"math/bits"
)

// ledger holds the last sequence that one client has had on each of its topics.
// It finds a topic by its rank in a bitmap, which is small enough to stay in cache.
type ledger struct {
	words []ledgerWord
	last  []uint32
}

type ledgerWord struct {
	topics uint64
	before int // topics in the words before this one
}

func newLedger(topics []int, of int) ledger {
	l := ledger{make([]ledgerWord, of/64+1), make([]uint32, len(topics))}
	for _, topic := range topics {
		l.words[topic/64].topics |= 1 << (topic % 64)
	}
	for i := 1; i < len(l.words); i++ {
		l.words[i].before = l.words[i-1].before + bits.OnesCount64(l.words[i-1].topics)
	}
	return l
}

// entry returns nil for a topic that is not the client's.
func (l *ledger) entry(topic int) *uint32 {
	index, bit := uint(topic)/64, uint64(1)<<(uint(topic)%64)
	if index >= uint(len(l.words)) || l.words[index].topics&bit == 0 {
		return nil
	}
	word := l.words[index]
	return &l.last[word.before+bits.OnesCount64(word.topics&(bit-1))]
}

// follow accepts only the next message of a topic.
func (l *ledger) follow(s stamp) error {
	last := l.entry(s.topic())
	if last == nil || *last+1 != s.seq() {
		return misplaced(s, last)
	}
	*last++
	return nil
}

// advance accepts any later message of a topic, for a client whose state may be merged.
// It returns how many messages this one stands for.
func (l *ledger) advance(s stamp) (covered int, err error) {
	last := l.entry(s.topic())
	if last == nil || *last >= s.seq() {
		return 0, misplaced(s, last)
	}
	covered, *last = int(s.seq()-*last), s.seq()
	return covered, nil
}

func misplaced(s stamp, last *uint32) error {
	switch {
	case s.seq() == 0:
		return errors.New("a client got a body that has no stamp")
	case last == nil:
		return fmt.Errorf("a client got %s, which it did not ask for", topicName(s.topic()))
	}
	return fmt.Errorf("missing or out of order: a client got message %d of %s after message %d", s.seq(), topicName(s.topic()), *last)
}
