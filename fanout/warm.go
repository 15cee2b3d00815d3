package fanout

import (
	"time"

	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/cache"
)

// RunLength is how many inputs [Engine.ApplyRun] takes at most.
const RunLength = 32

// ApplyRun is [Engine.Apply] for several inputs. Under load all that they need has left the processor's cache, and each
// would wait for it six times in a row; here they wait together. Topics, unless nil, has a guess or nil for each, and is corrected.
func (e *Engine) ApplyRun(inputs []input.Input, topics []*cache.Topic, now time.Time, refused func(input.Input, error)) {
	var found [RunLength]*cache.Topic
	if topics == nil {
		topics = found[:len(inputs)]
	}
	e.warm(inputs, topics)
	for i, in := range inputs {
		e.cache.Expect(topics[i])
		if err := e.Apply(in, now); err != nil {
			refused(in, err)
		}
	}
}

func (e *Engine) warm(inputs []input.Input, topics []*cache.Topic) {
	e.cache.Warm(inputs, topics)
	var sum uint32
	for _, t := range topics {
		if t != nil && int(t.Index) < len(e.topics) {
			const perLine, lines = 4, 8
			own := &e.topics[t.Index]
			sum += uint32(own.newest)
			for i := 0; i < min(len(own.watchers), perLine*lines); i += perLine {
				sum += own.watchers[i].client
			}
		}
	}
	e.warmed = sum
}
