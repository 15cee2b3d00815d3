//go:build unix

package testbed

import (
	"io"
	"net/http"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// Admin is a server's admin listener.
type Admin struct {
	t       testing.TB
	address string
}

// NewAdmin takes its host and port.
func NewAdmin(t testing.TB, address string) Admin { return Admin{t, address} }

// Get fetches a page of the admin listener.
func (a Admin) Get(path string) (status int, body string) {
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + a.address + path)
	require.NoError(a.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(a.t, err)
	return response.StatusCode, string(text)
}

// Metric returns the value of a metric, named with its labels and without its prefix, or 0 if there is none.
func (a Admin) Metric(name string) (value float64) {
	_, page := a.Get("/metrics")
	if found := regexp.MustCompile(`(?m)^spillway_` + regexp.QuoteMeta(name) + ` (.*)$`).FindStringSubmatch(page); found != nil {
		value, _ = strconv.ParseFloat(found[1], 64)
	}
	return value
}

// Await waits for a metric to have a value.
func (a Admin) Await(name string, value float64) {
	a.t.Helper()
	Until(a.t, func() bool { return a.Metric(name) == value })
}
