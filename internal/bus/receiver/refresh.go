package receiver

import (
	"time"

	"github.com/spillway/spillway/internal/bus/block"
	"github.com/spillway/spillway/internal/bus/input"
	"github.com/spillway/spillway/internal/bus/mold"
	"github.com/spillway/spillway/internal/bus/pace"
)

// The only answer to a refresh request is the start mark, which may wait behind a long refresh.
const longestRefreshRetry = 200 * time.Millisecond

type refreshState struct {
	retry   pace.Backoff // runs until a start mark comes
	running bool         // between the marks of a refresh that covers the receiver's patterns
	owed    bool         // a refresh that was wanted has not ended yet
}

func (s *session) wantRefresh(delay time.Duration) {
	if s.id[0] == mold.Gateway {
		return
	}
	s.refresh.owed = true
	s.refresh.retry.Start(s.r.now+delay, firstRetry)
	s.r.wake(s.refresh.retry.Due)
}

func (s *session) askForRefresh() {
	// A refresh comes in the stream, so it is of no use while that is not heard, or has ended.
	if s.refresh.retry.Fire(s.r.now, longestRefreshRetry) && !s.quiet() && !s.ending {
		s.send(block.Refresh{From: s.next, Patterns: s.r.patterns}.Append(nil))
	}
	s.r.wake(s.refresh.retry.Due)
}

func (s *session) refreshStarted(payload []byte) error {
	patterns, err := block.DecodePatterns(payload)
	if s.refresh.running = patterns.Cover(s.r.patterns); s.refresh.running {
		s.refresh.retry = pace.Stopped()
		s.yield(input.RefreshStart, nil)
	}
	return err
}

func (s *session) refreshEnded() {
	if s.refresh.running {
		s.refresh.running, s.refresh.owed = false, s.refresh.retry.Due != pace.Never
		s.yield(input.RefreshEnd, nil)
	}
}
