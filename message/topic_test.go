package message

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCheckTopicAndPattern(t *testing.T) {
	for _, c := range []struct{ name, asTopic, asPattern string }{
		{"md.xnas.AAPL", "", ""},
		{"цена.€.EUR%2FUSD", "", ""},
		{strings.Repeat("x", MaxTopic), "", ""},
		{strings.Repeat("x", MaxTopic+1), "has 256 bytes; the limit is 255", "has 256 bytes; the limit is 255"},
		{"", "empty segment", "empty segment"},
		{"a..b", "empty segment", "empty segment"},
		{"a.", "empty segment", "empty segment"},
		{"*.a.>", "only a pattern may have", ""},
		{"a.>.b", "only a pattern may have", "misplaced wildcard"},
		{"md.AA*", "only a pattern may have", "misplaced wildcard"},
		{"BRK B", "write it as %20", "write it as %20"},
		{"a\x1b[2J", `"a\x1b[2J" has the character '\x1b'`, "write it as %1B"},
		{"a\xff", "not UTF-8", "not UTF-8"},
	} {
		for want, err := range map[*string]error{&c.asTopic: CheckTopic(c.name), &c.asPattern: CheckPattern(c.name)} {
			if *want == "" {
				assert.NoError(t, err, c.name)
			} else {
				assert.ErrorContains(t, err, *want, c.name)
			}
		}
	}
}

// allNames returns every valid name of the segments, up to a length.
func allNames(length int, segments ...string) []string {
	all := slices.Clone(segments)
	for i := 0; strings.Count(all[i], ".") < length-1; i++ {
		for _, segment := range segments {
			all = append(all, all[i]+"."+segment)
		}
	}
	return slices.DeleteFunc(all, func(name string) bool { return CheckPattern(name) != nil })
}

func TestMatchAndOverlapAgainstRegularExpressions(t *testing.T) {
	// The topics are longer than the patterns and have a segment that no pattern names, so they tell any two patterns apart.
	topics, patterns := allNames(4, "a", "ab", "other", System), allNames(3, "a", "ab", System, "*", ">")
	matched := map[string][]bool{}
	for _, pattern := range patterns {
		model := regexp.MustCompile("^" + strings.NewReplacer(".", `\.`, "*", `[^.]+`, ">", `.+`).Replace(pattern) + "$")
		for _, topic := range topics {
			want := model.MatchString(topic) && (!strings.HasPrefix(topic, System) || strings.HasPrefix(pattern, System))
			require.Equal(t, want, Match(pattern, topic), "%s matches %s", pattern, topic)
			matched[pattern] = append(matched[pattern], want)
		}
	}
	for _, a := range patterns {
		for _, b := range patterns {
			overlap, covers := false, true
			for i := range topics {
				overlap = overlap || matched[a][i] && matched[b][i]
				covers = covers && (matched[a][i] || !matched[b][i])
			}
			require.Equal(t, overlap, Overlap(a, b), "%s overlaps %s", a, b)
			require.Equal(t, covers, Match(a, b), "%s covers %s", a, b)
		}
	}
}

func checkEscape(t *testing.T, text string) {
	segment := Escape(text)
	require.NoError(t, checkSegment(segment, false, true))
	require.NotContains(t, segment, ".")
	back, err := Unescape(segment)
	require.NoError(t, err)
	require.Equal(t, text, back)
}

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{"BRK.B": "BRK%2EB", "EUR/USD": "EUR%2FUSD", "": "%", "%": "%25", "a+é": "a+é"} {
		assert.Equal(t, want, Escape(text))
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		checkEscape(t, randomText(random)+string(randomBytes(random)))
	}
	_, err := Unescape("%zz")
	assert.Error(t, err)
}

func FuzzEscape(f *testing.F) {
	f.Add("EUR/USD 1.5%\xff*>")
	f.Fuzz(checkEscape)
}

func TestIntersectMatchesWhatBothDo(t *testing.T) {
	names := []string{"a", "b", "*", ">"}
	for at := 0; len(names) < 100; at++ {
		for _, segment := range names[:4] {
			if !strings.HasSuffix(names[at], ">") {
				names = append(names, names[at]+"."+segment)
			}
		}
	}
	for _, first := range names {
		for _, second := range names {
			both, ok := Intersect(first, second)
			for _, topic := range slices.DeleteFunc(slices.Clone(names), HasWildcard) {
				require.Equal(t, Match(first, topic) && Match(second, topic), ok && Match(both, topic), "%s and %s on %s", first, second, topic)
			}
		}
	}
}
