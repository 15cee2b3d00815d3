package auth

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/spillway/spillway/internal/auth/password"
)

const hashTime = 30 * time.Millisecond

// crowd drives a hasher in virtual time. Every user's password is "right".
type crowd struct {
	*hasher
	sync.WaitGroup
	threads int
	hashes  atomic.Int64
}

func withCrowd(t *testing.T, cores int, test func(*testing.T, *crowd)) {
	synctest.Test(t, func(t *testing.T) {
		c := &crowd{hasher: newHasher(cores), threads: 1}
		defer c.close()
		test(t, c)
	})
}

func (c *crowd) try(ctx context.Context, user any, attempt string) (bool, error) {
	name := fmt.Sprint(user)
	return c.check(ctx, name, attempt, &account{name: name, hashText: name, hash: password.Hash{Threads: c.threads, Matches: func(attempt string) bool {
		c.hashes.Add(1)
		time.Sleep(hashTime)
		return attempt == "right"
	}}})
}

func TestARushCostsOneHashForEachDifferentAttempt(t *testing.T) {
	withCrowd(t, 2, func(t *testing.T, c *crowd) {
		for range 2 {
			for i := range 3000 {
				c.Go(func() {
					right, err := c.try(t.Context(), i%5, []string{"right", "wrong"}[i%2])
					assert.NoError(t, err)
					assert.Equal(t, i%2 == 0, right)
				})
			}
			c.Wait()
			assert.EqualValues(t, 10, c.hashes.Load())
		}
	})
}

func TestHashingTakesAtMostHalfOfTheProcessors(t *testing.T) {
	for _, machine := range []struct{ cores, threads, hashesPerSixty int }{{1, 1, 1}, {2, 1, 2}, {2, 4, 1}, {8, 1, 8}, {64, 1, 8}} {
		withCrowd(t, machine.cores, func(t *testing.T, c *crowd) {
			c.threads = machine.threads
			for user := range 100 {
				c.Go(func() { _, _ = c.try(t.Context(), user, "right") })
			}
			time.Sleep(10*2*hashTime - 1)
			assert.EqualValues(t, 10*machine.hashesPerSixty, c.hashes.Load(), machine)
			c.Wait()
		})
	}
}

func TestClientsThatGiveUpAndRetryAllGetIn(t *testing.T) {
	const users = 1000
	withCrowd(t, 1, func(t *testing.T, c *crowd) {
		for user := range users {
			c.Go(func() {
				for right := false; !right; time.Sleep(time.Second) {
					ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
					right, _ = c.try(ctx, user, "right")
					cancel()
				}
			})
		}
		c.Wait()
		assert.EqualValues(t, users, c.hashes.Load(), "no hashing was wasted")
	})
}

func TestAFullQueueIsBusyAndAbandonedWorkIsSkipped(t *testing.T) {
	withCrowd(t, 1, func(t *testing.T, c *crowd) {
		c.Go(func() { _, _ = c.try(t.Context(), "first", "right") })
		synctest.Wait()
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		for user := range maxWaiting {
			_, err := c.try(gone, user, "right")
			assert.ErrorIs(t, err, context.Canceled)
		}
		_, err := c.try(t.Context(), "last", "right")
		assert.ErrorIs(t, err, ErrBusy)

		time.Sleep(time.Second)
		right, _ := c.try(t.Context(), "last", "right")
		assert.True(t, right)
		assert.EqualValues(t, 2, c.hashes.Load())
	})
}
