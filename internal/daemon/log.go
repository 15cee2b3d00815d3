package daemon

import (
	"log/slog"
	"sync"

	"golang.org/x/time/rate"
)

// Traffic can cause ten lines of one kind at once, and one a second after that.
const (
	logBurst = 10
	logRate  = 1
)

// NoisyLog is for the lines that traffic can cause.
type NoisyLog struct {
	log   *slog.Logger
	mutex sync.Mutex
	kinds map[string]*logKind
}

type logKind struct {
	limiter *rate.Limiter
	skipped int
}

// NewNoisyLog returns one that writes to log.
func NewNoisyLog(log *slog.Logger) *NoisyLog {
	return &NoisyLog{log: log, kinds: map[string]*logKind{}}
}

// Warn writes a line unless there have been too many with the same text, which must be one of few.
func (l *NoisyLog) Warn(text string, attributes ...any) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	kind := l.kinds[text]
	if kind == nil {
		kind = &logKind{limiter: rate.NewLimiter(logRate, logBurst)}
		l.kinds[text] = kind
	}
	if !kind.limiter.Allow() {
		kind.skipped++
		return
	}
	if kind.skipped > 0 {
		attributes, kind.skipped = append(attributes, "lines_skipped", kind.skipped), 0
	}
	l.log.Warn(text, attributes...)
}
