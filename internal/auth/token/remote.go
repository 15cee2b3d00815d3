package token

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"
)

const (
	refreshEvery = 10 * time.Minute // so that a withdrawn key stops working
	fetchPause   = 5 * time.Second  // between fetches, however many unknown keys are named
	fetchTimeout = 3 * time.Second  // within a client's time for its handshake
	maxKeySet    = 1 << 20
)

// ErrNoKeys means that a token may be good, but the key set cannot be fetched now.
var ErrNoKeys = errors.New("the issuer's keys cannot be fetched")

// Remote follows a key set at a URL. While that is down, the last keys stay in use.
type Remote struct {
	fetch  func(context.Context) (Keys, error)
	log    *slog.Logger
	wanted chan struct{} // asks for a fetch
	stop   context.CancelFunc
	done   chan struct{}

	mu      sync.Mutex
	keys    Keys
	failed  bool          // the last fetch did
	resting bool          // no fetch may start yet
	fetched chan struct{} // closed when the next fetch ends
}

// Follow starts to fetch a key set. It calls trust before each fetch.
func Follow(address string, trust func() *tls.Config, log *slog.Logger) *Remote {
	return follow(func(ctx context.Context) (Keys, error) { return fetch(ctx, address, trust()) }, log)
}

func follow(fetch func(context.Context) (Keys, error), log *slog.Logger) *Remote {
	ctx, stop := context.WithCancel(context.Background())
	r := &Remote{fetch: fetch, log: log, stop: stop, wanted: make(chan struct{}, 1), done: make(chan struct{}), fetched: make(chan struct{})}
	go r.run(ctx)
	return r
}

// Close ends the fetching.
func (r *Remote) Close() {
	r.stop()
	<-r.done
}

// KeysFor returns the keys to verify t with. If none fits, it first waits for a fetch, unless there has just been one.
func (r *Remote) KeysFor(ctx context.Context, t Token) (Keys, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.keys.candidates(t) == nil && !r.resting {
		select {
		case r.wanted <- struct{}{}:
		default:
		}
		fetched := r.fetched
		r.mu.Unlock()
		var err error
		select {
		case <-fetched:
		case <-r.done:
			err = ErrNoKeys
		case <-ctx.Done():
			err = ctx.Err()
		}
		if r.mu.Lock(); err != nil {
			return nil, err
		}
	}
	if r.failed && r.keys.candidates(t) == nil {
		return nil, ErrNoKeys
	}
	return r.keys, nil
}

func (r *Remote) run(ctx context.Context) {
	defer close(r.done)
	for {
		keys, err := r.fetch(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			r.log.Warn("cannot fetch the keys at jwt.jwks_url", "error", err)
		}
		r.mu.Lock()
		if r.failed, r.resting = err != nil, true; err == nil {
			r.keys = keys
		}
		close(r.fetched)
		r.fetched = make(chan struct{})
		select {
		case <-r.wanted: // this fetch has answered it
		default:
		}
		r.mu.Unlock()

		wait(ctx, fetchPause, nil)
		r.mu.Lock()
		r.resting = false
		r.mu.Unlock()
		wait(ctx, refreshEvery, r.wanted)
	}
}

func wait(ctx context.Context, d time.Duration, early <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	case <-early:
	}
}

func fetch(ctx context.Context, address string, trust *tls.Config) (Keys, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	client := http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, DisableKeepAlives: true},
		Timeout:   fetchTimeout,
		// Only the configured address is trusted to name keys.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err // without the URL, whose query may hold a secret
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the answer has status %d", response.StatusCode)
	}
	text, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxKeySet))
	if err != nil {
		return nil, err
	}
	keys, err := ParseJWKS(text)
	if err != nil {
		return nil, fmt.Errorf("the answer %w", err)
	}
	return keys, nil
}
