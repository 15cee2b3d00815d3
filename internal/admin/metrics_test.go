package admin

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
)

func TestAnyBytesMayBeALabel(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, site := range []string{"a\xfe", "a\xff", "a\"\n"} {
			NewMetrics(out).Of("site", site).Flag("up", "Whether it is.", true)
		}
	}))
	families, err := registry.Gather()
	require.NoError(t, err)
	require.Len(t, families[0].GetMetric(), 3)
}
