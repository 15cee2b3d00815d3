package fanout

import (
	"maps"

	"github.com/spillway/spillway/internal/cache"
	"github.com/spillway/spillway/internal/trie"
	"github.com/spillway/spillway/message"
)

// afar is what an engine on a bus knows of the patterns that gateways bring from other sites.
type afar struct {
	supply    cache.Supply      // as snapshots last saw it
	wildcards trie.Trie[string] // among the demands
	dropped   trie.Trie[moment] // patterns that a gateway has lately stopped bringing
	drops     map[string]moment
	forgotten moment // the last drop that is no longer among them
}

func (a *afar) index(pattern string, demanded bool) {
	switch {
	case !message.HasWildcard(pattern):
	case demanded:
		a.wildcards.Put(pattern, pattern)
	default:
		a.wildcards.Delete(pattern)
	}
}

func (e *Engine) owed(topic string, order uint64) (owed bool) {
	consider := func(pattern string) {
		d, demanded := e.demands[pattern]
		owed = owed || demanded && d.order <= order
	}
	consider(topic)
	e.afar.wildcards.Matching(topic, consider)
	return owed
}

// supplyAfar does not wait for an inbox, which has no state.
func (e *Engine) supplyAfar(patterns []string) (answered, complete bool) {
	supply := e.cache.Supply()
	answered, complete = true, true
	for _, pattern := range patterns {
		if !message.IsReserved(pattern) {
			answered = answered && (!supply.Sites || e.demands[pattern].order <= supply.Answered)
			complete = answered && supply.Complete
		}
	}
	return answered, complete
}

// noteResumed is for patterns that some server has wanted without a break, though this one may only just have asked.
func (e *Engine) noteResumed(patterns []string) {
	for _, pattern := range e.suppliable(patterns) {
		d := e.demands[pattern]
		d.resumed = true
		e.demands[pattern] = d
	}
}

// applyDrop notes that other sites' events under a pattern stop coming here.
func (e *Engine) applyDrop(pattern string) {
	a := &e.afar
	setIn(&a.drops, pattern, e.moment())
	a.dropped.Put(pattern, e.moment())
	if !message.HasWildcard(pattern) {
		e.breakPromise(pattern)
		return
	}
	for demanded, d := range e.demands {
		if d.resumed && message.Overlap(pattern, demanded) {
			e.breakPromise(demanded)
		}
	}
}

// breakPromise tells of a drop that has crossed a returning client's order on its way to the gateway.
func (e *Engine) breakPromise(pattern string) {
	if d := e.demands[pattern]; d.resumed && d.order > e.cache.Supply().Answered {
		d.resumed = false
		e.demands[pattern] = d
		(*intake)(e).Gap([]string{pattern}, message.LinkLoss)
	}
}

func (a *afar) droppedAt(pattern string) moment {
	last := a.forgotten
	a.dropped.Matching(pattern, last.raise)

	return last
}

// expireDrops forgets those that are older than the history may be.
func (e *Engine) expireDrops() {
	a, before := &e.afar, e.moment().time-int64(e.config.ResumeWindow)
	maps.DeleteFunc(a.drops, func(pattern string, m moment) bool {
		if m.time < before {
			a.dropped.Delete(pattern)
			a.forgotten.raise(m)
		}
		return m.time < before
	})
}
