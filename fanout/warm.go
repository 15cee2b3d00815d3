package fanout

import (
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/cache"
)

// WarmAhead is how many inputs [Engine.Warm] takes at most.
const WarmAhead = 32

// Warm loads what applying some inputs will need. Under load all of that has left the processor's
// cache, and each input would wait for it six times in a row; here the inputs wait together.
func (e *Engine) Warm(inputs []input.Input) {
	var found [WarmAhead]*cache.Topic
	topics := e.cache.Warm(inputs, found[:0])
	var sum uint32
	for _, t := range topics {
		if int(t.Index) < len(e.topics) {
			const perLine, lines = 4, 8
			watchers := e.topics[t.Index].watchers
			for i := 0; i < min(len(watchers), perLine*lines); i += perLine {
				sum += watchers[i].client
			}
		}
	}
	e.warmed = sum
}
