package daemon

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/spillway/spillway/internal/admin"
	"github.com/spillway/spillway/internal/stream"
)

// NewRefusals returns the count of refusals, whose one label is the reason.
func NewRefusals() *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: admin.Prefix + "refusals_total", Help: "Connections and subscriptions refused, by limit or fault.",
	}, []string{"reason"})
}

// Farewell words a listener's refusal in the stream protocol.
func Farewell(reason string) []byte {
	return stream.AppendGoodbye(nil, stream.Reason{Code: stream.CodeMalformed, Text: reason})
}
