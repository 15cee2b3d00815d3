// Package admin serves a server's health, readiness, metrics and profiles over HTTP.
package admin

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Subject is the server that is being looked at.
type Subject interface {
	prometheus.Collector
	// Health returns why the server should be restarted, or nil.
	Health() error
	// Readiness returns why the server should get no clients, or nil.
	Readiness() error
}

// Readiness is that of a server which closes a channel once its cache has had its first refresh.
func Readiness(stopping bool, ready <-chan struct{}) error {
	if stopping {
		return errors.New("the server is stopping")
	}
	select {
	case <-ready:
		return nil
	default:
		return errors.New("waiting for the first refresh of the cache")
	}
}

// Serve answers on the listener until the returned server is closed.
func Serve(listener net.Listener, subject Subject, log *slog.Logger) *http.Server {
	registry := prometheus.NewRegistry()
	registry.MustRegister(subject, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	mux.Handle("GET /healthz", probe(subject.Health))
	mux.Handle("GET /readyz", probe(subject.Readiness))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)

	server := &http.Server{
		Handler: mux, ReadTimeout: 5 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	go server.Serve(listener) //nolint:errcheck // it retries what can be retried, and returns when closed
	return server
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}
