package token

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/internal/testissuer"
)

func TestKeysAreFetchedAtABoundedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := testissuer.New(t, "1"), testissuer.New(t, "2")
		var serving atomic.Pointer[testissuer.Issuer]
		var fetches atomic.Int64
		serving.Store(&first)
		remote := follow(func(context.Context) (Keys, error) {
			fetches.Add(1)
			time.Sleep(time.Millisecond)
			if issuer := serving.Load(); issuer != nil {
				return ParseJWKS(issuer.KeySet())
			}
			return nil, errors.New("down")
		}, slog.New(slog.DiscardHandler))
		defer remote.Close()
		logIn := func(issuer testissuer.Issuer) error {
			parsed := must(Parse(issuer.Token("ann", nil)))
			keys, err := remote.KeysFor(t.Context(), parsed)
			if err == nil {
				_, err = parsed.Verify(keys, plain, time.Now())
			}
			return err
		}
		require.NoError(t, logIn(first))

		serving.Store(&second)
		assert.ErrorContains(t, logIn(second), "not signed by a key", "there has just been a fetch")
		time.Sleep(2 * fetchPause)
		var crowd sync.WaitGroup
		for range 100 {
			crowd.Go(func() { assert.NoError(t, logIn(second)) })
		}
		crowd.Wait()
		assert.EqualValues(t, 2, fetches.Load())

		serving.Store(nil)
		time.Sleep(2 * fetchPause)
		assert.ErrorIs(t, logIn(first), ErrNoKeys)
		assert.NoError(t, logIn(second), "the last keys stay in use")

		serving.Store(&first)
		time.Sleep(refreshEvery + 2*fetchPause)
		assert.Error(t, logIn(second), "a withdrawn key goes without anyone asking")
	})
}

func TestFetching(t *testing.T) {
	issuer := testissuer.New(t, "1")
	pages := http.NewServeMux()
	pages.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(issuer.KeySet()) })
	pages.HandleFunc("/huge", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, maxKeySet+1)) })
	pages.Handle("/moved", http.RedirectHandler("/keys", http.StatusFound))
	server := httptest.NewTLSServer(pages)
	defer server.Close()
	trust := &tls.Config{RootCAs: x509.NewCertPool()}

	_, err := fetch(t.Context(), server.URL+"/keys?key=hunter2", trust)
	require.ErrorContains(t, err, "unknown authority")
	assert.NotContains(t, err.Error(), "hunter2")

	trust.RootCAs.AddCert(server.Certificate())
	assert.Len(t, must(fetch(t.Context(), server.URL+"/keys", trust)), 1)
	for path, want := range map[string]string{"/huge": "too large", "/moved": "status 302", "/absent": "status 404"} {
		_, err := fetch(t.Context(), server.URL+path, trust)
		assert.ErrorContains(t, err, want)
	}
}
