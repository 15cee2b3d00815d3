package trie

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/spillway/spillway/message"
)

func randomName(random *rand.Rand, wildcards bool) string {
	segments := make([]string, 1+random.IntN(3))
	for i := range segments {
		choices := []string{"a", "b", message.System, message.Inbox}
		if wildcards {
			if choices = append(choices, "*"); i == len(segments)-1 {
				choices = append(choices, ">")
			}
		}
		segments[i] = choices[random.IntN(len(choices))]
	}
	return strings.Join(segments, ".")
}

func TestSearchesAgreeWithMatchingEveryName(t *testing.T) {
	for _, holdsPatterns := range []bool{false, true} {
		random := rand.New(rand.NewPCG(1, 2))
		var trie Trie[string]
		held := map[string]bool{}
		for range 3000 {
			if name := randomName(random, holdsPatterns); random.IntN(2) == 0 {
				trie.Put(name, name)
				held[name] = true
				require.Equal(t, name, trie.Get(name))
			} else {
				trie.Delete(name)
				delete(held, name)
				require.Empty(t, trie.Get(name))
			}
			var want, got []string
			query, found := randomName(random, !holdsPatterns), func(name string) { got = append(got, name) }
			for name := range held {
				if holdsPatterns && message.Match(name, query) || !holdsPatterns && message.Match(query, name) {
					want = append(want, name)
				}
			}
			if holdsPatterns {
				trie.Matching(query, found)
			} else {
				trie.Under(query, found)
			}
			require.ElementsMatch(t, want, got, query)
		}
		for name := range held {
			trie.Delete(name)
		}
		require.Zero(t, trie, "nodes are left behind")
	}
}
