//go:build unix

package demo

import (
	"log/slog"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/server"
)

func startServer(settings *config.Fanout, logger *slog.Logger) (urls []string, shutdown func(), err error) {
	s, err := server.Start(settings, logger)
	if err != nil {
		return nil, nil, err
	}
	<-s.Ready()
	return s.URLs(), s.Shutdown, nil
}
