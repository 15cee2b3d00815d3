package password

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"
)

func TestOnlyThePasswordMatches(t *testing.T) {
	const text = "correct hörse"
	old, err := bcrypt.GenerateFromPassword([]byte(text), bcrypt.MinCost)
	require.NoError(t, err)
	for _, stored := range []string{New(text), string(old), strings.Replace(string(old), "$2a$", "$2y$", 1)} {
		hash, err := Parse(stored)
		require.NoError(t, err)
		assert.True(t, hash.Matches(text))
		assert.False(t, hash.Matches(text+" "))
	}
	assert.NotEqual(t, New(text), New(text), "each has a salt of its own")
}

func TestBcryptTakesNoPasswordByItsStartAlone(t *testing.T) {
	long := strings.Repeat("x", maxBcryptLength)
	stored, err := bcrypt.GenerateFromPassword([]byte(long), bcrypt.MinCost)
	require.NoError(t, err)
	hash, err := Parse(string(stored))
	require.NoError(t, err)
	assert.True(t, hash.Matches(long))
	assert.False(t, hash.Matches(long+"y"))
}

func TestBadHashesAreRefused(t *testing.T) {
	argon := func(cost string) string { return "$argon2id$v=19$" + cost + "$c2FsdHNhbHQ$a2V5a2V5a2V5a2V5a2V5aw" }
	for text, want := range map[string]string{
		"hunter2":                           "not the password itself",
		"$6$salt$crypt":                     "argon2id or bcrypt",
		"$argon2id$v=19$m=8,t=1,p=1":        "damaged",
		argon("m=8,t=0,p=1"):                "damaged",
		argon("m=8,t=1,p=0"):                "damaged",
		argon("m=4194304,t=1,p=1"):          "too costly",
		argon("m=8,t=4000000000,p=1"):       "too costly",
		argon("m=0,t=4000000000,p=1"):       "damaged",
		"$2a$10$short":                      "damaged",
		"$2a$31$" + strings.Repeat("a", 53): "too costly",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, want, text)
	}
}
