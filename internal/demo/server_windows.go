package demo

import (
	"errors"
	"log/slog"

	"github.com/spillway/spillway/config"
)

func startServer(*config.Fanout, *slog.Logger) (urls []string, shutdown func(), err error) {
	return nil, nil, errors.New("the demo needs the fan-out server, which runs on Linux and macOS but not on Windows")
}
