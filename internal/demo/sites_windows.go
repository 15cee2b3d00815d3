package demo

import (
	"errors"
	"log/slog"

	"github.com/spillway/spillway/config"
)

func startSites(config.Size, *slog.Logger) (*sites, error) {
	return nil, errors.New("the demo needs the servers, which run on Linux and macOS but not on Windows")
}
