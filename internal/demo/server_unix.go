//go:build unix

package demo

import (
	"log/slog"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/server"
)

func startServer(settings *config.Fanout, logger *slog.Logger) (url string, shutdown func(), err error) {
	s, err := server.Start(settings, logger)
	if err != nil {
		return "", nil, err
	}
	<-s.Ready()
	return s.URLs()[0], s.Shutdown, nil
}
