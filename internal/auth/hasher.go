package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"sync"
	"time"
)

const (
	maxWaiting = 1 << 14 // different attempts; more than a whole floor logging in at once
	maxWorkers = 4       // each holds one hash's memory
	maxWrong   = 1 << 14 // wrong attempts remembered
)

// hasher checks passwords in order of arrival, on at most half of the processors.
// It remembers each outcome, so that a client that comes back costs no hashing.
type hasher struct {
	cores, workers int
	key            []byte // without it, a digest is no help in guessing a password
	queue          chan *attempt
	closed         chan struct{}
	close          func()

	mu      sync.Mutex
	pending map[digest]*attempt
	right   map[string]digest // by user
	wrong   map[digest]bool
}

// digest stands for a user, a password and the hash that it is checked against.
type digest [sha256.Size]byte

type attempt struct {
	digest         digest
	user, password string
	against        *account
	waiters        int // guarded by hasher.mu
	right          bool
	done           chan struct{}
}

func newHasher(cores int) *hasher {
	h := &hasher{
		cores: cores, workers: min(max(cores/2, 1), maxWorkers), key: []byte(rand.Text()),
		queue: make(chan *attempt, maxWaiting), closed: make(chan struct{}),
		pending: map[digest]*attempt{}, right: map[string]digest{}, wrong: map[digest]bool{},
	}
	var running sync.WaitGroup
	for range h.workers {
		running.Go(h.work)
	}
	h.close = sync.OnceFunc(func() {
		close(h.closed)
		running.Wait()
	})
	return h
}

// check reports whether against is the account of user, and password is its password.
func (h *hasher) check(ctx context.Context, user, password string, against *account) (bool, error) {
	mac := hmac.New(sha256.New, h.key)
	fmt.Fprintf(mac, "%q%q%q", user, password, against.hashText)
	a, right, err := h.join(&attempt{digest: digest(mac.Sum(nil)), user: user, password: password, against: against})
	if a == nil {
		return right, err
	}
	select {
	case <-a.done:
		return a.right, nil
	case <-h.closed:
		return false, ErrBusy
	case <-ctx.Done():
		h.mu.Lock()
		defer h.mu.Unlock()
		a.waiters--
		return false, ctx.Err()
	}
}

// join returns the attempt to wait for, or else nil and the outcome.
func (h *hasher) join(a *attempt) (_ *attempt, right bool, _ error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if right = h.right[a.user] == a.digest; right || h.wrong[a.digest] {
		return nil, right, nil
	}
	if h.pending[a.digest] == nil {
		a.done = make(chan struct{})
		select {
		case h.queue <- a:
			h.pending[a.digest] = a
		default:
			return nil, false, ErrBusy
		}
	}
	a = h.pending[a.digest]
	a.waiters++
	return a, false, nil
}

func (h *hasher) work() {
	for {
		select {
		case <-h.closed:
			return
		case a := <-h.queue:
			if h.abandoned(a) {
				continue
			}
			start := time.Now()
			h.finish(a, a.against.hash.Matches(a.password) && a.against.name != "")
			select {
			case <-h.closed:
				return
			case <-time.After(h.rest(time.Since(start), a.against.hash.Threads)):
			}
		}
	}
}

// rest is the pause that keeps the workers' share of the processors to a half.
func (h *hasher) rest(worked time.Duration, threads int) time.Duration {
	busy := min(h.workers*threads, h.cores)
	return worked * time.Duration(2*busy-h.cores) / time.Duration(h.cores)
}

func (h *hasher) abandoned(a *attempt) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if a.waiters == 0 {
		delete(h.pending, a.digest)
	}
	return a.waiters == 0
}

func (h *hasher) finish(a *attempt, right bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.wrong) >= maxWrong {
		clear(h.wrong)
	}
	if a.right = right; right {
		h.right[a.user] = a.digest
	} else {
		h.wrong[a.digest] = true
	}
	delete(h.pending, a.digest)
	close(a.done)
}

func (h *hasher) forget(gone func(user string) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.right, func(user string, _ digest) bool { return gone(user) })
}
