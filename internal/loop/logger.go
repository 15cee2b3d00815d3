//go:build unix

package loop

import (
	"fmt"
	"log/slog"
)

// logger passes gnet's warnings on. Its own logger would write to standard output.
type logger struct{ log *slog.Logger }

func (logger) Debugf(string, ...any) {}
func (logger) Infof(string, ...any)  {}

func (l logger) Warnf(format string, args ...any) {
	l.log.Warn("event loop", "detail", fmt.Sprintf(format, args...))
}

func (l logger) Errorf(format string, args ...any) {
	l.log.Error("event loop", "detail", fmt.Sprintf(format, args...))
}

func (l logger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
